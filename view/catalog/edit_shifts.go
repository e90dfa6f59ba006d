package catalog

import (
	"cmp"
	"fmt"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Dropped returns the axes that a drop changes.
func (c *Catalog) Dropped(op *api.Drop) ([]Axis, error) {
	if op.GetDimension() == "" {
		return nil, fault.Invalid.Errorf("a drop needs the name of a dimension")
	}
	axes, err := c.Along(op.Group, op.Dimension, nil)
	if err != nil {
		return nil, err
	}
	if len(axes) == 0 {
		return nil, fault.NotFound.Errorf("no array in %q has a dimension named %q: check the name, and the group", "/"+op.Group, op.Dimension)
	}
	labels := c.labelsAbove(op.Group, op.Dimension)
	if labels != nil && c.labelsOf(op.Group, op.Dimension) == nil && labels.Shape[0] == axes[0].Length() {
		holder, _ := Split(labels.Path)
		return nil, fault.Invalid.Errorf("%q has its labels in %v: drop from the group %q, which holds them", "/"+op.Group, labels, "/"+holder)
	}
	return axes, checkEquallyLong(axes)
}

func (e *Editor) drop(step *stored.Step, op *api.Drop) error {
	axes, err := e.current.Dropped(op)
	if err != nil {
		return err
	}
	length := axes[0].Length()
	position := func(index int64) int64 {
		if index < 0 {
			return max(index+length, 0)
		}
		return min(index, length)
	}
	start, stop := position(op.Start), length
	if op.Stop != nil {
		stop = position(*op.Stop)
	}
	if step.NewGeneration == 0 {
		step.NewGeneration = NewGeneration()
	}
	for _, axis := range axes {
		if start >= stop {
			e.restated = append(e.restated, axis.Key)
			continue
		}
		splices := []zarr.Splice{{At: start, Dropped: stop - start}}
		if err := e.shift(step, axis, splices); err != nil {
			return err
		}
		if labels := e.labels[axis.Identity()]; labels != nil {
			e.labels[axis.Identity()] = zarr.Gather(length-(stop-start), labels.ItemSize, map[*zarr.Block][]zarr.Stretch{labels: zarr.Stretches(length, splices)})
		}
	}
	e.outcome.Dropped += max(stop-start, 0)
	return nil
}

// shift splices an axis, which gives its array another generation.
func (e *Editor) shift(step *stored.Step, axis Axis, splices []zarr.Splice) error {
	// Another tool's edit may have outdated the shapes of the levels.
	if err := cmp.Or(e.current.CheckNotLevel(axis.Array), e.resizeLevels(axis.Array)); err != nil {
		return fmt.Errorf("%v: %w", axis.Array, err)
	}
	return e.splice(step, axis, splices)
}

// splice is shift for any array, a level too.
func (e *Editor) splice(step *stored.Step, axis Axis, splices []zarr.Splice) error {
	if axis.Chunks == nil {
		return fmt.Errorf("%v: %w", axis.Array, axis.Unreadable())
	}
	data, err := axis.Spliced(e.current.Get(axis.Key).Data, int(axis.Number), splices)
	if err != nil {
		return fmt.Errorf("%v: %w", axis.Array, err)
	}
	e.change(&stored.DocumentChange{
		Key: axis.Key, Document: data, FirstGeneration: axis.Identity(), Level: axis.Level,
		Generation: axis.shiftedGeneration(step.NewGeneration, axis.Number, splices),
	})
	shifted, err := e.current.Get(axis.Key).Array()
	if err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	logged := &stored.Rearrangement{From: axis.Path, To: axis.Path, Axis: axis.Number, Shape: axis.Shape, Grid: GridMessage(axis.Chunks)}
	for _, splice := range splices {
		logged.Splices = append(logged.Splices, &stored.Splice{At: splice.At, Dropped: splice.Dropped, Inserted: splice.Inserted})
	}
	if err := axis.Unmergeable(); err != nil && !keepsChunksWhole(newRearrangement(logged), shifted) {
		return fault.Unsupported.Errorf("%v has chunks that cannot be rewritten (%w): drop whole chunks of a regular grid", axis.Array, err)
	}
	delete(e.appends, axis.Path)
	e.rearrange(logged)
	return e.shiftLevels(step, Axis{shifted, axis.Number}, splices)
}

// keepsChunksWhole reports whether every chunk of a shifted array is known to be one of those before.
func keepsChunksWhole(r *Rearrangement, shifted *Array) bool {
	if _, known := shifted.ParseChunkKey(string(shifted.AppendChunkKey(nil, make([]int64, len(shifted.Shape))))); !known {
		return false
	}
	coords := make([]int64, len(shifted.Shape))
	for _, stretch := range r.stretches {
		for _, at := range []int64{stretch.To, stretch.To + stretch.Count - 1} {
			coords[r.Axis], _, _ = shifted.Chunks.Find(int(r.Axis), at)
			if _, whole, _ := r.SourceChunk(shifted, coords); !whole {
				return false
			}
		}
	}
	return shifted.Chunks.Regular()
}

func (e *Editor) rearrange(logged *stored.Rearrangement) {
	logged.Seq = e.seq
	e.effects.Rearrangements = append(e.effects.Rearrangements, logged)
	e.private().addRearrangement(logged)
}
