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
			unit := zarr.Ravel(coords, c.form.UnitCount)
			s, err := c.overlayOf(ctx, unit)
			if err != nil {
				return err
			}
			written, err := c.written(unit, s.written)
			if err != nil {
				return err
			}
			wanted := inner.Minus(c.form.Units.Corner(coords))
			for first, count := range written.gaps() {
				runBoxes(c.form.Unit, first, count, func(gap zarr.Region) {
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
			}
		}
		return nil
	})
	return missing, err
}
