package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// shortPath is the length of a path that leaves room for the key of any chunk, so that those need not be listed.
const shortPath = 255

func (e *Editor) move(op *api.Move) error {
	from, to := op.GetFrom(), op.GetTo()
	if from == "" || to == "" {
		return fault.Invalid.Errorf("the root cannot be moved, nor replaced by a move: name a node in it")
	}
	if err := cmp.Or(storage.CheckKey(from), storage.CheckKey(to)); err != nil {
		return err
	}
	node := e.otherNode(from, "")
	if node == nil {
		return fault.NotFound.Errorf("there is no array or group at %q: check the path", "/"+from)
	}
	if err := e.checkVacant(from, to); err != nil {
		return err
	}
	if err := e.checkPyramidsMoveWhole(from); err != nil {
		return err
	}
	if err := e.addGroupsAbove(to, node); err != nil {
		return err
	}
	r := Rearrangement{Rearrangement: &stored.Rearrangement{From: from, To: to}}
	for _, document := range slices.Collect(e.current.Documents(Prefix(from), "")) {
		key := r.Forth(document.Key)
		if err := storage.CheckKey(key); err != nil {
			return err
		}
		e.change(&stored.DocumentChange{Key: document.Key, Deleted: true})
		e.change(&stored.DocumentChange{Key: key, Document: document.Data, Generation: document.Generation, FirstGeneration: document.FirstGeneration, Level: document.Level})
	}
	if len(to) > max(len(from), shortPath) {
		for key, err := range e.below(from) {
			if err != nil {
				return err
			}
			if err := storage.CheckKey(r.Forth(key)); err != nil {
				return err
			}
		}
	}
	maps.DeleteFunc(e.putKeys, func(key string, _ bool) bool { return IsBelow(key, to) })
	for key, exists := range maps.Clone(e.putKeys) {
		if IsBelow(key, from) {
			delete(e.putKeys, key)
			e.putKeys[r.Forth(key)] = exists
		}
	}
	maps.DeleteFunc(e.appends, func(array string, _ placedAppend) bool { return IsBelow(Prefix(array), from) })
	e.rearrange(r.Rearrangement)
	return nil
}

// checkVacant refuses to move a node to a path that has no room for it.
func (e *Editor) checkVacant(from, to string) error {
	taken := fault.Exists.Errorf("something is at %q already: choose another path, or delete it first", "/"+to)
	for range e.current.Documents(Prefix(to), "") {
		return taken
	}
	if IsBelow(to, from) {
		return fault.Invalid.Errorf("%q cannot be moved into itself, to %q", "/"+from, "/"+to)
	}
	if above := e.current.ArrayAbove(to); above != nil {
		return fault.Exists.Errorf("%v is in the way of %q, since only groups have members: choose another path", above, "/"+to)
	}
	for _, err := range e.below(to) {
		return cmp.Or(err, taken)
	}
	return e.checkRoom(Prefix(to) + zarr.V3Document)
}

// addGroupsAbove creates the groups that are lacking between the root and a path, in the format of a node.
func (e *Editor) addGroupsAbove(path string, node *Document) error {
	name, data := zarr.V2Group, `{"zarr_format": 2}`
	if _, nodeName := Split(node.Key); nodeName == zarr.V3Document {
		name, data = zarr.V3Document, `{"zarr_format": 3, "node_type": "group", "attributes": {}}`
	}
	for folder := range Folders(path) {
		if folder == "" || e.otherNode(folder, "") != nil {
			continue
		}
		if err := e.checkRoom(Prefix(folder) + name); err != nil {
			return err
		}
		e.change(&stored.DocumentChange{Key: Prefix(folder) + name, Document: []byte(data)})
	}
	return nil
}
