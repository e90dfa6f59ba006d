package catalog

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

func (e *Editor) putKey(op *api.PutKey) error {
	if err := e.checkOpaque(op.GetKey()); err != nil {
		return err
	}
	if manifest.IsDocument(op.Key) {
		return fault.Invalid.Errorf("%s is Zarr metadata: write it as a document", op.Key)
	}
	if strings.HasSuffix(op.Key, storage.JournalSuffix+"/"+storage.FormatKey) {
		return fault.Invalid.Errorf("%s would make its folder look like a journal, whose keys are not data: choose another name", op.Key)
	}
	if err := e.checkRoom(op.Key); err != nil {
		return err
	}
	if op.IfAbsent {
		exists, err := e.has(op.Key)
		if exists {
			e.effects.Skipped = append(e.effects.Skipped, e.seq)
		}
		if exists || err != nil {
			return err
		}
	}
	put(&e.putKeys, op.Key, true)
	return nil
}

// checkOpaque refuses to treat a key as a plain file if it is a chunk, or would stand in the way of one.
func (e *Editor) checkOpaque(key string) error {
	if err := storage.CheckKey(key); err != nil {
		return err
	}
	array := e.current.ArrayAbove(key)
	if array == nil || manifest.IsDocument(key) {
		return nil
	}
	if isAmongChunks(key[len(Prefix(array.Path)):]) {
		return fault.Invalid.Errorf("%s is among the chunks of %v: write through the array, or other writers' cells would be lost", key, array)
	}
	return nil
}

func (e *Editor) has(key string) (bool, error) {
	if exists, known := e.putKeys[key]; known || e.keys == nil {
		return exists, nil
	}
	return e.keys.Has(e.current, key)
}

// checkRoom refuses a key that would have to be both a file and a folder.
func (e *Editor) checkRoom(key string) error {
	if err := e.current.checkSpelling(key); err != nil {
		return err
	}
	clash := func(file string) error {
		return fault.Exists.Errorf("%s cannot be stored, since %q would be both a file and a folder", key, file)
	}
	for folder := range Folders(key) {
		if folder == "" {
			continue
		}
		exists, err := e.has(folder)
		if err != nil {
			return err
		}
		if exists || manifest.IsDocument(folder) {
			return clash(folder)
		}
	}
	for range e.current.Documents(key+"/", "") {
		return clash(key)
	}
	for _, err := range e.below(key) {
		return cmp.Or(err, clash(key))
	}
	return nil
}

// below yields the keys below a path, in no order.
func (e *Editor) below(path string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for key, exists := range e.putKeys {
			if exists && strings.HasPrefix(key, Prefix(path)) && !yield(key, nil) {
				return
			}
		}
		if e.keys == nil {
			return
		}
		for key, err := range e.keys.Below(e.current, path) {
			if _, edited := e.putKeys[key]; !edited && !yield(key, err) {
				return
			}
		}
	}
}

// checkChunkRoom refuses a new array whose chunks would meet keys that are not its own.
func (e *Editor) checkChunkRoom(path string) error {
	for key, err := range e.below(path) {
		if err != nil {
			return err
		}
		if isAmongChunks(key[len(Prefix(path)):]) {
			return fault.Exists.Errorf("%s is in the way of an array at %q: choose another path, or delete what is there first", key, "/"+path)
		}
	}
	return nil
}

// isAmongChunks reports whether a key, relative to an array, starts as a chunk's does in any encoding.
func isAmongChunks(key string) bool {
	first, _, _ := strings.Cut(key, "/")
	return strings.Trim(strings.TrimPrefix(first, "c"), "0123456789.") == ""
}

func (e *Editor) deleteKey(key string) error {
	if err := e.checkOpaque(key); err != nil {
		return err
	}
	if !manifest.IsDocument(key) {
		put(&e.putKeys, key, false)
		return nil
	}
	document := e.current.Get(key)
	if array, _ := document.Array(); array != nil {
		return e.deleteNode(array.Path)
	}
	if document != nil {
		e.change(&stored.DocumentChange{Key: key, Deleted: true})
	}
	return nil
}

func (e *Editor) deleteNode(path string) error {
	if path != "" {
		if err := e.checkOpaque(path); err != nil {
			return err
		}
	}
	if err := e.deletePyramids(path); err != nil {
		return err
	}
	prefix := Prefix(path)
	for _, document := range slices.Collect(e.current.Documents(prefix, "")) {
		e.change(&stored.DocumentChange{Key: document.Key, Deleted: true})
	}
	maps.DeleteFunc(e.putKeys, func(key string, _ bool) bool { return strings.HasPrefix(key, prefix) })
	maps.DeleteFunc(e.appends, func(array string, _ placedAppend) bool { return strings.HasPrefix(Prefix(array), prefix) })
	deletion := &stored.Deletion{Path: path, Seq: e.seq}
	e.effects.Deletions = append(e.effects.Deletions, deletion)
	e.private().addDeletion(deletion)
	return nil
}
