package zarr

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Region is a strided box: Count cells on each axis, from Start, Step apart. A nil Step means 1.
type Region struct {
	Start, Count, Step []int64
}

// Box returns the region of count cells from start.
func Box(start, count []int64) Region { return Region{Start: start, Count: count} }

// Whole returns the region of all cells of a shape.
func Whole(shape []int64) Region { return Box(make([]int64, len(shape)), shape) }

// Cells returns the number of cells in a shape, or math.MaxInt64 if that overflows.
func Cells(shape []int64) int64 {
	if slices.Contains(shape, 0) {
		return 0
	}
	cells := uint64(1)
	for _, n := range shape {
		high, low := bits.Mul64(cells, uint64(n))
		if high != 0 || low > math.MaxInt64 {
			return math.MaxInt64
		}
		cells = low
	}
	return int64(cells)
}

// Ravel returns the C-order index of coords in a shape.
func Ravel(coords, shape []int64) int64 {
	var index int64
	for axis, n := range shape {
		index = index*n + coords[axis]
	}
	return index
}

// Unravel is the inverse of [Ravel].
func Unravel(index int64, shape []int64) []int64 {
	coords := make([]int64, len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		coords[axis], index = index%shape[axis], index/shape[axis]
	}
	return coords
}

// GridShape returns how many cells of a grid it takes to cover a shape, on each axis.
func GridShape(shape, cell []int64) []int64 {
	grid := make([]int64, len(shape))
	for axis, n := range shape {
		grid[axis] = ceilDiv(n, cell[axis])
	}
	return grid
}

func ceilDiv(a, b int64) int64 {
	if a <= 0 {
		return 0
	}
	return (a-1)/b + 1
}

func (r Region) step(axis int) int64 {
	if len(r.Step) == 0 || r.Count[axis] <= 1 {
		return 1
	}
	return r.Step[axis]
}

// String spells the region as NumPy slices.
func (r Region) String() string {
	axes := make([]string, len(r.Count))
	for axis, count := range r.Count {
		step := r.step(axis)
		axes[axis] = fmt.Sprintf("%d:%d", r.Start[axis], r.Start[axis]+(count-1)*step+1)
		if step != 1 {
			axes[axis] += fmt.Sprintf(":%d", step)
		}
	}
	return "[" + strings.Join(axes, ", ") + "]"
}

// Check returns an error unless the region is well formed and lies within a shape.
// The other methods take that for granted.
func (r Region) Check(shape []int64) error {
	rank := len(shape)
	if len(r.Start) != rank || len(r.Count) != rank || len(r.Step) != 0 && len(r.Step) != rank {
		return fault.Invalid.Errorf("start %v, count %v and step %v do not fit the %d dimensions of shape %v",
			r.Start, r.Count, r.Step, rank, shape)
	}
	for axis, size := range shape {
		start, count, step := r.Start[axis], r.Count[axis], r.step(axis)
		if count < 0 || step < 1 {
			return fault.Invalid.Errorf("count %d and step %d on axis %d: a count cannot be negative, and a step must be positive",
				count, step, axis)
		}
		if start < 0 || start > size || count > ceilDiv(size-start, step) {
			return fault.OutOfBounds.Errorf("region %v is out of bounds for shape %v on axis %d", r, shape, axis)
		}
	}
	return nil
}

// Minus returns the region as seen from origin.
func (r Region) Minus(origin []int64) Region {
	r.Start = slices.Clone(r.Start)
	for axis := range r.Start {
		r.Start[axis] -= origin[axis]
	}
	return r
}

// Tile is the part of a region within one box.
type Tile struct {
	// Region holds the part's cells.
	Region
	// At is the part's place among the cells of the whole region: in the buffer that holds them.
	At Region
}

func (r Region) newTile() Tile {
	rank := len(r.Count)
	room := make([]int64, 3*rank)
	count := room[:rank:rank]
	return Tile{Region{room[rank : 2*rank : 2*rank], count, r.Step}, Box(room[2*rank:], count)}
}

// cut sets one axis of a tile to the region's cells in [low, low+size).
func (r Region) cut(tile Tile, axis int, low, size int64) {
	start, step := r.Start[axis], r.step(axis)
	first := ceilDiv(low-start, step)
	end := min(ceilDiv(low-start+size, step), r.Count[axis])
	tile.At.Start[axis], tile.Start[axis], tile.Count[axis] = first, start+first*step, max(end-first, 0)
}

// Intersect returns the part of the region within a box, and whether it has any cells.
func (r Region) Intersect(box Region) (Tile, bool) {
	tile := r.newTile()
	for axis := range r.Count {
		r.cut(tile, axis, box.Start[axis], box.Count[axis])
	}
	return tile, Cells(tile.Count) > 0
}

// Overlaps reports whether two boxes that have cells share one. It takes no notice of steps.
func (r Region) Overlaps(box Region) bool {
	for axis, start := range r.Start {
		if start >= box.Start[axis]+box.Count[axis] || box.Start[axis] >= start+r.Count[axis] {
			return false
		}
	}
	return true
}

// CountTiles returns how many tiles [Region.Tiles] yields.
func (r Region) CountTiles(cell []int64) int64 {
	counts := slices.Clone(r.Count)
	for axis, count := range counts {
		if start, step := r.Start[axis], r.step(axis); count > 0 && step < cell[axis] {
			counts[axis] = (start+(count-1)*step)/cell[axis] - start/cell[axis] + 1
		}
	}
	return Cells(counts)
}

// Tiles yields, in C order, the coordinates of each cell of a grid that the region meets, and the
// part in it. Both are overwritten by the next step.
func (r Region) Tiles(cell []int64) iter.Seq2[[]int64, Tile] {
	return func(yield func([]int64, Tile) bool) {
		if Cells(r.Count) == 0 {
			return
		}
		coords, tile := make([]int64, len(cell)), r.newTile()
		moveTo := func(axis int, index int64) {
			coords[axis] = (r.Start[axis] + index*r.step(axis)) / cell[axis]
			r.cut(tile, axis, coords[axis]*cell[axis], cell[axis])
		}
		for axis := range cell {
			moveTo(axis, 0)
		}
		for yield(coords, tile) {
			axis := len(cell) - 1
			for ; axis >= 0 && tile.At.Start[axis]+tile.Count[axis] == r.Count[axis]; axis-- {
				moveTo(axis, 0)
			}
			if axis < 0 {
				return
			}
			moveTo(axis, tile.At.Start[axis]+tile.Count[axis])
		}
	}
}

// Clone returns a copy that outlives the step of [Region.Tiles] that yielded t.
func (t Tile) Clone() Tile {
	clone := t.newTile()
	copy(clone.Start, t.Start)
	copy(clone.Count, t.Count)
	copy(clone.At.Start, t.At.Start)
	return clone
}

// Split yields parts of the region of at most maxCells cells each (and at least one), cut along a
// grid of the given cell shape wherever a cell is no larger than that. The parts can be kept.
func (r Region) Split(cell []int64, maxCells int64) iter.Seq[Tile] {
	return func(yield func(Tile) bool) {
		if whole := (Tile{r, Whole(r.Count)}); Cells(r.Count) <= maxCells {
			yield(whole.Clone())
			return
		}
		for _, tile := range r.Tiles(r.splitGrid(cell, maxCells)) {
			if !yield(tile.Clone()) {
				return
			}
		}
	}
}

// splitGrid shrinks a cell from the first axis, or widens it from the last, to hold about maxCells of r.
func (r Region) splitGrid(cell []int64, maxCells int64) []int64 {
	grid, held := slices.Clone(cell), make([]int64, len(cell))
	for axis := range grid {
		held[axis] = min(ceilDiv(grid[axis], r.step(axis)), r.Count[axis])
	}
	others := func(axis int) int64 {
		held[axis] = 1
		return Cells(held)
	}
	for axis := 0; axis < len(grid) && Cells(held) > maxCells; axis++ {
		held[axis] = max(maxCells/others(axis), 1)
		grid[axis] = held[axis] * r.step(axis)
	}
	for axis := len(grid) - 1; axis >= 0; axis-- {
		room := max(maxCells/others(axis), 1)
		if room >= r.Count[axis] {
			held[axis], grid[axis] = r.Count[axis], r.Start[axis]+r.Count[axis]*r.step(axis)
			continue
		}
		grid[axis] *= max(room*r.step(axis)/grid[axis], 1)
		break
	}
	return grid
}
