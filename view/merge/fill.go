package merge

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// takeFill builds a chunk without making its cells, if its last piece sets all of them to the fill value.
func (c *chunk) takeFill(ctx context.Context, piece *stored.Piece, built *Built) (taken bool, _ error) {
	if piece.Kind != stored.Piece_KIND_REPEAT || piece.Combine != "" || piece.Masked || !slices.Equal(c.kept(piece.Seq), c.form.Shape) {
		return false, nil
	}
	if part, _ := partOf(piece, zarr.Whole(c.inside)); !slices.Equal(part.Count, c.inside) || zarr.Cells(c.inside) == 0 {
		return false, nil
	}
	err := c.withTile(ctx, piece, func(tile []byte) error {
		cell, err := zarr.ParseBlock(nil, c.array.Type.Size, tile)
		taken = err == nil && c.array.LeavesOut(cell)
		return err
	})
	if taken {
		built.Entry = &stored.Entry{Coverage: boxCoverage(c.form.Shape, c.inside)}
	}
	return taken, err
}
