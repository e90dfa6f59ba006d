package client

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// maxCell is the size of the largest cell: it must fit one message.
const maxCell = wire.MaxMessage - 1<<20

// Write writes values to a box or a strided box, and returns once they are durable.
// It applies any more ops, such as a [Key], in the same write.
func (a *Array[T]) Write(ctx context.Context, region zarr.Region, values []T, more ...Op) error {
	if err := a.checkBounds(ctx, region); err != nil {
		return err
	}
	_, err := a.tree.applyWith(ctx, a.Put(region, values), more)
	return err
}

// Put is [Array.Write] as an op.
func (a *Array[T]) Put(region zarr.Region, values []T) Op {
	return a.put(region, values, nil, origin{})
}

// PutValue is an op that sets every cell of a region to one value, which is sent once.
// It takes several values only where those of one cell are [Raw].
func (a *Array[T]) PutValue(region zarr.Region, value ...T) Op {
	block, err := a.writable(nil, value)
	if err = cmp.Or(a.checkForm(region), err); err != nil {
		return Op{err: err}
	}
	data := block.AppendWire(nil, zarr.Whole(nil))
	return newOp(len(data), func(f *framer) error {
		return f.add(f.cellsOp(&api.PutCells{Array: a.ref, Selection: selectionOf(region), Repeat: true}), data)
	})
}

// PutPoints is an op that writes one value to each of some cells. Where a cell is named twice, the later wins.
func (a *Array[T]) PutPoints(points [][]int64, values []T) Op {
	packed, err := a.packPoints(points)
	if err != nil {
		return Op{err: err}
	}
	whole := zarr.Whole([]int64{int64(len(points))})
	block, err := a.writable(whole.Count, values)
	if err != nil || len(points) == 0 {
		return Op{err: err}
	}
	pointSize := int64(len(packed) / len(points))
	return newOp(len(packed)+wireSize(block, whole), func(f *framer) error {
		each := zarr.RegularGrid([]int64{1})
		for run := range whole.Split(each, wire.FrameSize/pointSize) {
			err := packCells(f, block, zarr.Tile{Region: run.Region, At: run.Region}, each, func(part zarr.Tile) *api.PutCells {
				points := packed[part.Start[0]*pointSize:][:part.Count[0]*pointSize]
				return &api.PutCells{Array: a.ref, Selection: &api.Selection{Points: points}}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// origin says what a box counts from: the array's corner, an append, or the labels of the upsert with an id.
type origin struct {
	appended bool
	upsert   uint64
}

// put makes the op for a box. where is its mask, or nil.
func (a *Array[T]) put(region zarr.Region, values []T, where *zarr.Block, from origin) Op {
	if err := a.checkForm(region); err != nil {
		return Op{err: err}
	}
	block, err := a.writable(region.Count, values)
	if err != nil {
		return Op{err: err}
	}
	whole := zarr.Tile{Region: region, At: zarr.Whole(region.Count)}
	size := wireSize(block, whole.At)
	if where != nil {
		size += len(where.Data)
	}
	return newOp(size, func(f *framer) error {
		return packCells(f, block, whole, a.units, func(part zarr.Tile) *api.PutCells {
			put := &api.PutCells{Array: a.ref, Selection: selectionOf(part.Region), Appended: from.appended, Upsert: from.upsert}
			if where != nil {
				put.Where = where.AppendWire(nil, part.At)
			}
			return put
		})
	})
}

// writable is [Array.block] for values that are to be written.
func (a *Array[T]) writable(shape []int64, values []T) (*zarr.Block, error) {
	if err := unsupported(a.layout.Unwritable); err != nil {
		return nil, err
	}
	if texts, ok := any(values).([]string); ok {
		if err := checkText("value", texts...); err != nil {
			return nil, err
		}
	}
	block, err := a.block(shape, values)
	if err == nil && slices.ContainsFunc(block.Items, func(item []byte) bool { return len(item) > maxCell }) {
		return nil, fault.Invalid.Errorf("a cell is larger than the limit of %d MiB", maxCell>>20)
	}
	return block, err
}

func (a *Array[T]) packPoints(points [][]int64) ([]byte, error) {
	rank := len(a.layout.Shape)
	packed := make([]byte, 0, len(points)*rank*8)
	for _, point := range points {
		if len(point) != rank || rank == 0 {
			return nil, fault.Invalid.Errorf("%v is not a point in an array of %d dimensions", point, rank)
		}
		for _, coordinate := range point {
			packed = binary.LittleEndian.AppendUint64(packed, uint64(coordinate))
		}
	}
	return packed, nil
}

func (f *framer) cellsOp(put *api.PutCells) *api.Op {
	put.Combine = string(f.operator)
	return &api.Op{Kind: &api.Op_PutCells{PutCells: put}}
}

// packCells adds the cells of a block at tile.At as ops that each fit a frame, split along a grid of units.
func packCells(f *framer, block *zarr.Block, tile zarr.Tile, units *zarr.Grid, put func(zarr.Tile) *api.PutCells) error {
	cells, size := zarr.Cells(tile.Count), wireSize(block, tile.At)
	if size > wire.FrameSize && cells > 1 {
		// Where cells vary in length, a part of average cells can be too large still, and is split again.
		cellSize := (int64(size) + cells - 1) / cells
		for part := range tile.Split(units, max(wire.FrameSize/cellSize, 1)) {
			part.At.Start = slices.Clone(part.At.Start)
			for axis, start := range tile.At.Start {
				part.At.Start[axis] += start
			}
			if err := packCells(f, block, part, units, put); err != nil {
				return err
			}
		}
		return nil
	}
	op := f.cellsOp(put(tile))
	if block.ItemSize > 0 && contiguous(block.Shape, tile.Count) {
		return f.add(op, block.Data[int(zarr.Ravel(tile.At.Start, block.Shape))*block.ItemSize:][:size])
	}
	room, err := f.reserve(op, size)
	if err == nil {
		block.AppendWire(room[:0], tile.At)
	}
	return err
}

// contiguous reports whether a box of count cells is one run within a shape.
func contiguous(shape, count []int64) bool {
	outer := slices.IndexFunc(count, func(n int64) bool { return n != 1 })
	return outer < 0 || slices.Equal(count[outer+1:], shape[outer+1:])
}
