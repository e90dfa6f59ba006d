package merge

import (
	"context"
	"fmt"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Readable returns the array that a handle names, if its cells can be read.
func (v *View) Readable(ref *api.ArrayRef) (*catalog.Array, error) {
	array, err := v.Catalog.Resolve(ref)
	if err != nil {
		return nil, err
	}
	if err := array.Unreadable(); err != nil {
		return nil, fmt.Errorf("%v: %w", array, err)
	}
	return array, nil
}

// ReadInto reads a selection into a block of its shape, on all cores.
func (v *View) ReadInto(ctx context.Context, ref *api.ArrayRef, selection *api.Selection, dst *zarr.Block) error {
	array, err := v.Readable(ref)
	if err != nil {
		return err
	}
	if dst.ItemSize != array.Type.Size {
		return fault.Invalid.Errorf("%v holds %s, which does not fit cells of %d bytes", array, array.Type.Name, dst.ItemSize)
	}
	if len(selection.GetPoints()) > 0 {
		points, err := GroupPoints(array, selection.Points)
		if err != nil {
			return err
		}
		return v.ReadPoints(ctx, array, points, dst)
	}
	region := catalog.RegionOf(selection)
	if err := region.Check(array.Shape); err != nil {
		return fmt.Errorf("%v: %w", array, err)
	}
	if !slices.Equal(dst.Shape, region.Count) {
		return fault.Invalid.Errorf("region %v does not fit a buffer of shape %v", region, dst.Shape)
	}
	return v.ReadRegion(ctx, array, region, dst, v.Workers(array))
}

// Workers returns how many units of an array to read at once: one a core, or more to hide an object store's latency.
func (v *View) Workers(array *catalog.Array) int {
	const memory = 128 << 20
	cores, traits := parallel.Cores(), v.Base.History().Store().Traits()
	if !traits.SlowRequests {
		return cores
	}
	return max(cores, min(traits.Parallel, int(memory/UnitBytes(array))))
}

// UnitBytes returns about how much memory the largest unit takes, decoded.
func UnitBytes(array *catalog.Array) int64 {
	const perString = 64
	size := int64(array.Type.Size)
	if size == 0 {
		size = perString
	}
	return max(zarr.Cells(append([]int64{size}, array.Units.Largest()...)), 1)
}

type placedTile struct {
	coords []int64
	zarr.Tile
}

// eachTile calls do for each part of a region in a grid, on up to workers goroutines.
func eachTile(ctx context.Context, workers int, region zarr.Region, grid *zarr.Grid, do func(context.Context, placedTile) error) error {
	return parallel.Each(ctx, int(min(int64(workers), region.CountTiles(grid))), func(yield func(placedTile, error) bool) {
		for coords, tile := range region.Tiles(grid) {
			if !yield(placedTile{slices.Clone(coords), tile.Clone()}, nil) {
				return
			}
		}
	}, do)
}

// fewBytes are decoded sooner than another core wakes up to help.
const fewBytes = 128 << 10

// ReadRegion reads a region that lies within a readable array.
func (v *View) ReadRegion(ctx context.Context, array *catalog.Array, region zarr.Region, dst *zarr.Block, workers int) error {
	if region.CountTiles(array.Units) <= fewBytes/UnitBytes(array) && !v.Base.History().Store().Traits().SlowRequests {
		workers = 1
	}
	chunks := max(region.CountTiles(array.Chunks), 1)
	workersInChunk := int((int64(workers) + chunks - 1) / chunks)
	return eachTile(ctx, workers, region, array.Chunks, func(ctx context.Context, outer placedTile) error {
		c, err := v.chunkAt(ctx, array, outer.coords)
		if err != nil {
			return err
		}
		defer c.close()
		return c.explain(eachTile(ctx, workersInChunk, outer.Minus(array.Chunks.Corner(outer.coords)), c.form.Units, func(_ context.Context, inner placedTile) error {
			for axis := range inner.At.Start {
				inner.At.Start[axis] += outer.At.Start[axis]
			}
			return c.readUnit(ctx, inner, dst)
		}))
	})
}

func (c *chunk) readUnit(ctx context.Context, part placedTile, dst *zarr.Block) error {
	unit, shape := zarr.Ravel(part.coords, c.form.UnitCount), c.form.Unit
	if run := dst.Contiguous(part.At); run != nil && slices.Equal(part.Count, shape) {
		_, err := c.buildUnit(ctx, unit, &zarr.Block{Shape: shape, ItemSize: dst.ItemSize, Data: run})
		return err
	}
	region := part.Minus(c.form.Units.Corner(part.coords))
	return c.withPart(ctx, unit, region, func(cells *zarr.Block) { zarr.Copy(dst, part.At, cells, region) })
}

// ChunkBytes is UnitBytes for a whole chunk or shard.
func ChunkBytes(array *catalog.Array) int64 {
	return zarr.Cells(append(zarr.RegularGrid(array.Units.Largest()).Count(array.Chunks.Largest()), UnitBytes(array)))
}
