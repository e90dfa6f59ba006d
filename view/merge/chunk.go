package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// chunk is one chunk or shard under a view. Its methods give a box by its shape alone, since each starts
// at the corner of the chunk or of a unit.
type chunk struct {
	base
	array  *catalog.Array
	coords []int64
	inside []int64 // the part of the chunk that lies within the array
	form   *zarr.Form
	clips  []*stored.Clip // the shrinks that came after the base

	opening sync.Once
	value   Value
	decoder *zarr.Chunk
	openErr error
}

func (v *View) chunkAt(ctx context.Context, array *catalog.Array, coords []int64) (*chunk, error) {
	b, err := v.baseOf(ctx, array.ChunkKey(coords))
	return newChunk(b, array, coords), err
}

func newChunk(b base, array *catalog.Array, coords []int64) *chunk {
	return &chunk{
		base: b, array: array, coords: coords, inside: array.Inside(coords),
		form: array.Form(coords), clips: b.view.Catalog.Clips(array.Path, b.seq),
	}
}

// stored returns the decoder of the chunk's base, or nil if there is none. It opens it on first use.
func (c *chunk) stored(ctx context.Context) (*zarr.Chunk, error) {
	c.opening.Do(func() {
		if c.value, c.openErr = c.open(ctx); c.value != nil {
			c.decoder = c.form.Open(c.value, c.value.Size())
		}
	})
	return c.decoder, c.openErr
}

func (c *chunk) close() {
	if c.value != nil {
		_ = c.value.Close()
	}
	if c.patchwork != nil {
		c.patchwork.close()
	}
	if c.stale != nil {
		c.stale.close()
	}
}

// explain names the chunk in an error about it.
func (c *chunk) explain(err error) error {
	if errors.Is(err, fault.Damaged) && c.array.Level != nil { // Nobody can write to a level.
		return fmt.Errorf("chunk %s: %w", c.key, err)
	}
	if errors.Is(err, fault.Damaged) {
		return fmt.Errorf("chunk %s: %w; writing all of the chunk replaces it", c.key, err)
	}
	return err
}

// kept returns the part of the chunk that no shrink has cleared since a sequence number.
func (c *chunk) kept(seq uint64) []int64 {
	kept := c.form.Shape
	for _, clip := range c.clips {
		if clip.Seq > seq {
			kept = least(kept, within(clip.Shape, c.array.Chunks.Corner(c.coords), c.form.Shape))
		}
	}
	return kept
}

// inUnit returns the part of a box of the chunk that lies in a unit.
func (c *chunk) inUnit(box []int64, unit int64) []int64 {
	if slices.Equal(box, c.form.Shape) {
		return c.form.Unit
	}
	return within(box, c.form.Units.Corner(zarr.Unravel(unit, c.form.UnitCount)), c.form.Unit)
}

// within returns the part of a box at the origin that lies in another box.
func within(box, corner, shape []int64) []int64 {
	part := make([]int64, len(shape))
	for axis := range part {
		part[axis] = min(max(box[axis]-corner[axis], 0), shape[axis])
	}
	return part
}

// least returns the part that two boxes at the origin share.
func least(a, b []int64) []int64 { return within(a, make([]int64, len(a)), b) }

// unitsIn returns, in order, the units that a box of the chunk meets.
func (c *chunk) unitsIn(box []int64) []int64 {
	var units []int64
	for coords := range zarr.Whole(box).Tiles(c.form.Units) {
		units = append(units, zarr.Ravel(coords, c.form.UnitCount))
	}
	return units
}

// hasBase reports whether any of the chunk's base survives.
func (c *chunk) hasBase() bool { return c.exists() && zarr.Cells(c.kept(c.seq)) > 0 }

// changedUnits returns, in order, the units that differ from the base.
func (c *chunk) changedUnits() ([]int64, error) {
	if c.patchwork != nil {
		return c.unitsIn(c.inside), nil
	}
	units, err := c.view.Waiting.Units(c.key, c.seq)
	// A rectilinear grid can lose chunks past the array's end and get smaller ones there, with fewer units.
	count, _ := slices.BinarySearch(units, zarr.Cells(c.form.UnitCount))
	if units = units[:count]; c.stale != nil {
		units = unitsMeeting(c.array, c.coords, c.stale.boxes)
	}
	if kept := c.kept(c.seq); c.hasBase() && !slices.Equal(kept, c.form.Shape) {
		for unit := range zarr.Cells(c.form.UnitCount) {
			if !slices.Equal(c.inUnit(kept, unit), c.form.Unit) {
				units = append(units, unit)
			}
		}
		slices.Sort(units)
		units = slices.Compact(units)
	}
	return units, err
}
