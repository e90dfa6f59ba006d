package heatmap

import (
	"cmp"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// MaxSide is the most pixels that a map has on a side.
const MaxSide = 1024

// NoAxis stands for a side of a map along which no axis runs, since the array has fewer than two.
const NoAxis = -1

// State is what the cells behind a pixel amount to.
type State = uint8

// The states.
const (
	Unwritten State = iota // no cell was written
	Partial                // some cells were written, and some not
	Waiting                // all were written, and some wait for a compaction
	Compacted              // all are in the newest version
)

// Side is the rows or the columns of a map.
type Side struct {
	Axis int `json:"axis"`
	// Step is the cells of the axis in each pixel. The last pixel may have fewer.
	Step   int64 `json:"step"`
	Pixels int   `json:"pixels"`
}

// Map is a survey seen along two axes, through all the others.
type Map struct {
	Rows    Side `json:"rows"`
	Columns Side `json:"columns"`
	// States has the pixels, row by row.
	States []State `json:"-"`
}

// CheckAxes returns the axes for the rows and the columns of a picture: the two that were chosen or,
// if none were, the last two.
func CheckAxes(chosen []int, rank int) (rows, columns int, _ error) {
	if len(chosen) == 0 {
		return max(rank-2, NoAxis), max(rank-1, NoAxis), nil
	}
	if len(chosen) != 2 || chosen[0] == chosen[1] || slices.Min(chosen) < 0 || slices.Max(chosen) >= rank {
		return 0, 0, fault.Invalid.Errorf("the axes %v are not two different ones of the array's %d, counted from 0", chosen, rank)
	}
	return chosen[0], chosen[1], nil
}

// Draw returns a map of at most a given size. If no axes are chosen, it takes the two with most chunks.
func (s *Survey) Draw(axes []int, height, width int) (*Map, error) {
	if len(axes) == 0 {
		axes = BusiestAxes(s.Shape, s.Units)
	}
	rows, columns, err := CheckAxes(axes, len(s.Shape))
	if err != nil {
		return nil, err
	}
	if min(height, width) < 1 || max(height, width) > MaxSide {
		return nil, fault.Invalid.Errorf("a map has 1 to %d pixels on a side, not %d by %d", MaxSide, height, width)
	}
	m := &Map{Rows: s.side(rows, height), Columns: s.side(columns, width)}
	all, missing, notWaiting := m.sum([]zarr.Region{zarr.Whole(s.Shape)}), m.sum(s.Missing), m.sum(s.NotWaiting)
	m.States = make([]State, len(all))
	for i, cells := range all {
		switch {
		case missing[i] == cells:
			m.States[i] = Unwritten
		case missing[i] > 0:
			m.States[i] = Partial
		case notWaiting[i] < cells:
			m.States[i] = Waiting
		default:
			m.States[i] = Compacted
		}
	}
	return m, nil
}

// BusiestAxes returns the two axes with most chunks, or none if the array has fewer than two.
func BusiestAxes(shape []int64, units *zarr.Grid) []int {
	if len(shape) < 2 {
		return nil
	}
	grid, axes := units.Count(shape), make([]int, len(shape))
	for axis := range axes {
		axes[axis] = axis
	}
	slices.SortStableFunc(axes, func(a, b int) int {
		return cmp.Or(cmp.Compare(grid[a], grid[b]), cmp.Compare(min(shape[a], 2), min(shape[b], 2)))
	})
	return slices.Sorted(slices.Values(axes[len(axes)-2:]))
}

// side lets pixels end where chunks do, if it can, so that the edge of a written chunk does not look like a hole.
func (s *Survey) side(axis, pixels int) Side {
	if axis == NoAxis || s.Shape[axis] == 0 {
		return Side{Axis: axis, Step: 1, Pixels: 1}
	}
	length, unit := s.Shape[axis], s.Units.Largest()[axis]
	step := divideUp(length, int64(pixels))
	if step >= unit {
		step = divideUp(step, unit) * unit
	} else if unit < length {
		for parts := unit / step; 2*parts >= unit/step && parts > 0; parts-- {
			if unit%parts == 0 {
				step = unit / parts
				break
			}
		}
	}
	return Side{Axis: axis, Step: step, Pixels: int(divideUp(length, step))}
}

func divideUp(a, b int64) int64 { return (a-1)/b + 1 }

// edge is a change, at some pixel of a side, in how many cells of a box each pixel holds.
type edge struct {
	pixel int
	cells int64
}

func (side Side) edges(box zarr.Region) [4]edge {
	start, end := int64(0), int64(1)
	if side.Axis != NoAxis {
		start, end = box.Start[side.Axis], box.Start[side.Axis]+box.Count[side.Axis]
	}
	first, before := int(start/side.Step), start%side.Step
	last, within := int(end/side.Step), end%side.Step
	return [4]edge{{first, side.Step - before}, {first + 1, before}, {last, within - side.Step}, {last + 1, -within}}
}

// sum returns how many cells of some boxes are behind each pixel. It notes only their edges, and then
// adds those up along both sides. Overflows on the way cancel out.
func (m *Map) sum(boxes []zarr.Region) []int64 {
	height, width := m.Rows.Pixels, m.Columns.Pixels
	cells := make([]int64, height*width)
	for _, box := range boxes {
		depth := int64(1)
		for axis, count := range box.Count {
			if axis != m.Rows.Axis && axis != m.Columns.Axis {
				depth *= count
			}
		}
		columns := m.Columns.edges(box)
		for _, row := range m.Rows.edges(box) {
			for _, column := range columns {
				if row.pixel < height && column.pixel < width {
					cells[row.pixel*width+column.pixel] += row.cells * column.cells * depth
				}
			}
		}
	}
	for row := range slices.Chunk(cells, width) {
		for x := 1; x < width; x++ {
			row[x] += row[x-1]
		}
	}
	for i := width; i < len(cells); i++ {
		cells[i] += cells[i-width]
	}
	return cells
}
