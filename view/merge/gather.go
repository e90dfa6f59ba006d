package merge

import (
	"context"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// pick takes some cells from a unit.
type pick struct {
	// box holds the cells, from the unit's corner.
	box  zarr.Region
	take func(unit *zarr.Block)
}

// gathering reads scattered cells, and opens each chunk and decodes each unit once.
type gathering struct {
	array  *catalog.Array
	byKey  map[string]*gatheredChunk
	chunks []*gatheredChunk
}

type gatheredChunk struct {
	coords []int64
	picks  map[int64][]pick // by unit
}

func newGathering(array *catalog.Array) *gathering {
	return &gathering{array: array, byKey: map[string]*gatheredChunk{}}
}

func (g *gathering) add(unit []int64, p pick) {
	coords, index := g.array.Locate(unit)
	key := g.array.ChunkKey(coords)
	if g.byKey[key] == nil {
		g.byKey[key] = &gatheredChunk{coords, map[int64][]pick{}}
		g.chunks = append(g.chunks, g.byKey[key])
	}
	g.byKey[key].picks[index] = append(g.byKey[key].picks[index], p)
}

func (g *gathering) read(ctx context.Context, v *View) error {
	workers, chunks := v.Workers(g.array), len(g.chunks)
	return parallel.Times(ctx, workers, chunks, func(ctx context.Context, i int) error {
		c, err := v.chunkAt(ctx, g.array, g.chunks[i].coords)
		if err != nil {
			return err
		}
		defer c.close()
		units := slices.Sorted(maps.Keys(g.chunks[i].picks))
		// The chunk's reads end with the context that it is opened under, so all its units use the same.
		return c.explain(parallel.Times(ctx, (workers+chunks-1)/chunks, len(units), func(_ context.Context, j int) error {
			picks := g.chunks[i].picks[units[j]]
			return c.withPart(ctx, units[j], boxAround(picks), func(cells *zarr.Block) {
				for _, p := range picks {
					p.take(cells)
				}
			})
		}))
	})
}

func boxAround(picks []pick) zarr.Region {
	starts, ends := slices.Clone(picks[0].box.Start), make([]int64, len(picks[0].box.Start))
	for _, p := range picks {
		for axis, start := range p.box.Start {
			starts[axis], ends[axis] = min(starts[axis], start), max(ends[axis], p.box.Last(axis)+1)
		}
	}
	return zarr.Box(starts, zarr.Box(ends, nil).Minus(starts).Start)
}

// ReadPoints reads points of a readable array into a block with one axis, in their order.
func (v *View) ReadPoints(ctx context.Context, array *catalog.Array, points *Points, dst *zarr.Block) error {
	if zarr.Cells(dst.Shape) != points.Count {
		return fault.Invalid.Errorf("%d points do not fit a buffer of shape %v", points.Count, dst.Shape)
	}
	g := newGathering(array)
	for _, group := range points.Groups {
		g.add(group.Unit, pick{zarr.Whole(array.Units.Shape(group.Unit)), func(cells *zarr.Block) {
			for _, position := range group.Positions {
				dst.SetItem(int64(position), cells.Item(int64(group.indexes[position])))
			}
		}})
	}
	return g.read(ctx, v)
}

// ReadRegions is [View.ReadRegion] for regions that may share units, each into its own block.
func (v *View) ReadRegions(ctx context.Context, array *catalog.Array, regions []zarr.Region, dsts []*zarr.Block) error {
	g := newGathering(array)
	for i, region := range regions {
		for unit, tile := range region.Tiles(array.Units) {
			tile = tile.Clone()
			box := tile.Minus(array.Units.Corner(unit))
			g.add(unit, pick{box, func(cells *zarr.Block) { zarr.Copy(dsts[i], tile.At, cells, box) }})
		}
	}
	return g.read(ctx, v)
}
