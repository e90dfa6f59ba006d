package catalog

import (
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

// checkOpaque refuses a key that is, or would stand in the way of, a chunk.
func (e *Editor) checkOpaque(key string) error {
	if err := storage.CheckKey(key); err != nil {
		return err
	}
	array := e.current.ArrayAbove(key)
	if array == nil || manifest.IsDocument(key) {
		return nil
	}
	first, _, _ := strings.Cut(key[len(Prefix(array.Path)):], "/")
	if strings.Trim(strings.TrimPrefix(first, "c"), "0123456789.") == "" {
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
	for other, exists := range e.putKeys {
		if exists && strings.HasPrefix(other, key+"/") {
			return clash(key)
		}
	}
	if e.keys == nil {
		return nil
	}
	exists, err := e.keys.HasBelow(e.current, key)
	if exists {
		return clash(key)
	}
	return err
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
