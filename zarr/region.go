package zarr

import (
	"fmt"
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

// Last returns the region's last position on an axis, or its start if it has none.
func (r Region) Last(axis int) int64 { return r.Start[axis] + max(r.Count[axis]-1, 0)*r.step(axis) }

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

// Clone returns a copy whose start and count can be changed.
func (r Region) Clone() Region { return Region{slices.Clone(r.Start), slices.Clone(r.Count), r.Step} }

// Minus returns the region as seen from origin.
func (r Region) Minus(origin []int64) Region {
	r.Start = slices.Clone(r.Start)
	for axis := range r.Start {
		r.Start[axis] -= origin[axis]
	}
	return r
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
