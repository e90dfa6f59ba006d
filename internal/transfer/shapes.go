package transfer

import (
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/zarr"
)

// The shapes of a copy depend on its arrays and its memory alone, so that all its parts agree on them, whatever their hosts.

const (
	// usualTask is how many bytes of cells make a task's fixed costs small.
	usualTask = 32 << 20
	// A middle shard's inner chunk is read with one request, and should lie between these sizes.
	smallestPiece, largestPiece = 1 << 20, 8 << 20
	// middleCost is what storing and loading the middle shards costs, as a number of reads of the source.
	middleCost = 1.5
	// leastGain is the factor of reads that a larger window must save.
	leastGain = 1.05
)

// division says how a pass divides the array that it writes.
type division struct {
	// block is how many chunks a task has on each axis.
	block []int64
	// window is the shape of the cells that are in memory at once: a task's, unless one shard is too large for that.
	window []int64
	// partial says that the window is smaller than a shard.
	partial bool
}

// divide returns the division that reads an array least often, with windows of at most budget cells. Where that
// takes little memory, a task gets about usual cells.
func divide(from, to *zarr.Array, budget, usual int64) division {
	chunk := to.Chunks.Largest()
	b := box{shape: to.Shape, step: chunk, limit: roundUp(to.Shape, chunk), budget: budget}
	d := division{partial: b.cells(chunk) > budget && to.Sharded()}
	if d.partial {
		b.step, b.limit = to.Units.Largest(), chunk
	}
	d.window = b.enlarge(b.fit(from.Units.Largest()), min(usual, budget/2))
	d.block = zarr.RegularGrid(chunk).Count(d.window)
	return d
}

// middleShapes returns the shapes of the middle shards and of their inner chunks, for a last pass with some window.
// A shard is made of whole units of the source where it can be, and an inner chunk lies in as few windows as it can.
func middleShapes(from *zarr.Array, window []int64, budget, cellBytes int64) (shard, inner []int64) {
	unit := from.Units.Largest()
	b := box{shape: from.Shape, step: unit, limit: roundUp(from.Shape, unit)}
	windows := zarr.Cells(zarr.RegularGrid(window).Count(from.Shape))
	b.budget = min(budget, max(usualTask/2, zarr.Cells([]int64{windows, smallestPiece}))/cellBytes)
	shard = b.enlarge(b.fit(window), b.budget)
	inner = make([]int64, len(shard))
	for axis := range shard {
		shard[axis] = min(shard[axis], from.Shape[axis])
		inner[axis] = min(shard[axis], window[axis])
	}
	shard = roundUp(shard, inner)
	for axis := range inner {
		for inner[axis]%2 == 0 && zarr.Cells(inner) > largestPiece/cellBytes {
			inner[axis] /= 2
		}
	}
	return shard, inner
}

// box chooses a shape for boxes that tile an array. Its lengths are multiples of step up to limit, and it holds
// at most budget cells, unless one step has more.
type box struct {
	shape, step, limit []int64
	budget             int64
}

// cells returns how many cells of the array a box of some lengths holds at most.
func (b box) cells(lengths []int64) int64 { return zarr.Cells(clip(lengths, b.shape)) }

// longest returns the greatest length that the budget and the limit allow on an axis.
func (b box) longest(lengths []int64, axis int) int64 {
	room := b.budget / b.cells(with(lengths, axis, 1))
	if room >= b.shape[axis] {
		return b.limit[axis]
	}
	return min(room/b.step[axis]*b.step[axis], b.limit[axis])
}

// fit grows the box, each time where that saves the most reads of units of some shape for its memory.
func (b box) fit(unit []int64) []int64 {
	lengths := slices.Clone(b.step)
	for {
		var best []int64
		var bestYield float64
		for axis, length := range slices.Backward(lengths) {
			longest := b.longest(lengths, axis)
			for _, longer := range []int64{min(doubled(length), longest), commonMultiple(length, unit[axis])} {
				if longer <= length || longer > longest {
					continue
				}
				gain := readsOn(b.shape[axis], length, unit[axis]) / readsOn(b.shape[axis], longer, unit[axis])
				if yield := math.Log(gain) / math.Log(float64(longer)/float64(length)); gain >= leastGain && yield > bestYield {
					best, bestYield = with(lengths, axis, longer), yield
				}
			}
		}
		if best == nil {
			return lengths
		}
		lengths = best
	}
}

// enlarge multiplies the lengths, from the last, until the box holds about so many cells. That adds no reads.
func (b box) enlarge(lengths []int64, cells int64) []int64 {
	b.budget, b.step = cells, slices.Clone(lengths)
	for axis := range slices.Backward(lengths) {
		lengths[axis] = max(lengths[axis], b.longest(lengths, axis))
	}
	return lengths
}

// reads returns how often, on average, a unit is read if an array is read in windows.
func reads(shape, window, unit []int64) float64 {
	product := 1.0
	for axis, size := range shape {
		product *= readsOn(size, window[axis], unit[axis])
	}
	return product
}

// readsOn is reads for one axis. Each end of a window that is not the end of a unit splits one.
func readsOn(size, window, unit int64) float64 {
	count := func(length int64) float64 { return float64((size-1)/length + 1) }
	return (count(unit) + count(window) - count(commonMultiple(window, unit))) / count(unit)
}

// commonMultiple returns the least one, or math.MaxInt64 if that overflows.
func commonMultiple(a, b int64) int64 {
	divisor := a
	for rest := b; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	return zarr.Cells([]int64{a / divisor, b})
}

func doubled(length int64) int64 { return zarr.Cells([]int64{length, 2}) }

func with(lengths []int64, axis int, length int64) []int64 {
	lengths = slices.Clone(lengths)
	lengths[axis] = length
	return lengths
}

func clip(lengths, limit []int64) []int64 {
	lengths = slices.Clone(lengths)
	for axis := range lengths {
		lengths[axis] = min(lengths[axis], limit[axis])
	}
	return lengths
}

// roundUp returns the least multiples of step that are no less than lengths.
func roundUp(lengths, step []int64) []int64 {
	rounded := zarr.RegularGrid(step).Count(lengths)
	for axis := range rounded {
		rounded[axis] *= step[axis]
	}
	return rounded
}

// meeting returns the range of the boxes of a grid that a region meets.
func meeting(grid *zarr.Grid, region zarr.Region) zarr.Region {
	boxes := zarr.Box(make([]int64, len(region.Start)), make([]int64, len(region.Start)))
	for axis, start := range region.Start {
		first, _, _ := grid.Find(axis, start)
		last, _, _ := grid.Find(axis, start+region.Count[axis]-1)
		boxes.Start[axis], boxes.Count[axis] = first, last+1-first
	}
	return boxes
}
