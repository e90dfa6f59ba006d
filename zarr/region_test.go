package zarr

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

func randomAxes(rng *rand.Rand, rank int, most int64) []int64 {
	axes := make([]int64, rank)
	for axis := range axes {
		axes[axis] = 1 + rng.Int64N(most)
	}
	return axes
}

// randomRegion returns a shape and a region within it, which is now and then empty.
func randomRegion(rng *rand.Rand) ([]int64, Region) {
	rank := rng.IntN(5)
	shape, r := randomAxes(rng, rank, 10), Region{make([]int64, rank), make([]int64, rank), randomAxes(rng, rank, 4)}
	if rng.IntN(2) == 0 {
		r.Step = nil
	}
	for axis, size := range shape {
		r.Start[axis], r.Count[axis] = rng.Int64N(size)*rng.Int64N(2), 2
		r.Count[axis] = ceilDiv(size-r.Start[axis], r.step(axis))
		if rng.IntN(2) == 0 {
			r.Count[axis] = rng.Int64N(r.Count[axis] + 1)
		}
	}
	return shape, r
}

// cellsOf is the model of a region: the C-order index in a shape of each of its cells.
func cellsOf(r Region, shape []int64) []int64 {
	cells := []int64{}
	for i := range Cells(r.Count) {
		coords := Unravel(i, r.Count)
		for axis := range coords {
			coords[axis] = r.Start[axis] + coords[axis]*r.step(axis)
		}
		cells = append(cells, Ravel(coords, shape))
	}
	return cells
}

// requirePartition checks that tiles hold each cell of a region once, and know its place in it.
func requirePartition(t *testing.T, r Region, shape []int64, tiles []Tile) {
	t.Helper()
	found, total := make([]int64, Cells(r.Count)), 0
	for _, tile := range tiles {
		cells := cellsOf(tile.Region, shape)
		for i, place := range cellsOf(tile.At, r.Count) {
			found[place] = cells[i]
		}
		total += len(cells)
	}
	require.Equal(t, cellsOf(r, shape), found, "region %v", r)
	require.Len(t, found, total)
}

func TestTilesPartitionARegionAlongTheGrid(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		shape, r := randomRegion(rng)
		require.NoError(t, r.Check(shape))
		grid := randomGrid(rng, len(shape))
		var tiles []Tile
		previous := int64(-1)
		for coords, tile := range r.Tiles(grid) {
			tiles = append(tiles, tile.Clone())
			place := Ravel(coords, grid.Count(shape))
			require.Greater(t, place, previous)
			previous = place
			origin, cell := grid.Corner(coords), grid.Shape(coords)
			require.NoError(t, tile.Minus(origin).Check(cell))
			same, met := r.Intersect(Box(origin, cell))
			require.True(t, met)
			require.Equal(t, tile, same)
		}
		requirePartition(t, r, shape, tiles)
		require.EqualValues(t, len(tiles), r.CountTiles(grid))
	}
}

func TestSplitKeepsToItsLimit(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		shape, r := randomRegion(rng)
		grid, limit := randomGrid(rng, len(shape)), 1+rng.Int64N(60)
		var parts []Tile
		var tiles int64
		for part := range r.Split(grid, limit) {
			require.LessOrEqual(t, Cells(part.Count), limit, "region %v, grid %v", r, grid.Runs())
			parts, tiles = append(parts, part), tiles+part.CountTiles(grid)
		}
		requirePartition(t, r, shape, parts)
		if Cells(grid.Largest()) <= limit {
			require.Equal(t, r.CountTiles(grid), tiles, "a box is split: region %v, grid %v, limit %d", r, grid.Runs(), limit)
		}
	}
}

func TestRegionsNearTheLargestShapeDoNotOverflow(t *testing.T) {
	shape := []int64{maxAxisLength}
	r := Region{[]int64{5}, []int64{2}, []int64{maxAxisLength - 6}}
	require.NoError(t, r.Check(shape))
	for _, cell := range []int64{1, 7, maxAxisLength - 1, maxAxisLength} {
		var parts []Tile
		for part := range r.Split(RegularGrid([]int64{cell}), 1) {
			parts = append(parts, part)
		}
		requirePartition(t, r, shape, parts)
	}
	require.EqualValues(t, math.MaxInt64, Cells([]int64{1 << 40, 1 << 40}))
	require.Zero(t, Cells([]int64{1 << 40, 1 << 40, 0}))
}

func TestCheckRefusesBadRegions(t *testing.T) {
	for kind, regions := range map[fault.Kind][]Region{
		fault.Invalid: {{}, Box([]int64{0}, []int64{-1}), {[]int64{0}, []int64{2}, []int64{0}}},
		fault.OutOfBounds: {
			Box([]int64{-1}, []int64{1}), Box([]int64{3}, []int64{2}), Box([]int64{1}, []int64{math.MaxInt64}),
			{[]int64{1}, []int64{2}, []int64{math.MaxInt64}},
		},
	} {
		for _, r := range regions {
			require.ErrorIs(t, r.Check([]int64{4}), kind)
		}
	}
}
