package server

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A list of rows or columns arrives as a box for each, and many of those meet the same units. So their parts
// are sorted by unit, and read in batches.
const (
	batchBytes    = 32 << 20
	batchTiles    = 1 << 16
	smallestShare = 64 << 10
)

type boxPart struct {
	zarr.Tile
	selection uint32
	firstUnit []int64
}

// boxes reads all the selections that are not points.
func (r *reading) boxes(ctx context.Context, selections []*api.Selection) error {
	var parts []boxPart
	share := r.cellsIn(max(batchBytes/int64(max(len(selections), 1)), smallestShare))
	for i, selection := range selections {
		region := catalog.RegionOf(selection)
		if len(selection.GetPoints()) > 0 || zarr.Cells(region.Count) == 0 {
			continue
		}
		least := cellsInUnit(region, r.array.Units)
		for part := range region.Split(r.array.Units, least*min(max(share/least, 1), batchTiles)) {
			for unit := range part.Tiles(r.array.Units) {
				parts = append(parts, boxPart{part, uint32(i), unit})
				break
			}
		}
	}
	slices.SortFunc(parts, func(a, b boxPart) int { return slices.Compare(a.firstUnit, b.firstUnit) })
	for len(parts) > 0 {
		count := 0
		for cells, tiles := int64(0), int64(0); count < len(parts) && cells < r.cellsIn(batchBytes) && tiles < batchTiles; count++ {
			cells, tiles = cells+zarr.Cells(parts[count].Count), tiles+parts[count].CountTiles(r.array.Units)
		}
		if err := r.batch(ctx, parts[:count]); err != nil {
			return err
		}
		parts = parts[count:]
	}
	return nil
}

// cellsInUnit returns the most cells that a region can have in one unit.
func cellsInUnit(region zarr.Region, units *zarr.Grid) int64 {
	cells := int64(1)
	for axis, length := range units.Largest() {
		cells *= min(length, region.Count[axis])
	}
	return cells
}

func (r *reading) batch(ctx context.Context, parts []boxPart) error {
	regions, blocks := make([]zarr.Region, len(parts)), make([]*zarr.Block, len(parts))
	for i, part := range parts {
		regions[i], blocks[i] = part.Region, zarr.NewBlock(part.Count, r.array.Type.Size)
	}
	err := r.view.ReadRegions(ctx, r.array, regions, blocks)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = r.send(parts[i].selection, parts[i].At.Start, blocks[i])
	}
	return err
}
