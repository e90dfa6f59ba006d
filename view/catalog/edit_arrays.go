package catalog

import (
	"cmp"
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// placedAppend is the range of an axis that an append added.
type placedAppend struct {
	axis         uint32
	start, count int64
}

func (e *Editor) putCells(step *stored.Step, array *Array, op *api.PutCells) error {
	if err := cmp.Or(array.Unmergeable(), e.current.CheckNotLevel(array)); err != nil {
		return err
	}
	if op.DataType != "" && op.DataType != array.Type.Name {
		return fault.Invalid.Errorf("it holds %s, not %s: convert the values first", array.Type.Name, op.DataType)
	}
	if op.Combine != "" {
		if _, err := array.Combiner(zarr.Operator(op.Combine)); err != nil {
			return err
		}
	}
	if op.Repeat && len(op.Where) > 0 {
		return fault.Invalid.Errorf("a mask goes with a value for each cell, and not with one that is repeated")
	}
	region := RegionOf(op.Selection)
	if op.Upsert != 0 {
		if !op.Appended {
			return fault.Invalid.Errorf("the cells of an upsert must be sent as appended")
		}
		if err := e.placeUpserted(array, op.Upsert, region); err != nil {
			return err
		}
		return keepGrid(step, array.Units, region, false)
	}
	if e.forgetLabels(array); !op.Appended {
		if err := region.Check(array.Shape); err != nil {
			return err
		}
		if err := e.checkNotMoved(array, region); err != nil {
			return err
		}
		return keepGrid(step, array.Units, region, len(step.PointUnits) > 0)
	}
	placed, ok := e.appends[array.Path]
	if !ok {
		return fault.Invalid.Errorf("cells are sent as appended, but no append to it comes before them in the write")
	}
	added := slices.Clone(array.Shape)
	added[placed.axis] = placed.count
	e.effects.Placements = append(e.effects.Placements, &stored.Placement{Seq: e.seq, Axis: placed.axis, Offset: placed.start})
	if err := region.Check(added); err != nil {
		return err
	}
	return keepGrid(step, array.Units, region, false)
}

// checkNotMoved refuses a region that its writer took for its own append, if that has landed elsewhere.
func (e *Editor) checkNotMoved(array *Array, region zarr.Region) error {
	if moved, ok := e.moved[array.Generation]; ok {
		before := slices.Clone(array.Shape)
		if before[moved.axis] = moved.start; region.Check(before) != nil {
			return fault.Conflict.Errorf("another writer appended first, so region %v is no longer what this write appended", region)
		}
	}
	return nil
}

func (e *Editor) putChunk(step *stored.Step, array *Array, op *api.PutChunk) error {
	if err := e.current.CheckNotLevel(array); err != nil {
		return err
	}
	coords, ok := array.ParseChunkKey(op.Key)
	if !ok {
		return fault.Invalid.Errorf("%q is not the key of one of its chunks", op.Key)
	}
	if e.forgetLabels(array); array.Chunks == nil {
		return nil
	}
	inside := array.Inside(coords)
	if zarr.Cells(inside) == 0 {
		return fault.OutOfBounds.Errorf("chunk %q is out of bounds for shape %v", op.Key, array.Shape)
	}
	if !slices.Equal(inside, array.InsideOf(op.Shape, coords)) {
		return fault.Conflict.Errorf("its shape is now %v, which changes the edge of chunk %q: open it again", array.Shape, op.Key)
	}
	region := zarr.Box(array.Chunks.Corner(coords), inside)
	if err := e.checkNotMoved(array, region); err != nil {
		return err
	}
	return keepGrid(step, array.Chunks, region, true)
}

func (e *Editor) resize(array *Array, op *api.Resize) error {
	if len(op.From) > 0 && !slices.Equal(op.From, array.Shape) {
		return fault.Conflict.Errorf("another writer changed its shape from %v to %v: open it again, or use an append", op.From, array.Shape)
	}
	return e.setShape(array, op.Shape)
}

func (e *Editor) setShape(array *Array, shape []int64) error {
	if len(shape) != len(array.Shape) || len(shape) > 0 && slices.Min(shape) < 0 {
		return fault.Invalid.Errorf("shape %v needs %d dimensions, and none negative", shape, len(array.Shape))
	}
	if slices.Equal(shape, array.Shape) {
		e.restated = append(e.restated, array.Key)
		return nil
	}
	data, err := zarr.WithShape(e.current.Get(array.Key).Data, shape)
	if err != nil {
		return err
	}
	return e.replaceArray(array, data)
}

// replaceArray is replaceDocument as a writer may ask for it. The array's levels follow its shape.
func (e *Editor) replaceArray(old *Array, data []byte) error {
	array, err := e.replaceDocument(old, data)
	if err != nil || slices.Equal(array.Shape, old.Shape) {
		return err
	}
	if err := e.current.CheckNotLevel(array); err != nil {
		return err
	}
	return e.resizeLevels(array)
}

// replaceDocument gives an array another document of the same layout, and records a clip if that shrinks it.
func (e *Editor) replaceDocument(old *Array, data []byte) (*Array, error) {
	e.change(&stored.DocumentChange{Key: old.Key, Document: data, Generation: old.Generation, FirstGeneration: old.FirstGeneration, Level: old.Level})
	array, err := e.current.Get(old.Key).Array()
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	if !slices.Equal(array.Shape, old.Shape) {
		delete(e.appends, old.Path) // the array no longer ends with what was appended
	}
	limits, shrinks := make([]int64, len(old.Shape)), false
	for axis, size := range array.Shape {
		if limits[axis] = math.MaxInt64; size >= old.Shape[axis] {
			continue
		}
		limits[axis], shrinks = size, true
		if err := old.Unmergeable(); err != nil && (old.Chunks == nil || old.Chunks.Splits(axis, size)) {
			return nil, fault.Unsupported.Errorf("shape %v ends inside chunks that cannot be rewritten (%w): shrink by whole chunks", array.Shape, err)
		}
	}
	if shrinks {
		e.forgetLabels(old)
		clip := &stored.Clip{Path: old.Path, Shape: limits, Seq: e.seq}
		e.effects.Clips = append(e.effects.Clips, clip)
		e.private().addClip(clip)
	}
	return array, nil
}

func (e *Editor) append(step *stored.Step, op *api.Append) error {
	if len(op.GetTargets()) == 0 || op.Count < 0 {
		return fault.Invalid.Errorf("an append needs an array, and a count that is not negative")
	}
	start := int64(-1)
	for _, target := range op.Targets {
		_, err := e.onAxis(&target.Array, target.Axis, func(array *Array) error {
			axis := target.Axis
			if int(axis) >= len(array.Shape) {
				return fault.Invalid.Errorf("it has no axis %d to append along", axis)
			}
			if start >= 0 && array.Shape[axis] != start {
				return fault.Conflict.Errorf("its length is %d, but %s has length %d: arrays that are appended to together must be equally long",
					array.Shape[axis], Describe(op.Targets[0].Array.Path), start)
			}
			start = array.Shape[axis]
			shape := slices.Clone(array.Shape)
			shape[axis] += op.Count
			if err := e.setShape(array, shape); err != nil {
				return err
			}
			put(&e.appends, array.Path, placedAppend{axis, start, op.Count})
			if _, earlier := e.moved[array.Generation]; !earlier && step.AppendedAt != nil && *step.AppendedAt != start {
				put(&e.moved, array.Generation, placedAppend{axis: axis, start: *step.AppendedAt})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if step.AppendedAt == nil {
		step.AppendedAt = &start
	}
	e.outcome.Appended = append(e.outcome.Appended, &api.Span{Start: start, Count: op.Count})
	return nil
}
