package merge

import (
	"context"

	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// MissingCells tells, for each cell of a region within a readable array and in C order, whether nobody
// has written it. It reads no stored chunk, and its time follows the units that the region meets.
func (v *View) MissingCells(ctx context.Context, array *catalog.Array, region zarr.Region) ([]bool, error) {
	missing := make([]bool, zarr.Cells(region.Count))
	err := eachTile(ctx, v.Workers(array), region, array.Chunks, func(ctx context.Context, outer placedTile) error {
		c, err := v.chunkAt(ctx, array, outer.coords)
		if err != nil {
			return err
		}
		for coords, inner := range outer.Minus(array.Chunks.Corner(outer.coords)).Tiles(c.form.Units) {
			wanted := inner.Minus(c.form.Units.Corner(coords))
			err := c.eachGap(ctx, coords, func(gap zarr.Region) {
				if part, ok := wanted.Intersect(gap); ok {
					for axis := range part.At.Start {
						part.At.Start[axis] += outer.At.Start[axis] + inner.At.Start[axis]
					}
					zarr.Runs(region.Count, part.At, func(first, count int) {
						for i := range count {
							missing[first+i] = true
						}
					})
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return missing, err
}
