package catalog

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// NewGeneration returns a generation that no array has had.
func NewGeneration() uint64 { return rand.Uint64() | 1 }

func (e *Editor) putDocument(step *stored.Step, op *api.PutDocument) error {
	if err := storage.CheckKey(op.GetKey()); err != nil {
		return err
	}
	path, name := Split(op.Key)
	if !zarr.IsDocument(name) {
		return fault.Invalid.Errorf("%q is not the key of Zarr metadata", op.Key)
	}
	if len(op.Document) > zarr.MaxDocumentSize {
		return fault.Invalid.Errorf("%s would take %d bytes, and the limit is %d: store large values in arrays", op.Key, len(op.Document), zarr.MaxDocumentSize)
	}
	current := e.current.Get(op.Key)
	data, err := e.afterPut(op, current)
	if err == nil && (current == nil || !bytes.Equal(data, current.Data)) {
		err = e.storeDocument(step, current, data)
	} else {
		e.restated = append(e.restated, op.Key)
	}
	if err != nil {
		return err
	}
	var generation uint64
	if array, _ := e.current.ArrayAt(path); array != nil {
		generation = array.Generation
		if step.NewGeneration != 0 && step.NewGeneration != generation && sameLayout(name, op.Document, e.current.Get(array.Key).Data) {
			put(&e.aliases, step.NewGeneration, generation)
		}
	}
	e.outcome.Generations = append(e.outcome.Generations, generation)
	return nil
}

// afterPut returns what a key holds after an op.
func (e *Editor) afterPut(op *api.PutDocument, current *Document) ([]byte, error) {
	path, name := Split(op.Key)
	switch mode := op.Mode; {
	case mode == api.PutDocument_MODE_OVERWRITE, name == zarr.V2Consolidated && mode != api.PutDocument_MODE_IF_ABSENT:
		return op.Document, nil
	case mode == api.PutDocument_MODE_MERGE:
		return e.merged(op, current)
	case mode != api.PutDocument_MODE_CREATE && mode != api.PutDocument_MODE_IF_ABSENT:
		return nil, fault.Invalid.Errorf("%s: a document needs a mode", op.Key)
	case current == nil:
		return op.Document, nil
	case mode == api.PutDocument_MODE_IF_ABSENT || zarr.SameDocument(current.Data, op.Document) || e.wasNamedByPyramid(current, op.Document):
		return current.Data, nil
	}
	return nil, fault.Exists.Errorf("a node with other metadata is already at %q (%s): open it, or delete it first", "/"+path, name)
}

func (e *Editor) merged(op *api.PutDocument, current *Document) ([]byte, error) {
	path, name := Split(op.Key)
	if op.Generation != 0 {
		if _, err := e.Resolve(&api.ArrayRef{Path: path, Generation: op.Generation}); err != nil {
			return nil, err
		}
	}
	var data []byte
	if current != nil {
		data = current.Data
	} else if len(op.Base) > 0 && (name != zarr.V2Attributes || e.otherNode(path, name) == nil) {
		return nil, fault.Stale.Errorf("%q was removed since this handle was opened", "/"+path)
	}
	data, err := zarr.MergeDocument(name, op.Base, op.Document, data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op.Key, err)
	}
	return data, nil
}

// otherNode returns a document of another name that makes a path an array or a group.
func (e *Editor) otherNode(path, name string) *Document {
	for _, other := range []string{zarr.V3Document, zarr.V2Array, zarr.V2Group} {
		if document := e.current.Get(Prefix(path) + other); document != nil && other != name {
			return document
		}
	}
	return nil
}

func (e *Editor) storeDocument(step *stored.Step, current *Document, data []byte) error {
	op := step.Op.GetPutDocument()
	path, name := Split(op.Key)
	if old, _ := current.Array(); old != nil {
		if !sameLayout(name, current.Data, data) {
			return fault.Exists.Errorf("%v has another type, chunking or codec, which cannot change under its data: delete it first", old)
		}
		return e.replaceArray(old, data)
	}
	// A plain store takes any bytes for a key, and so does overwriting.
	array, err := NewDocument(op.Key, data, 0).Array()
	if err != nil && op.Mode != api.PutDocument_MODE_OVERWRITE {
		return fault.Invalid.Errorf("%w", err)
	}
	if above := e.current.ArrayAbove(op.Key); above != nil && (above.Path != path || name != zarr.V2Attributes && name != zarr.V2Consolidated) {
		return fault.Exists.Errorf("%v is in the way of %s: choose another path, or delete it first", above, op.Key)
	}
	if current == nil {
		if err := e.checkRoom(op.Key); err != nil {
			return err
		}
	}
	change := &stored.DocumentChange{Key: op.Key, Document: data}
	if array != nil {
		for other := range e.current.Documents(Prefix(path), "") {
			if folder, otherName := Split(other.Key); folder != path || other == e.otherNode(path, name) && otherName != zarr.V2Attributes {
				return fault.Exists.Errorf("%s is in the way of an array at %q: choose another path, or delete it first", other.Key, "/"+path)
			}
		}
		if err := e.checkChunkRoom(path); err != nil {
			return err
		}
		e.endLevelOver(path)
		if step.NewGeneration == 0 {
			step.NewGeneration = NewGeneration()
		}
		change.Generation = step.NewGeneration
	}
	e.change(change)
	return nil
}
