package merge

import (
	"context"
	"encoding/binary"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// overlay is what the waiting pieces of a unit amount to.
type overlay struct {
	written *mask
	// covers says that the pieces replace every cell of the unit that lies within the array.
	covers bool
	// combined has the cells of the pieces with an operator, which hide nothing, or is nil if there are none.
	// They are in written too.
	combined *mask
	// after is the sequence number up to which pieces are hidden by later ones.
	after uint64
	// any says that the unit has pieces at all.
	any bool
	// patches take the place of pieces in a unit of a level that is stale.
	patches []zarr.Region
}

// overlayOf goes back through a unit's pieces until they cover it.
func (c *chunk) overlayOf(ctx context.Context, unit int64) (overlay, error) {
	if c.isStale(unit) {
		return c.staleOverlay(unit), nil
	}
	s := overlay{written: newMask(c.form.Unit), after: c.seq}
	inside := c.inUnit(c.inside, unit)
	needed, isCut := zarr.Cells(inside), !slices.Equal(inside, c.form.Unit)
	for piece, err := range c.view.Waiting.Pieces(c.key, unit, c.seq, NewestFirst) {
		if err != nil {
			return s, err
		}
		s.any = true
		cells := s.written
		if piece.Combine != "" {
			if s.combined == nil {
				s.combined = newMask(c.form.Unit)
			}
			cells = s.combined
		}
		kept := c.inUnit(c.kept(piece.Seq), unit)
		if isCut { // In the layer before a move, an array has its later shape, without the shrinks that led to it.
			kept = least(kept, inside)
		}
		err = c.addCells(ctx, piece, kept, cells)
		if s.covers = s.written.count == needed; s.covers || err != nil {
			s.after = piece.Seq - 1
			return s, err
		}
	}
	if s.combined != nil {
		s.written = s.written.union(s.combined)
	}
	return s, nil
}

func regionOf(piece *stored.Piece) zarr.Region {
	return zarr.Region{Start: piece.Start, Count: piece.Count, Step: piece.Step}
}

// partOf returns the part of a piece's region that counts and lies in a box, and whether it has any cells.
func partOf(piece *stored.Piece, box zarr.Region) (zarr.Tile, bool) {
	if window := piece.Window; window != nil {
		within, _ := box.Between(int(piece.WindowAxis), window.Start, window.Count)
		box = within.Region
	}
	return regionOf(piece).Intersect(box)
}

// buildUnit fills dst, a block of the unit's shape, with its cells.
func (c *chunk) buildUnit(ctx context.Context, unit int64, dst *zarr.Block) (overlay, error) {
	s, err := c.overlayOf(ctx, unit)
	if err != nil {
		return s, err
	}
	return s, c.buildFrom(ctx, unit, s, dst)
}

// buildFrom is buildUnit for an overlay that is known.
func (c *chunk) buildFrom(ctx context.Context, unit int64, s overlay, dst *zarr.Block) (err error) {
	valid := c.inUnit(c.inside, unit)
	// Past its end a level has nothing to keep, and what another tool wrote there may not decode.
	if !s.covers && (c.stale == nil || zarr.Cells(valid) > 0) {
		if valid, err = c.readBase(ctx, unit, dst); err != nil {
			return err
		}
	}
	fillOutside(dst, valid, c.array.Fill)
	return c.applyPieces(ctx, unit, s, dst)
}

// applyPieces changes the cells that an overlay has written, and reads no others.
func (c *chunk) applyPieces(ctx context.Context, unit int64, s overlay, dst *zarr.Block) error {
	if s.patches != nil {
		return c.applyPatches(ctx, unit, s.patches, dst)
	}
	if !s.any {
		return nil
	}
	held, err := c.heldBefore(unit, s, dst)
	if err != nil {
		return err
	}
	for piece, err := range c.view.Waiting.Pieces(c.key, unit, s.after, OldestFirst) {
		if err == nil {
			err = c.applyInOrder(ctx, piece, c.inUnit(c.kept(piece.Seq), unit), dst, held)
		}
		if err != nil {
			return err
		}
	}
	c.array.Quantize(dst)
	return nil
}

// readBase reads a unit of the base into dst, and returns the box of it that is valid.
func (c *chunk) readBase(ctx context.Context, unit int64, dst *zarr.Block) ([]int64, error) {
	if c.patchwork != nil {
		return dst.Shape, c.readPatchwork(ctx, unit, dst)
	}
	kept := c.inUnit(c.kept(c.seq), unit)
	if !c.exists() || zarr.Cells(kept) == 0 {
		dst.Fill(zarr.Whole(dst.Shape), c.array.Fill)
		return dst.Shape, nil
	}
	decoder, err := c.stored(ctx)
	if err != nil {
		return nil, err
	}
	return kept, decoder.ReadUnit(unit, dst)
}

// fillOutside fills all of a block but a box at its corner.
func fillOutside(block *zarr.Block, box []int64, fill []byte) {
	for axis, size := range block.Shape {
		if box[axis] < size {
			slab := zarr.Whole(slices.Clone(block.Shape))
			slab.Start[axis], slab.Count[axis] = box[axis], size-box[axis]
			block.Fill(slab, fill)
		}
	}
}

// apply writes the cells of a plain piece that lie in the box kept.
func (c *chunk) apply(ctx context.Context, piece *stored.Piece, kept []int64, dst *zarr.Block) error {
	if piece.Kind == stored.Piece_KIND_POINTS {
		return c.eachPoint(ctx, piece, kept, dst.SetItem)
	}
	part, ok := partOf(piece, zarr.Whole(kept))
	if !ok {
		return nil
	}
	if piece.Encoded != nil {
		return c.applyEncoded(ctx, piece, part.Region, dst)
	}
	if piece.Kind == stored.Piece_KIND_REPEAT {
		return c.withTile(ctx, piece, func(tile []byte) error {
			cell, err := zarr.ParseBlock(nil, dst.ItemSize, tile)
			if err == nil {
				dst.Fill(part.Region, cell.Item(0))
			}
			return err
		})
	}
	if run := dst.Contiguous(part.Region); len(run) == int(piece.Size) {
		return c.view.Waiting.ReadTile(ctx, piece, run)
	}
	return c.withTile(ctx, piece, func(tile []byte) error {
		cells, err := zarr.ParseBlock(piece.Count, dst.ItemSize, tile)
		if err == nil {
			zarr.Copy(dst, part.Region, cells, part.At)
		}
		return err
	})
}

func (c *chunk) withTile(ctx context.Context, piece *stored.Piece, use func(tile []byte) error) error {
	var tile []byte
	if c.array.Type.Size == 0 {
		tile = make([]byte, piece.Size) // cells of variable length go on referring to it
	} else {
		tile = pool.Get(int(piece.Size))
		defer pool.Put(tile)
	}
	if err := c.view.Waiting.ReadTile(ctx, piece, tile); err != nil {
		return err
	}
	return use(tile)
}

// eachPoint visits the points of a piece that lie in the box kept.
func (c *chunk) eachPoint(ctx context.Context, piece *stored.Piece, kept []int64, visit func(index int64, cell []byte)) error {
	if zarr.Cells(kept) == 0 {
		return nil // the unit may even have had another shape
	}
	return c.withTile(ctx, piece, func(tile []byte) error {
		malformed := fault.Damaged.Errorf("the points of write %d are malformed", piece.Seq)
		if len(tile) < 4 || int(binary.LittleEndian.Uint32(tile)) >= len(tile)/4 {
			return malformed
		}
		count, shape := int64(binary.LittleEndian.Uint32(tile)), c.form.Unit
		cells, err := zarr.ParseBlock([]int64{count}, c.array.Type.Size, tile[4+4*count:])
		if err != nil {
			return malformed
		}
		size, clipped := zarr.Cells(shape), !slices.Equal(kept, shape)
		for i := range count {
			index := int64(binary.LittleEndian.Uint32(tile[4+4*i:]))
			if index >= size {
				return malformed
			}
			if !clipped || zarr.Cells(within(kept, zarr.Unravel(index, shape), shape)) > 0 {
				visit(index, cells.Item(i))
			}
		}
		return nil
	})
}
