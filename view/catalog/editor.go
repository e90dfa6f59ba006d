package catalog

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Keys tells an editor about the keys that are not documents, as they are under a given catalog.
type Keys interface {
	Has(c *Catalog, key string) (bool, error)
	// Below yields those below a path.
	Below(c *Catalog, path string) iter.Seq2[string, error]
	// Labels returns all cells of an array of one axis. Nobody may change them.
	Labels(c *Catalog, array *Array) (*zarr.Block, error)
}

// Editor checks the steps of a write, or of a job's writes, in order, and collects their effects.
// It changes no catalog that others can see. After an error it must be dropped.
type Editor struct {
	current *Catalog
	owned   bool // current is a private clone
	keys    Keys

	effects *stored.Effects
	seq     uint64 // of the step in hand
	changed map[string]*stored.DocumentChange
	// aliases maps the generation that a step meant to create to the equal array that was there first.
	aliases map[uint64]uint64
	putKeys map[string]bool
	// restated holds the keys of the documents that a step has set to what they were already.
	restated []string

	outcome *api.Outcome
	appends map[string]placedAppend // of the write in hand, by path
	// moved holds, by generation, the appends that landed elsewhere than their writer was told.
	moved   map[uint64]placedAppend
	upserts map[uint64]*placedUpsert // by id
	// labels has, by identity, the cells of the arrays that upserts gave labels to, or nil where others were written.
	labels map[uint64]*zarr.Block
}

// Edit starts editing, with steps numbered from firstSeq. With nil keys, checks that need them are left out.
func (c *Catalog) Edit(firstSeq uint64, keys Keys) *Editor {
	return &Editor{current: c, keys: keys, seq: firstSeq, effects: &stored.Effects{FirstSeq: firstSeq}, outcome: &api.Outcome{}}
}

// Fork returns an editor that goes on from this one's steps, with no effects yet. It leaves this one as it is.
func (e *Editor) Fork(firstSeq uint64, keys Keys) *Editor {
	fork := e.Catalog().Edit(firstSeq, keys)
	fork.aliases, fork.moved = maps.Clone(e.aliases), maps.Clone(e.moved)
	fork.upserts, fork.labels = maps.Clone(e.upserts), maps.Clone(e.labels)
	return fork
}

// Onto is [Editor.Fork] onto a catalog that has this editor's steps, and others' changes besides.
func (e *Editor) Onto(c *Catalog) *Editor {
	fork := e.Fork(e.seq, nil)
	fork.current = c
	return fork
}

// Catalog returns the catalog after the steps so far.
func (e *Editor) Catalog() *Catalog {
	e.owned = false
	return e.current
}

// Restated returns the keys of the documents that steps have set without effect. On another catalog they might have one.
func (e *Editor) Restated() []string { return e.restated }

// Effects returns the effects of the steps so far.
func (e *Editor) Effects() *stored.Effects {
	e.effects.Documents = e.effects.Documents[:0]
	for _, key := range slices.Sorted(maps.Keys(e.changed)) {
		e.effects.Documents = append(e.effects.Documents, e.changed[key])
	}
	return e.effects
}

// EndWrite returns the outcome of the steps since the last call. The next step begins another write.
func (e *Editor) EndWrite() *api.Outcome {
	outcome := e.outcome
	e.outcome, e.appends = &api.Outcome{}, nil
	return outcome
}

// FileKeys adds to the effects what a write's key is to be remembered by.
func (e *Editor) FileKeys(entries []*stored.WriteKey) {
	e.effects.WriteKeys = append(e.effects.WriteKeys, entries...)
}

// Skip numbers steps that are to have no effect.
func (e *Editor) Skip(steps int) {
	for range steps {
		e.effects.Skipped = append(e.effects.Skipped, e.seq)
		e.seq++
	}
}

// Apply checks the next step. It fills in the generations that the step left open, and returns the
// array that it writes data to, if any.
func (e *Editor) Apply(step *stored.Step) (array *Array, err error) {
	defer func() { e.seq++ }()
	switch op := step.GetOp().GetKind().(type) {
	case *api.Op_PutCells:
		put := func(array *Array) error { return e.putCells(step, array, op.PutCells) }
		if op.PutCells.GetAppended() {
			return e.onPlaced(op.PutCells, put)
		}
		return e.onArray(&op.PutCells.Array, put)
	case *api.Op_PutChunk:
		return e.onArray(&op.PutChunk.Array, func(array *Array) error { return e.putChunk(step, array, op.PutChunk) })
	case *api.Op_Resize:
		_, err = e.onArray(&op.Resize.Array, func(array *Array) error { return e.resize(array, op.Resize) })
	case *api.Op_Append:
		err = e.append(step, op.Append)
	case *api.Op_PutDocument:
		err = e.putDocument(step, op.PutDocument)
	case *api.Op_PutKey:
		err = e.putKey(op.PutKey)
	case *api.Op_DeleteKey:
		err = e.deleteKey(op.DeleteKey.GetKey())
	case *api.Op_DeleteNode:
		err = e.deleteNode(op.DeleteNode.GetPath())
	case *api.Op_Pyramid:
		_, err = e.onArray(&op.Pyramid.Array, func(array *Array) error { return e.declarePyramid(step, array, op.Pyramid) })
	case *api.Op_Move:
		err = e.move(op.Move)
	case *api.Op_Drop:
		err = e.drop(step, op.Drop)
	case *api.Op_Upsert:
		err = e.upsert(step, op.Upsert)
	default:
		err = fault.Invalid.Errorf("an op of no kind that this journald knows: upgrade it")
	}
	return nil, err
}

func (e *Editor) onArray(ref **api.ArrayRef, do func(*Array) error) (*Array, error) {
	array, err := e.Resolve(*ref)
	if err != nil {
		return nil, err
	}
	if (*ref).GetGeneration() == 0 {
		*ref = &api.ArrayRef{Path: array.Path, Generation: array.Generation}
	}
	if err := do(array); err != nil {
		return nil, fmt.Errorf("%v: %w", array, err)
	}
	return array, nil
}

// Resolve returns the array that a handle names, after the steps so far.
func (e *Editor) Resolve(ref *api.ArrayRef) (*Array, error) {
	if generation, ok := e.aliases[ref.GetGeneration()]; ok {
		ref = &api.ArrayRef{Path: ref.Path, Generation: generation}
	}
	return e.current.Resolve(ref)
}

func (e *Editor) private() *Catalog {
	if !e.owned {
		e.current, e.owned = e.current.clone(), true
	}
	return e.current
}

func (e *Editor) change(change *stored.DocumentChange) {
	change.Seq = e.seq
	put(&e.changed, change.Key, change)
	e.private().setDocument(changedDocument(change))
}

// put makes the map on first use: most writes need none of an editor's.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
