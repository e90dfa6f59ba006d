package transfer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// largestFetch is the largest shard that is read from a bucket with one request.
const largestFetch = 16 << 20

// task writes a block of chunks.
type task struct {
	*pass
	number  int64
	room    *zarr.Block // has the memory for a window
	workers int

	written  atomic.Int64 // chunks
	reported atomic.Int64 // bytes of progress
}

// window is a box of the array, in memory.
type window struct {
	region zarr.Region
	cells  *zarr.Block
}

func (t *task) copy(ctx context.Context) (err error) {
	chunks := t.chunksOf(t.number)
	region, lacking := t.to.Chunks.Span(t.to.Shape, chunks), t.lacking(t.number)
	if t.partial {
		err = t.writeChunk(ctx, chunks.Start, func(builder *zarr.Builder) error {
			for _, part := range region.Tiles(zarr.RegularGrid(t.window)) {
				if err := t.withWindow(ctx, part.Region, func(w window) error { return t.encode(ctx, builder, chunks.Start, w, t.workers) }); err != nil {
					return err
				}
			}
			return nil
		})
	} else {
		err = t.withWindow(ctx, region, func(w window) error {
			return eachTile(ctx, t.workers, w.region, t.to.Chunks, func(ctx context.Context, chunk tile) error {
				return t.writeChunk(ctx, chunk.coords, func(builder *zarr.Builder) error { return t.encode(ctx, builder, chunk.coords, w, chunk.workers) })
			})
		})
	}
	if err != nil {
		return err
	}
	t.advance(t.taskBytes(t.number) - t.reported.Load())
	if leftOut := lacking - t.written.Load(); leftOut > 0 {
		return t.output.putLeftOut(ctx, t.number, leftOut)
	}
	return nil
}

// report counts cells that were read or encoded, each of which is half of their work.
func (t *task) report(shape []int64) {
	half := t.bytesOf(shape) / 2
	t.reported.Add(half)
	t.advance(half)
}

// tile is the part of a region in one box of a grid.
type tile struct {
	zarr.Tile
	coords []int64
	// workers is the tile's share of them.
	workers int
}

func eachTile(ctx context.Context, workers int, region zarr.Region, grid *zarr.Grid, do func(context.Context, tile) error) error {
	running := int(max(min(int64(workers), region.CountTiles(grid)), 1))
	return parallel.Each(ctx, running, func(yield func(tile, error) bool) {
		for coords, part := range region.Tiles(grid) {
			if !yield(tile{part.Clone(), slices.Clone(coords), workers / running}, nil) {
				return
			}
		}
	}, do)
}

// withWindow reads a region, or as much of it as has any cells to copy, and calls use unless there are none.
func (t *task) withWindow(ctx context.Context, region zarr.Region, use func(window) error) error {
	if !t.dense {
		var found bool
		if region, found = t.storedPart(region); !found {
			return nil
		}
	}
	w, count := window{region, &zarr.Block{Shape: region.Count, ItemSize: t.room.ItemSize}}, int(zarr.Cells(region.Count))
	if w.cells.ItemSize > 0 {
		w.cells.Data = t.room.Data[:count*w.cells.ItemSize]
	} else {
		w.cells.Items = t.room.Items[:count]
		defer clear(w.cells.Items)
	}
	if err := eachTile(ctx, t.workers, region, t.from.Chunks, func(ctx context.Context, chunk tile) error { return t.read(ctx, chunk, w) }); err != nil {
		return err
	}
	return use(w)
}

// storedPart returns the least box of new units that has all of a region's cells that are in stored chunks.
func (t *task) storedPart(region zarr.Region) (_ zarr.Region, found bool) {
	var low, high []int64
	counts := t.from.Chunks.Count(t.from.Shape)
	for chunk := range places(meeting(t.from.Chunks, region), counts) {
		if !t.stored.has(chunk) {
			continue
		}
		coords := zarr.Unravel(chunk, counts)
		if !found {
			low, high, found = coords, slices.Clone(coords), true
		}
		for axis, number := range coords {
			low[axis], high[axis] = min(low[axis], number), max(high[axis], number)
		}
	}
	if !found {
		return region, false
	}
	for axis := range high {
		high[axis] += 1 - low[axis]
	}
	units := meeting(t.to.Units, t.from.Chunks.Span(t.from.Shape, zarr.Box(low, high)))
	part, _ := region.Intersect(t.to.Units.Span(t.to.Shape, units))
	return part.Region, true
}

// read puts a chunk's cells in a window.
func (t *task) read(ctx context.Context, chunk tile, w window) (err error) {
	defer t.report(chunk.Count)
	var contents file
	place := zarr.Ravel(chunk.coords, t.from.Chunks.Count(t.from.Shape))
	if t.stored.has(place) {
		if contents, err = t.input.open(ctx, place); err != nil {
			return err
		}
	}
	if contents == nil {
		w.cells.Fill(chunk.At, t.from.Fill)
		return nil
	}
	defer contents.Close()
	var stored io.ReaderAt = contents
	if size := contents.Size(); t.input.isSlow() && t.from.Sharded() && size <= largestFetch && zarr.Cells(chunk.Count) > zarr.Cells(t.from.Inside(chunk.coords))/3 {
		data := pool.Get(int(size))
		defer pool.Put(data)
		if _, err := io.ReadFull(io.NewSectionReader(contents, 0, size), data); err != nil {
			return err
		}
		stored = bytes.NewReader(data)
	}
	form := t.from.Form(chunk.coords)
	decoder := form.Open(stored, contents.Size())
	err = eachTile(ctx, chunk.workers, chunk.Minus(t.from.Chunks.Corner(chunk.coords)), form.Units, func(_ context.Context, unit tile) error {
		for axis, start := range chunk.At.Start {
			unit.At.Start[axis] += start
		}
		return w.decode(decoder, form, unit)
	})
	if errors.Is(err, fault.Damaged) {
		return fmt.Errorf("chunk %s: %w", t.input.name(place), err)
	}
	return err
}

func (w window) decode(decoder *zarr.Chunk, form *zarr.Form, unit tile) error {
	index := zarr.Ravel(unit.coords, form.UnitCount)
	if run := w.cells.Contiguous(unit.At); run != nil && slices.Equal(unit.Count, form.Unit) {
		return decoder.ReadUnit(index, &zarr.Block{Shape: form.Unit, ItemSize: w.cells.ItemSize, Data: run})
	}
	cells := zarr.NewBlock(form.Unit, w.cells.ItemSize)
	defer cells.Release()
	if err := decoder.ReadUnit(index, cells); err != nil {
		return err
	}
	zarr.Copy(w.cells, unit.At, cells, unit.Minus(form.Units.Corner(unit.coords)))
	return nil
}

// writeChunk stores the chunk that build makes, unless an earlier run has.
func (t *task) writeChunk(ctx context.Context, coords []int64, build func(*zarr.Builder) error) error {
	place := zarr.Ravel(coords, t.chunkCounts())
	if t.output.has(place) {
		return nil
	}
	builder := t.to.Form(coords).NewBuilder()
	defer builder.Release()
	if err := build(builder); err != nil {
		return err
	}
	encoded, err := builder.Finish()
	if err != nil {
		return err
	}
	stored, err := t.output.put(ctx, place, encoded)
	if stored {
		t.written.Add(1)
	}
	return err
}

// encode adds the units of a chunk that lie in a window.
func (t *task) encode(ctx context.Context, builder *zarr.Builder, coords []int64, w window, workers int) error {
	form, corner := t.to.Form(coords), t.to.Chunks.Corner(coords)
	part, _ := w.region.Intersect(zarr.Box(corner, form.Shape))
	defer t.report(part.Count)
	return eachTile(ctx, workers, part.Minus(corner), form.Units, func(ctx context.Context, unit tile) error {
		if err := t.cores.Acquire(ctx, 1); err != nil {
			return err
		}
		defer t.cores.Release(1)
		for axis, start := range part.At.Start {
			unit.At.Start[axis] += start
		}
		return builder.Add(zarr.Ravel(unit.coords, form.UnitCount), func(_ int64, dst *zarr.Block) error {
			if !slices.Equal(unit.Count, form.Unit) {
				dst.Fill(zarr.Whole(form.Unit), t.to.Fill)
			}
			zarr.Copy(dst, zarr.Whole(unit.Count), w.cells, unit.At)
			return nil
		})
	})
}
