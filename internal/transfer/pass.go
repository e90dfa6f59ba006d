package transfer

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/hugepages"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// input has the chunks that a pass reads. A chunk goes by its place in the C order of its array.
type input interface {
	// open may return nil, for a chunk whose cells are all the fill value.
	open(ctx context.Context, chunk int64) (file, error)
	name(chunk int64) string
	// isSlow reports whether one request for a whole shard beats one for each inner chunk.
	isSlow() bool
}

// output takes the chunks that a pass writes.
type output interface {
	// has reports whether an earlier run has stored a chunk.
	has(chunk int64) bool
	put(ctx context.Context, chunk int64, contents *zarr.Encoded) (stored bool, _ error)
	// leftOut returns how many chunks of a task an earlier run found to need no key.
	leftOut(task int64) int64
	putLeftOut(ctx context.Context, task, count int64) error
}

// pass copies all cells of one array to another of the same shape.
type pass struct {
	*run
	division
	from, to *zarr.Array
	input    input
	output   output
	// stored are the chunks that input has.
	stored chunkSet
	// dense says that chunks are written even where input has none.
	dense     bool
	cellBytes int64
	salt      int

	// tasks are places in the C order of the blocks, and pending are those that this run is to do.
	tasks, pending []int64
}

// places yields those of a range of boxes, among so many on each axis.
func places(boxes zarr.Region, counts []int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		zarr.Runs(counts, boxes, func(first, count int) {
			for place := first; place < first+count && yield != nil; place++ {
				if !yield(int64(place)) {
					yield = nil
				}
			}
		})
	}
}

func (p *pass) chunkCounts() []int64 { return p.to.Chunks.Count(p.to.Shape) }

// findTasks lists the blocks that have any cells to copy.
func (p *pass) findTasks() {
	blocks, fromCounts := zarr.RegularGrid(p.block), p.from.Chunks.Count(p.from.Shape)
	counts := blocks.Count(p.chunkCounts())
	if p.dense || int64(len(p.stored)) == zarr.Cells(fromCounts) {
		p.tasks = slices.Collect(places(zarr.Whole(counts), counts))
		return
	}
	found := map[int64]bool{}
	for _, chunk := range p.stored {
		coords := zarr.Unravel(chunk, fromCounts)
		cells := zarr.Box(p.from.Chunks.Corner(coords), p.from.Inside(coords))
		for task := range places(meeting(blocks, meeting(p.to.Chunks, cells)), counts) {
			found[task] = true
		}
	}
	p.tasks = slices.Sorted(maps.Keys(found))
}

// chunksOf returns the range of a task's chunks.
func (p *pass) chunksOf(task int64) zarr.Region {
	blocks, counts := zarr.RegularGrid(p.block), p.chunkCounts()
	coords := zarr.Unravel(task, blocks.Count(counts))
	return zarr.Box(blocks.Corner(coords), blocks.Inside(counts, coords))
}

// lacking returns how many chunks of a task no earlier run has stored.
func (p *pass) lacking(task int64) (count int64) {
	for chunk := range places(p.chunksOf(task), p.chunkCounts()) {
		if !p.output.has(chunk) {
			count++
		}
	}
	return count
}

func (p *pass) isDone(task int64) bool { return p.lacking(task) <= p.output.leftOut(task) }

func (p *pass) bytesOf(shape []int64) int64 {
	return zarr.Cells(append([]int64{p.cellBytes}, shape...))
}

func (p *pass) taskBytes(task int64) int64 {
	return p.bytesOf(p.to.Chunks.Span(p.to.Shape, p.chunksOf(task)).Count)
}

// findPending also adds this run's tasks to its progress.
func (p *pass) findPending() {
	for number, task := range p.tasks {
		if !p.isMine(number, p.salt) {
			continue
		}
		if p.total += p.taskBytes(task); p.isDone(task) {
			p.done += p.taskBytes(task)
		} else {
			p.pending = append(p.pending, task)
		}
	}
}

// workerBytes is what a goroutine holds to read a unit or to write a chunk: the cells, their encoded form, and one between two codecs.
func (p *pass) workerBytes() int64 {
	const buffers, heldOfAShard = 3, 48 << 20
	bytes := buffers * max(p.bytesOf(p.from.Units.Largest()), p.bytesOf(p.to.Units.Largest()))
	if p.to.Sharded() {
		bytes += min(p.bytesOf(p.to.Chunks.Largest()), heldOfAShard)
	}
	if p.from.Sharded() && p.input.isSlow() {
		bytes += min(p.bytesOf(p.from.Chunks.Largest()), largestFetch)
	}
	return bytes
}

// workersBudget is the memory that is set aside for workers.
func (p *pass) workersBudget() int64 {
	const usualCores = 8
	return max(p.Memory/4, min(p.Memory/2/usualCores, p.workerBytes())*usualCores)
}

// windowBudget is how many cells the windows may hold.
func (p *pass) windowBudget() int64 { return (p.Memory - p.workersBudget()) / p.cellBytes }

func (p *pass) windowCells() int64 { return zarr.Cells(clip(p.window, p.to.Shape)) }

// lanes returns how many tasks run at once, and how many workers each has.
func (p *pass) lanes() (lanes, workers int) {
	if lanes = 1; len(p.pending) > 1 && p.windowCells() <= p.windowBudget()/2 && p.workerBytes() <= p.workersBudget()/2 {
		lanes = 2
	}
	requests := max(p.destination.store.Traits().Parallel, p.source.traits().Parallel, parallel.Cores())
	return lanes, int(max(min(p.workersBudget()/p.workerBytes(), int64(requests))/int64(lanes), 1))
}

func (p *pass) memoryNeeded() int64 {
	if p == nil || len(p.pending) == 0 {
		return 0
	}
	lanes, workers := p.lanes()
	units := max(zarr.Cells(p.from.Units.Count(p.from.Shape)), zarr.Cells(p.to.Units.Count(p.to.Shape)))
	return int64(lanes) * (p.windowCells()*p.cellBytes + min(int64(workers), units)*p.workerBytes())
}

func (p *pass) runPending(ctx context.Context) error {
	if len(p.pending) == 0 {
		return nil
	}
	lanes, workers := p.lanes()
	free := make(chan *zarr.Block, lanes)
	for range lanes {
		room := &zarr.Block{ItemSize: p.to.Type.Size}
		if room.ItemSize == 0 {
			room.Items = make([][]byte, p.windowCells())
		} else {
			data, unmap, err := hugepages.Map(int(p.windowCells()) * room.ItemSize)
			if err != nil {
				return err
			}
			defer unmap()
			room.Data = data
		}
		free <- room
	}
	return parallel.Times(ctx, lanes, len(p.pending), func(ctx context.Context, i int) error {
		t := &task{pass: p, number: p.pending[i], room: <-free, workers: workers}
		defer func() { free <- t.room }()
		return t.copy(ctx)
	})
}
