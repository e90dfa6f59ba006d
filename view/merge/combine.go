package merge

import (
	"bytes"
	"context"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// SplitMasked takes apart the tile of a masked box of so many cells: its values, and a byte for each cell.
func SplitMasked(tile []byte, cells int64) (values, where []byte, _ error) {
	if int64(len(tile)) < cells {
		return nil, nil, fault.Damaged.Errorf("the mask of a logged write is cut short")
	}
	return tile[:int64(len(tile))-cells], tile[int64(len(tile))-cells:], nil
}

// cellRun is cells that lie end to end both in a unit, from the index to, and in a block of values.
type cellRun struct {
	to, from, count int
	values          *zarr.Block
}

func (r cellRun) copyTo(dst *zarr.Block) {
	if size := dst.ItemSize; size > 0 {
		copy(dst.Data[r.to*size:], r.values.Data[r.from*size:][:r.count*size])
	} else {
		copy(dst.Items[r.to:], r.values.Items[r.from:][:r.count])
	}
}

// eachRun visits, in order, the cells that a piece writes in the box kept.
func (c *chunk) eachRun(ctx context.Context, piece *stored.Piece, kept []int64, visit func(cellRun)) error {
	size := c.array.Type.Size
	if piece.Kind == stored.Piece_KIND_POINTS {
		one := &zarr.Block{ItemSize: size} // Points come here only to combine, so their cells have a fixed size.
		return c.eachPoint(ctx, piece, kept, func(index int64, cell []byte) {
			one.Data = cell
			visit(cellRun{to: int(index), count: 1, values: one})
		})
	}
	part, ok := partOf(piece, zarr.Whole(kept))
	if !ok {
		return nil
	}
	return c.withTile(ctx, piece, func(tile []byte) (err error) {
		var where []byte
		if piece.Masked {
			if tile, where, err = SplitMasked(tile, zarr.Cells(piece.Count)); err != nil {
				return err
			}
		}
		shape, repeats := piece.Count, piece.Kind == stored.Piece_KIND_REPEAT
		if repeats {
			shape = nil
		}
		values, err := zarr.ParseBlock(shape, size, tile)
		if err != nil {
			return err
		}
		if repeats {
			cell := values.Item(0)
			values = zarr.NewBlock(part.Count, size)
			defer values.Release()
			values.Fill(zarr.Whole(part.Count), cell)
		}
		zarr.PairedRuns(c.form.Unit, part.Region, piece.Count, part.At, func(to, from, count int) {
			eachChosen(where, from, count, func(skipped, count int) {
				run := cellRun{to + skipped, from + skipped, count, values}
				if repeats {
					run.from = 0
				}
				visit(run)
			})
		})
		return nil
	})
}

// eachChosen visits the parts of a run that a mask selects, counted from the run's start. A nil mask selects all.
func eachChosen(where []byte, first, count int, visit func(skipped, count int)) {
	if where == nil {
		visit(0, count)
		return
	}
	for where, at := where[first:][:count], 0; at < count; {
		gap := bytes.IndexByte(where[at:], 1)
		if gap < 0 {
			return
		}
		at += gap
		length := bytes.IndexByte(where[at:], 0)
		if length < 0 {
			length = count - at
		}
		visit(at, length)
		at += length
	}
}

// addCells adds to a mask the cells that a piece writes in the box kept.
func (c *chunk) addCells(ctx context.Context, piece *stored.Piece, kept []int64, to *mask) error {
	switch {
	case to.full():
	case piece.Kind == stored.Piece_KIND_POINTS:
		words := to.bitmap()
		return c.eachPoint(ctx, piece, kept, func(index int64, _ []byte) { to.add(words, uint(index)) })
	case piece.Masked:
		return c.eachRun(ctx, piece, kept, func(run cellRun) { to.setRun(run.to, run.count) })
	default:
		if part, ok := partOf(piece, zarr.Whole(kept)); ok {
			to.set(part.Region)
		}
	}
	return nil
}

// heldBefore returns the cells of a unit that were written before its pieces, or nil if no piece asks.
// cells holds the unit's base.
func (c *chunk) heldBefore(unit int64, s overlay, cells *zarr.Block) (*mask, error) {
	switch {
	case s.combined == nil:
		return nil, nil
	case s.covers: // A cell that combines before it is replaced may hold anything.
		return boxMask(c.form.Unit, c.form.Unit), nil
	}
	written, err := c.written(unit, nil)
	if err != nil {
		return nil, err
	}
	return c.withoutForeignHoles(unit, written, cells)
}

// applyInOrder applies a unit's next piece of any kind. held is nil, or has the cells written so far and gets the piece's.
func (c *chunk) applyInOrder(ctx context.Context, piece *stored.Piece, kept []int64, dst *zarr.Block, held *mask) (err error) {
	switch {
	case piece.Combine != "":
		return c.combine(ctx, piece, kept, dst, held)
	case piece.Masked:
		err = c.eachRun(ctx, piece, kept, func(run cellRun) { run.copyTo(dst) })
	default:
		err = c.apply(ctx, piece, kept, dst)
	}
	if err != nil || held == nil {
		return err
	}
	return c.addCells(ctx, piece, kept, held)
}

// combine applies a piece with an operator. A cell that is not held takes its value as it is.
func (c *chunk) combine(ctx context.Context, piece *stored.Piece, kept []int64, dst *zarr.Block, held *mask) error {
	size := dst.ItemSize
	combiner, err := c.array.Combiner(zarr.Operator(piece.Combine))
	if err != nil {
		return err
	}
	// Rounding first gives the same result whether or not the earlier writes were compacted.
	c.array.Quantize(dst)
	return c.eachRun(ctx, piece, kept, func(run cellRun) {
		for end := run.to + run.count; run.to < end; run.to, run.from = run.to+run.count, run.from+run.count {
			var isHeld bool
			if isHeld, run.count = held.runAt(run.to, end); isHeld {
				combiner(dst.Data[run.to*size:][:run.count*size], run.values.Data[run.from*size:][:run.count*size])
			} else {
				run.copyTo(dst)
				held.setRun(run.to, run.count)
			}
		}
	})
}
