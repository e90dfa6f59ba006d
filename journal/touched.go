package journal

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Touched is what some writes are the first to change since the last version.
type Touched struct {
	Keys []string
	// Paths are deleted or shrunk, which changes every key below them.
	Paths []string
	// Arrays have too many such keys to give.
	Arrays []WideArray
	// Rearranges says that the writes may move or shift something, whether or not that is among the paths.
	Rearranges bool
}

// writesPerBatch bounds the memory that finding what a job touches takes.
const writesPerBatch = 256

// touched collects a [Touched].
type touched struct {
	index      *index
	catalog    *catalog.Catalog
	keys       map[string]bool
	paths      []string
	wide       *wideArrays
	arrays     []WideArray
	rearranges bool
	upserts    []*api.Upsert
}

// touchedBy yields what checked steps are about to change, unless that is nothing new.
func (j *Journal) touchedBy(ctx context.Context, steps []*stored.Step) iter.Seq2[Touched, error] {
	return j.touchedByBatch(ctx, steps, j.newWideArrays(ctx))
}

// touchedByBatch is touchedBy for steps that share with earlier ones the arrays which have turned out to be wide.
func (j *Journal) touchedByBatch(ctx context.Context, steps []*stored.Step, wide *wideArrays) iter.Seq2[Touched, error] {
	return func(yield func(Touched, error) bool) {
		t := touched{index: j.index, catalog: j.tip.Load().catalog, keys: map[string]bool{}, wide: wide}
		for _, step := range steps {
			t.add(step)
		}
		if !t.flush(yield) || len(t.upserts) == 0 {
			return
		}
		// Edits to the labels have been taken in by now.
		t.catalog = j.tip.Load().catalog
		for _, upsert := range t.upserts {
			if axes, placing, err := j.foresee(ctx, upsert); err == nil { // The write's own check reports any error.
				t.addUpserted(axes, placing)
			}
		}
		t.flush(yield)
	}
}

// flush yields what has been collected since the last call, if anything, and reports whether to go on.
func (t *touched) flush(yield func(Touched, error) bool) bool {
	if len(t.keys)+len(t.paths) == 0 && !t.rearranges {
		return true
	}
	t.addLevels()
	found := Touched{slices.Collect(maps.Keys(t.keys)), t.paths, t.arrays, t.rearranges}
	clear(t.keys)
	t.paths, t.arrays, t.rearranges = nil, nil, false
	return yield(found, nil)
}

func (j *Journal) touchedByJob(ctx context.Context, id uint64) iter.Seq2[Touched, error] {
	j.mu.Lock()
	defer j.mu.Unlock()
	var writes []*write
	if open := j.jobs[id]; open != nil {
		writes = open.writes
	}
	return j.touchedByWrites(ctx, writes)
}

func (j *Journal) touchedByWrites(ctx context.Context, writes []*write) iter.Seq2[Touched, error] {
	return func(yield func(Touched, error) bool) {
		wide := j.newWideArrays(ctx)
		for batch := range slices.Chunk(writes, writesPerBatch) {
			var steps []*stored.Step
			for _, w := range batch {
				for f, err := range j.frames(w) {
					if err != nil {
						yield(Touched{}, err)
						return
					}
					steps = append(steps, f.record.Steps...)
				}
			}
			for found := range j.touchedByBatch(ctx, steps, wide) {
				if !yield(found, nil) {
					return
				}
			}
		}
	}
}

// TouchAgain has the next write to every key count as its first, even if others are waiting for it.
func (j *Journal) TouchAgain() { j.index.forget() }

func (t *touched) addKey(key string) {
	if !t.index.remembers(key) && (!manifest.IsDocument(key) || !t.catalog.IsChanged(key)) {
		t.keys[key] = true
	}
}

func (t *touched) addBox(array *catalog.Array, box zarr.Region) {
	if t.wide.takes(t, array, box) {
		return
	}
	for coords := range box.Tiles(array.Chunks) {
		t.addKey(array.ChunkKey(coords))
	}
}

// array is nil for one that the write itself creates.
func (t *touched) array(ref *api.ArrayRef) *catalog.Array {
	array, err := t.catalog.Resolve(ref)
	if reason, _ := fault.ReasonOf(err); reason == fault.Shifted { // It may still append.
		array, _ = t.catalog.ArrayAt(ref.Path)
	}
	return array
}

func (t *touched) add(step *stored.Step) {
	switch op := step.Op.GetKind().(type) {
	case *api.Op_PutCells:
		t.addCells(step, op.PutCells)
	case *api.Op_PutChunk:
		t.addKey(catalog.Prefix(op.PutChunk.Array.GetPath()) + op.PutChunk.Key)
	case *api.Op_PutKey:
		t.addKey(op.PutKey.Key)
	case *api.Op_DeleteKey:
		if array, _ := t.catalog.Get(op.DeleteKey.Key).Array(); array != nil {
			t.paths = append(t.paths, array.Path)
		}
		t.addKey(op.DeleteKey.Key)
	case *api.Op_DeleteNode:
		t.paths = append(t.paths, op.DeleteNode.GetPath())
	case *api.Op_PutDocument:
		t.addKey(op.PutDocument.Key)
	case *api.Op_Resize:
		if array := t.array(op.Resize.Array); array != nil {
			t.addKey(array.Key)
			if zarr.Whole(array.Shape).Check(op.Resize.Shape) != nil {
				t.paths = append(t.paths, array.Path)
			}
		}
	case *api.Op_Pyramid:
		t.addPyramid(op.Pyramid)
	case *api.Op_Move, *api.Op_Drop, *api.Op_Upsert:
		t.addRearranging(step.Op)
	case *api.Op_Append:
		for _, target := range op.Append.Targets {
			if array := t.array(target.Array); array != nil {
				t.addKey(array.Key)
			}
		}
	}
}

func (t *touched) addCells(step *stored.Step, op *api.PutCells) {
	array := t.array(op.Array)
	if array == nil || op.Upsert != 0 {
		return
	}
	for unit := range slices.Chunk(step.PointUnits, max(len(array.Shape), 1)) {
		chunk, _ := array.Locate(unit)
		t.addKey(array.ChunkKey(chunk))
	}
	box := catalog.RegionOf(op.Selection)
	if op.Appended {
		// Only the chunks where the array ends now can exist. The axis is not at hand, so try each.
		for axis, size := range array.Shape {
			if _, start, length := array.Chunks.Find(axis, size); start < size && box.Start[axis] < length-(size-start) {
				edge := zarr.Region{Start: slices.Clone(box.Start), Count: slices.Clone(box.Count), Step: box.Step}
				edge.Start[axis], edge.Count[axis] = size, 1
				t.addBox(array, edge)
			}
		}
	} else if len(step.PointUnits) == 0 {
		t.addBox(array, box)
	}
}
