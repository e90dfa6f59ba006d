package zarr

import (
	"iter"
	"slices"
)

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

// Clone returns a copy that outlives the step of [Region.Tiles] that yielded t.
func (t Tile) Clone() Tile {
	clone := t.newTile()
	copy(clone.Start, t.Start)
	copy(clone.Count, t.Count)
	copy(clone.At.Start, t.At.Start)
	return clone
}

// confine sets one axis of a tile to the region's cells in [low, low+size).
func (r Region) confine(tile Tile, axis int, low, size int64) {
	start, step := r.Start[axis], r.step(axis)
	first := ceilDiv(low-start, step)
	end := min(ceilDiv(low-start+size, step), r.Count[axis])
	tile.At.Start[axis], tile.Start[axis], tile.Count[axis] = first, start+first*step, max(end-first, 0)
}

// Intersect returns the part of the region within a box, and whether it has any cells.
func (r Region) Intersect(box Region) (Tile, bool) {
	tile := r.newTile()
	for axis := range r.Count {
		r.confine(tile, axis, box.Start[axis], box.Count[axis])
	}
	return tile, Cells(tile.Count) > 0
}

// CountTiles returns how many tiles [Region.Tiles] yields.
func (r Region) CountTiles(grid *Grid) int64 {
	if Cells(r.Count) == 0 {
		return 0
	}
	tiles := int64(1)
	for axis := range r.Count {
		tiles = Cells([]int64{tiles, r.countBoxes(grid, axis)})
	}
	return tiles
}

// countBoxes returns how many boxes the region meets on an axis.
func (r Region) countBoxes(grid *Grid, axis int) (boxes int64) {
	list, step := grid.list(axis), r.step(axis)
	for at, last := r.Start[axis], r.Last(axis); ; {
		cells := (last-at)/step + 1 // those in the run that holds at
		if next := list.search(at, placedRun.firstCell) + 1; next < len(list) {
			cells = min(cells, ceilDiv(list[next].start-at, step))
		}
		end := at + (cells-1)*step
		if _, start, length := grid.Find(axis, at); step < length {
			cells = (end-start)/length + 1
		}
		if boxes += cells; end == last {
			return boxes
		}
		at = end + step
	}
}

// Tiles yields, in C order, the coordinates of each box of a grid that the region meets, and the
// part in it. Both are overwritten by the next step.
func (r Region) Tiles(grid *Grid) iter.Seq2[[]int64, Tile] {
	return func(yield func([]int64, Tile) bool) {
		if Cells(r.Count) == 0 {
			return
		}
		coords, tile := make([]int64, len(r.Count)), r.newTile()
		moveTo := func(axis int, index int64) {
			number, start, length := grid.Find(axis, r.Start[axis]+index*r.step(axis))
			coords[axis] = number
			r.confine(tile, axis, start, length)
		}
		for axis := range coords {
			moveTo(axis, 0)
		}
		for yield(coords, tile) {
			axis := len(coords) - 1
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

// Split yields parts of the region of at most maxCells cells each (and at least one). No part ends
// inside a box of the grid unless the largest box has more cells than that. The parts can be kept.
func (r Region) Split(grid *Grid, maxCells int64) iter.Seq[Tile] {
	return func(yield func(Tile) bool) {
		if whole := (Tile{r, Whole(r.Count)}); Cells(r.Count) <= maxCells {
			yield(whole.Clone())
			return
		}
		parts := RegularGrid(r.partShape(grid.largest, maxCells))
		for axis, list := range grid.listed {
			if list != nil {
				parts.setList(axis, r.partLengths(grid, axis, parts.largest[axis]))
			}
		}
		for _, tile := range r.Tiles(parts) {
			if !yield(tile.Clone()) {
				return
			}
		}
	}
}

// partShape shrinks a box from the first axis, or widens it from the last, to hold about maxCells of r.
func (r Region) partShape(box []int64, maxCells int64) []int64 {
	part, held := slices.Clone(box), make([]int64, len(box))
	for axis := range part {
		held[axis] = min(ceilDiv(part[axis], r.step(axis)), r.Count[axis])
	}
	others := func(axis int) int64 {
		held[axis] = 1
		return Cells(held)
	}
	for axis := 0; axis < len(part) && Cells(held) > maxCells; axis++ {
		held[axis] = max(maxCells/others(axis), 1)
		part[axis] = held[axis] * r.step(axis)
	}
	for axis := len(part) - 1; axis >= 0; axis-- {
		room := max(maxCells/others(axis), 1)
		if room >= r.Count[axis] {
			held[axis], part[axis] = r.Count[axis], r.Start[axis]+r.Count[axis]*r.step(axis)
			continue
		}
		part[axis] *= max(room*r.step(axis)/part[axis], 1)
		break
	}
	return part
}

// partLengths divides an axis into parts that span at most so much of the region, and that end where
// a box of the grid does if they can.
func (r Region) partLengths(grid *Grid, axis int, most int64) (parts lengths) {
	for index := int64(0); index < r.Count[axis]; index = ceilDiv(parts.end()-r.Start[axis], r.step(axis)) {
		at := r.Start[axis] + index*r.step(axis)
		end := at + min(most, r.Last(axis)+1-at)
		if _, start, _ := grid.Find(axis, end); start > at && end <= r.Last(axis) {
			end = start
		}
		parts = parts.add(Run{end - parts.end(), 1})
	}
	return parts
}
