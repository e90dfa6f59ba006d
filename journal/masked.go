package journal

import (
	"bytes"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// addMasked moves the mask of a box from its op into its tiles. A tile in which it selects nothing is empty.
func (t *Tiles) addMasked(step *stored.Step, array *catalog.Array, cells *zarr.Block) error {
	op := step.Op.GetPutCells()
	region := catalog.RegionOf(op.Selection)
	where, err := zarr.ParseBlock(region.Count, 1, op.Where)
	if err != nil || bytes.Count(op.Where, []byte{0})+bytes.Count(op.Where, []byte{1}) != len(op.Where) {
		return fault.Invalid.Errorf("a mask needs a byte of 0 or 1 for each cell of region %v", region)
	}
	step.Masked, op.Where = true, nil
	var chosen []byte
	for _, tile := range region.Tiles(array.Units) {
		chosen = where.AppendWire(chosen[:0], tile.At)
		t.build(step, func(dst []byte) []byte {
			if bytes.IndexByte(chosen, 1) < 0 {
				return dst
			}
			return append(cells.AppendWire(dst, tile.At), chosen...)
		})
	}
	return nil
}

// masked compares the cells that a masked box selects. tile says where its first tile begins.
func (c baseCheck) masked(then, now *catalog.Array, step *stored.Step, tile *stored.Piece) error {
	grid, err := catalog.TileGrid(step, now)
	if err != nil {
		return err
	}
	i := 0
	for unit, box := range catalog.RegionOf(step.Op.GetPutCells().Selection).Tiles(grid) {
		data, err := c.nextTile(step, i, tile)
		if i++; err != nil {
			return err
		} else if len(data) == 0 {
			continue
		}
		_, where, err := merge.SplitMasked(data, zarr.Cells(box.Count))
		if err != nil {
			return err
		}
		var indexes []int64
		zarr.PairedRuns(grid.Shape(unit), box.Minus(grid.Corner(unit)), box.Count, zarr.Whole(box.Count), func(to, from, count int) {
			for at, chosen := range where[from:][:count] {
				if chosen == 1 {
					indexes = append(indexes, int64(to+at))
				}
			}
		})
		if err := c.inUnit(then, now, grid, unit, indexes); err != nil {
			return err
		}
	}
	return nil
}
