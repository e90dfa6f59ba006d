package zarr

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Grid divides space into boxes, such as an array's chunks. A box is named by its coordinates: its
// number on each axis. On a regular axis all boxes have one length. On any other the lengths are
// listed, and past the end of the list the last one repeats, so that every cell lies in some box.
//
// A Grid never changes, and nor may the slices that its methods return.
type Grid struct {
	largest []int64
	listed  []lengths // by axis; nil if all axes are regular
}

// Run is some boxes of one length that follow each other on an axis.
type Run struct {
	Length int64 `json:"length"`
	// Count is 0 in the only run of a regular axis.
	Count int64 `json:"count"`
}

// lengths lists the boxes of one axis. It is empty for a regular axis.
type lengths []placedRun

type placedRun struct {
	Run
	first, start int64 // the number of its first box, and where that starts
}

// add appends boxes to the list.
func (l lengths) add(run Run) lengths {
	if len(l) == 0 {
		return append(l, placedRun{Run: run})
	}
	last := &l[len(l)-1]
	if last.Length == run.Length {
		last.Count += run.Count
		return l
	}
	return append(l, placedRun{run, last.first + last.Count, l.end()})
}

// end returns where the last box of the list ends.
func (l lengths) end() int64 {
	if len(l) == 0 {
		return 0
	}
	last := l[len(l)-1]
	return last.start + last.Length*last.Count
}

// search returns the place of the last run whose key is at most n.
func (l lengths) search(n int64, key func(placedRun) int64) int {
	i, found := slices.BinarySearchFunc(l, n, func(run placedRun, n int64) int { return cmp.Compare(key(run), n) })
	if found {
		return i
	}
	return max(i-1, 0)
}

func (r placedRun) firstBox() int64  { return r.first }
func (r placedRun) firstCell() int64 { return r.start }

// RegularGrid returns the grid whose boxes all have one shape, which it keeps.
func RegularGrid(shape []int64) *Grid { return &Grid{largest: shape} }

// NewGrid returns the grid with these runs on each axis.
func NewGrid(axes [][]Run) (*Grid, error) {
	g := RegularGrid(make([]int64, len(axes)))
	for axis, runs := range axes {
		if len(runs) == 1 && runs[0].Count == 0 && runs[0].Length > 0 && runs[0].Length <= maxAxisLength {
			g.largest[axis] = runs[0].Length
			continue
		}
		var list lengths
		for _, run := range runs {
			if run.Length < 1 || run.Count < 1 || run.Count > (maxAxisLength-list.end())/run.Length {
				return nil, fault.Invalid.Errorf("axis %d has %d chunks of length %d: both must be positive, and an axis ends by 2^62",
					axis, run.Count, run.Length)
			}
			list = list.add(run)
		}
		if len(list) == 0 {
			return nil, fault.Invalid.Errorf("axis %d has no chunk lengths", axis)
		}
		g.setList(axis, list)
	}
	return g, nil
}

func (g *Grid) setList(axis int, list lengths) {
	if g.listed == nil {
		g.listed = make([]lengths, len(g.largest))
	}
	g.listed[axis], g.largest[axis] = list, 0
	for _, run := range list {
		g.largest[axis] = max(g.largest[axis], run.Length)
	}
}

func (g *Grid) list(axis int) lengths {
	if g.listed == nil {
		return nil
	}
	return g.listed[axis]
}

// withLists returns a copy of g in which change has replaced each list.
func (g *Grid) withLists(change func(axis int, list lengths) lengths) *Grid {
	changed := RegularGrid(slices.Clone(g.largest))
	for axis, list := range g.listed {
		if list != nil {
			changed.setList(axis, change(axis, list))
		}
	}
	return changed
}

// Regular reports whether all axes are regular.
func (g *Grid) Regular() bool { return g.listed == nil }

// Largest returns the shape of the largest box, or nil for a nil grid.
func (g *Grid) Largest() []int64 {
	if g == nil {
		return nil
	}
	return g.largest
}

// Runs is the inverse of [NewGrid]. Neighbouring runs differ in length.
func (g *Grid) Runs() [][]Run {
	axes := make([][]Run, len(g.largest))
	for axis, length := range g.largest {
		for _, run := range g.list(axis) {
			axes[axis] = append(axes[axis], run.Run)
		}
		if axes[axis] == nil {
			axes[axis] = []Run{{Length: length}}
		}
	}
	return axes
}

// Find returns the box that holds a position on an axis: its number, where it starts, and its length.
func (g *Grid) Find(axis int, at int64) (number, start, length int64) {
	run := placedRun{Run: Run{Length: g.largest[axis]}}
	if list := g.list(axis); list != nil {
		run = list[list.search(at, placedRun.firstCell)]
	}
	before := (at - run.start) / run.Length
	return run.first + before, run.start + before*run.Length, run.Length
}

// Splits reports whether an array that ends at a position on an axis ends inside a box.
func (g *Grid) Splits(axis int, at int64) bool {
	_, start, _ := g.Find(axis, at)
	return start != at
}

// place returns where a box starts on an axis, or math.MaxInt64 if that overflows, and its length.
func (g *Grid) place(axis int, number int64) (start, length int64) {
	run := placedRun{Run: Run{Length: g.largest[axis]}}
	if list := g.list(axis); list != nil {
		run = list[list.search(number, placedRun.firstBox)]
	}
	high, low := bits.Mul64(uint64(number-run.first), uint64(run.Length))
	if high != 0 || low > uint64(math.MaxInt64-run.start) {
		return math.MaxInt64, run.Length
	}
	return run.start + int64(low), run.Length
}

// Shape returns the shape of a box.
func (g *Grid) Shape(coords []int64) []int64 {
	if g.Regular() {
		return g.largest
	}
	shape := make([]int64, len(coords))
	for axis, number := range coords {
		_, shape[axis] = g.place(axis, number)
	}
	return shape
}

// Corner returns the first cell of a box.
func (g *Grid) Corner(coords []int64) []int64 {
	// A function this short is inlined, so a result that the caller does not keep stays on its stack.
	return g.fillCorner(make([]int64, len(coords)), coords)
}

//go:noinline
func (g *Grid) fillCorner(corner, coords []int64) []int64 {
	for axis, number := range coords {
		corner[axis], _ = g.place(axis, number)
	}
	return corner
}

// Inside returns the shape of the part of a box that lies within an array of some shape.
func (g *Grid) Inside(shape, coords []int64) []int64 {
	return g.fillInside(make([]int64, len(coords)), shape, coords)
}

func (g *Grid) fillInside(inside, shape, coords []int64) []int64 {
	for axis, number := range coords {
		start, length := g.place(axis, number)
		inside[axis] = min(max(shape[axis]-start, 0), length)
	}
	return inside
}

// Count returns how many boxes it takes to cover a shape, on each axis.
func (g *Grid) Count(shape []int64) []int64 {
	counts := make([]int64, len(shape))
	for axis, n := range shape {
		if n > 0 {
			last, _, _ := g.Find(axis, n-1)
			counts[axis] = last + 1
		}
	}
	return counts
}

// Span returns the cells that a range of boxes holds of an array of some shape.
func (g *Grid) Span(shape []int64, boxes Region) Region {
	span := Box(g.Corner(boxes.Start), make([]int64, len(shape)))
	for axis, start := range span.Start {
		end, _ := g.place(axis, boxes.Start[axis]+boxes.Count[axis])
		span.Count[axis] = max(min(end, shape[axis])-start, 0)
	}
	return span
}

// Around returns a grid that has the same boxes as g, under the same coordinates, from the first cell
// of a region to its last. It lists as little as it can about the others.
func (g *Grid) Around(r Region) *Grid {
	return g.withLists(func(axis int, list lengths) (around lengths) {
		number, start, _ := g.Find(axis, r.Start[axis])
		last, _, _ := g.Find(axis, r.Last(axis))
		if number > 1 {
			around = around.add(Run{1, number - 1})
		}
		if number > 0 {
			around = around.add(Run{start - (number - 1), 1})
		}
		for i := list.search(number, placedRun.firstBox); number <= last; i++ {
			count := last + 1 - number
			if i+1 < len(list) {
				count = min(count, list[i+1].first-number)
			}
			around, number = around.add(Run{list[i].Length, count}), number+count
		}
		return around
	})
}

// extends reports whether g is the other grid, with perhaps more boxes at the ends of its lists.
func (g *Grid) extends(other *Grid) bool {
	for axis := range g.largest {
		if !g.extendsOn(axis, other) {
			return false
		}
	}
	return true
}

func (g *Grid) extendsOn(axis int, other *Grid) bool {
	long, short := g.list(axis), other.list(axis)
	if long == nil || short == nil {
		return long == nil && short == nil && g.largest[axis] == other.largest[axis]
	}
	last := len(short) - 1
	return last < len(long) && slices.Equal(long[:last], short[:last]) &&
		long[last].Length == short[last].Length && long[last].Count >= short[last].Count
}

// agrees reports whether two grids, which may be nil, have the same boxes as far as both list them.
func (g *Grid) agrees(other *Grid) bool {
	if g == nil || other == nil {
		return g == other
	}
	for axis := range g.largest {
		if !g.extendsOn(axis, other) && !other.extendsOn(axis, g) {
			return false
		}
	}
	return true
}
