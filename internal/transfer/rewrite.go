package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// mostFillChunks bounds the chunks of nothing but fill that a conversion writes for an array that has few others.
const mostFillChunks = 1 << 20

// rewrite is the copy of an array that gets new chunks.
type rewrite struct {
	*run
	*array
	area *scratchArea
	// first writes the middle shards. It is nil if last reads the source.
	first, last *pass
}

func (r *run) planRewrite(ctx context.Context, a *array) (*rewrite, error) {
	w := &rewrite{run: r, array: a}
	w.last = &pass{
		run: r, from: a.from, to: a.to, stored: a.stored, dense: !a.to.ReadsAbsentAs(a.from),
		input: sourceChunks{w}, output: newChunks{w}, salt: int(crc32.ChecksumIEEE([]byte(a.prefix)) >> 1),
	}
	if zarr.Cells(a.from.Shape) == 0 {
		return w, nil
	}
	if chunks := zarr.Cells(a.to.Chunks.Count(a.to.Shape)); w.last.dense && chunks > mostFillChunks && len(a.stored) < int(w.sourceChunks()/100) {
		return nil, fault.Unsupported.Errorf("array %q has few of its chunks, and would need all %d in format 2, where xarray takes the fill value for "+
			"missing cells: give it a _FillValue attribute that equals its fill value, or keep format 3", "/"+strings.TrimSuffix(a.prefix, "/"), chunks)
	}
	var err error
	if w.last.cellBytes, err = w.cellBytes(ctx); err != nil {
		return nil, err
	}
	if err := w.divide(); err != nil {
		return nil, err
	}
	name := sha256.New()
	_, _ = fmt.Fprint(name, a.prefix, spell(a.fingerprint), w.last.division, w.last.from.Chunks.Largest(), w.last.from.Units.Largest())
	w.area = r.destination.area(spell(name))
	return w, nil
}

func (w *rewrite) sourceChunks() int64 { return zarr.Cells(w.from.Chunks.Count(w.from.Shape)) }

// cellBytes returns how much memory a cell takes. For cells of variable length it goes by the largest chunk.
func (w *rewrite) cellBytes(ctx context.Context) (int64, error) {
	// Such a cell is a slice of its decoded unit, which it keeps in memory with the cells that are not needed.
	const header, waste, samples = 32, 3, 8
	coords, found := w.from.ParseChunkKey(strings.TrimPrefix(w.largest.Key, w.prefix))
	if size := w.from.Type.Size; size > 0 || !found || len(w.stored) == 0 {
		return int64(cmp.Or(size, header)), nil
	}
	contents, err := w.source.open(ctx, w.largest.Key)
	if err != nil {
		return 0, err
	}
	defer contents.Close()
	form := w.from.Form(coords)
	chunk, cells, units := form.Open(contents, contents.Size()), zarr.NewBlock(form.Unit, 0), zarr.Cells(form.UnitCount)
	longest := contents.Size() / zarr.Cells(form.Shape)
	for unit := int64(0); unit < units; unit += max(units/samples, 1) {
		if err := chunk.ReadUnit(unit, cells); err != nil {
			return 0, fmt.Errorf("chunk %s: %w", w.largest.Key, err)
		}
		var total int
		for _, item := range cells.Items {
			total += len(item)
		}
		longest = max(longest, int64(total/len(cells.Items)))
	}
	return header + waste*longest, nil
}

// divide chooses between one pass and two, and gives each its tasks.
func (w *rewrite) divide() error {
	last, shape := w.last, w.from.Shape
	budget, usual := last.windowBudget(), usualTask/last.cellBytes
	last.division = divide(w.from, w.to, budget, usual)
	// Half the budget lets one task read while another encodes.
	halved := divide(w.from, w.to, budget/2, usual)
	shard, inner := middleShapes(w.from, halved.window, budget/2, last.cellBytes)
	if unit := w.from.Units.Largest(); reads(shape, last.window, unit) > reads(shape, shard, unit)+middleCost && len(w.stored) > 0 {
		middle, err := w.from.InQuickShards(shard, inner)
		if err != nil {
			return err
		}
		w.first = &pass{
			run: w.run, from: w.from, to: middle, stored: w.stored, input: last.input, output: middleShards{w}, salt: last.salt,
			cellBytes: last.cellBytes, division: division{block: slices.Repeat([]int64{1}, len(shape)), window: shard},
		}
		w.first.findTasks()
		last.from, last.stored, last.input, last.division = middle, w.first.tasks, middleShards{w}, halved
	}
	last.findTasks()
	return nil
}

// countWork finds the tasks that are left, and adds them to the run's progress.
func (w *rewrite) countWork() {
	if w.last.findPending(); w.first == nil {
		return
	}
	// The middle shards are gone once the last pass is done.
	if slices.ContainsFunc(w.last.tasks, func(task int64) bool { return !w.last.isDone(task) }) {
		w.first.findPending()
	}
}

// withMemory runs a step once the memory that the array's passes need is free.
func (w *rewrite) withMemory(ctx context.Context, step func(*rewrite, context.Context) error) error {
	bytes := min(max(w.first.memoryNeeded(), w.last.memoryNeeded()), w.Memory)
	if err := w.memory.Acquire(ctx, bytes); err != nil {
		return err
	}
	defer w.memory.Release(bytes)
	return step(w, ctx)
}

func (w *rewrite) runWhole(ctx context.Context) error {
	if err := w.runFirstPass(ctx); err != nil {
		return err
	}
	if err := w.last.runPending(ctx); err != nil || w.first == nil {
		return err
	}
	return w.area.deleteShards(ctx)
}

func (w *rewrite) runFirstPass(ctx context.Context) error {
	if w.first == nil {
		return nil
	}
	return w.first.runPending(ctx)
}

func (w *rewrite) runLastPassIfReady(ctx context.Context) error {
	if w.first != nil && slices.ContainsFunc(w.first.tasks, func(task int64) bool { return !w.first.isDone(task) }) {
		return nil
	}
	return w.last.runPending(ctx)
}

// sourceChunks is the input of a pass that reads the source.
type sourceChunks struct{ *rewrite }

func (s sourceChunks) name(chunk int64) string { return chunkKey(s.prefix, s.from, chunk) }

func (s sourceChunks) isSlow() bool { return s.source.traits().SlowRequests }

func (s sourceChunks) open(ctx context.Context, chunk int64) (file, error) {
	return s.source.open(ctx, s.name(chunk))
}

func chunkKey(prefix string, a *zarr.Array, chunk int64) string {
	return string(a.AppendChunkKey([]byte(prefix), zarr.Unravel(chunk, a.Chunks.Count(a.Shape))))
}

// middleShards is the output of the first pass, and the input of the last.
type middleShards struct{ *rewrite }

func (m middleShards) name(chunk int64) string {
	return m.destination.store.Journal().Name(m.area.shardKey(chunk))
}

func (m middleShards) isSlow() bool { return false } // a task needs too little of a shard to fetch all of it

func (m middleShards) open(ctx context.Context, chunk int64) (file, error) {
	return m.area.openShard(ctx, chunk)
}

func (m middleShards) has(chunk int64) bool { return m.area.shardKey(chunk) != "" }

func (m middleShards) put(ctx context.Context, chunk int64, contents *zarr.Encoded) (bool, error) {
	return true, m.area.putShard(ctx, chunk, contents)
}

func (middleShards) leftOut(int64) int64                            { return 0 }
func (middleShards) putLeftOut(context.Context, int64, int64) error { return nil }

// newChunks is the output of the last pass.
type newChunks struct{ *rewrite }

func (n newChunks) has(chunk int64) bool { return n.present.has(chunk) }

func (n newChunks) put(ctx context.Context, chunk int64, contents *zarr.Encoded) (bool, error) {
	if contents.Empty() {
		return false, nil
	}
	return true, n.destination.write(ctx, chunkKey(n.prefix, n.to, chunk), contents, contents.Size())
}

func (n newChunks) leftOut(task int64) int64 { return n.area.leftOutOf(task) }

func (n newChunks) putLeftOut(ctx context.Context, task, count int64) error {
	return n.area.putLeftOut(ctx, task, count)
}
