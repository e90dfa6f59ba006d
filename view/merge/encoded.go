package merge

import (
	"bytes"
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// openPiece returns the bytes of a piece whose tile is a whole key, or an encoded chunk.
func (b base) openPiece(ctx context.Context, piece *stored.Piece) (Value, error) {
	if object := piece.Encoded.GetObject(); object != nil {
		return b.openObject(ctx, object)
	}
	data := make([]byte, piece.Size)
	return memoryValue{bytes.NewReader(data)}, b.view.Waiting.ReadTile(ctx, piece, data)
}

// isAllFill reports whether an encoded piece stands for a chunk that is left out of the store.
func isAllFill(piece *stored.Piece) bool { return piece.Size == 0 && piece.Encoded.Object == nil }

// applyEncoded writes a part of an encoded piece, which starts at the corner of its chunk.
func (c *chunk) applyEncoded(ctx context.Context, piece *stored.Piece, part zarr.Region, dst *zarr.Block) error {
	if isAllFill(piece) {
		dst.Fill(part, c.array.Fill)
		return nil
	}
	value, err := c.openPiece(ctx, piece)
	if err != nil {
		return err
	}
	defer value.Close()
	decoder := c.form.Open(value, value.Size())
	if slices.Equal(part.Count, dst.Shape) {
		return decoder.ReadUnit(0, dst)
	}
	cells := zarr.NewBlock(dst.Shape, dst.ItemSize)
	defer cells.Release()
	if err = decoder.ReadUnit(0, cells); err == nil {
		zarr.Copy(dst, part, cells, part)
	}
	return err
}

// takeEncoded builds the chunk without encoding it, if its last piece is encoded and is still all of it.
func (c *chunk) takeEncoded(ctx context.Context, built *Built) (taken bool, _ error) {
	if !c.array.HasPlainChunks() {
		return false, nil
	}
	for piece, err := range c.view.Waiting.Pieces(c.key, 0, c.seq, NewestFirst) {
		if err == nil && piece.Encoded == nil {
			return c.takeFill(ctx, piece, built)
		}
		if err != nil || !slices.Equal(piece.Count, c.inside) || !slices.Equal(c.kept(piece.Seq), c.form.Shape) {
			return false, err
		}
		c.keepEarlyReduction(piece)
		built.Entry = &stored.Entry{Object: piece.Encoded.Object, Coverage: boxCoverage(c.form.Shape, c.inside)}
		if built.Entry.Object != nil {
			built.Entry.Object, err = c.view.Base.AdoptEarly(ctx, built.Entry.Object)
		} else if !isAllFill(piece) {
			built.Contents, err = c.openPiece(ctx, piece)
		}
		return true, err
	}
	return false, nil
}
