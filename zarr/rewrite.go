package zarr

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	pool "github.com/libp2p/go-buffer-pool"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// newUnit is a unit that was edited.
type newUnit struct {
	// place orders units as they are stored: the slots at each depth, as the digits of one number.
	place  int64
	stored span // zero if it is left out
}

// Rewrite encodes a chunk in which some units are new, and the rest are copied from old without being
// decoded. old may be nil, and is not touched if all units are new.
//
// For each of units, which is sorted, edit must set all cells of dst, whose contents are undefined, and
// must not keep it. Calls run concurrently, and each holds one of cores until its unit is encoded.
func (f *Form) Rewrite(
	ctx context.Context, old *Chunk, units []int64, edit func(unit int64, dst *Block) error, cores *semaphore.Weighted,
) (*Encoded, error) {
	return f.rewrite(ctx, old, units, cores, func(unit int64, room *holding) (span, error) {
		return f.keepUnit(unit, room, len(units) == 1, edit)
	})
}

// keepUnit encodes a unit into room. It returns the zero span if the unit is to be left out.
func (f *Form) keepUnit(unit int64, room *holding, only bool, edit func(int64, *Block) error) (span, error) {
	data, err := f.encodeUnit(unit, edit)
	if data == nil {
		return span{}, err
	}
	return room.keep(data, only)
}

func (f *Form) rewrite(
	ctx context.Context, old *Chunk, units []int64, cores *semaphore.Weighted, encode func(unit int64, room *holding) (span, error),
) (*Encoded, error) {
	if err := f.array.Unmergeable(); err != nil {
		return nil, err
	}
	e, edited := &Encoded{}, make([]newUnit, len(units))
	err := onCores(ctx, cores, len(units), func(i int) (err error) {
		edited[i].place = f.placeOf(units[i])
		edited[i].stored, err = encode(units[i], &e.scratch)
		return err
	})
	if err == nil {
		slices.SortFunc(edited, func(x, y newUnit) int { return cmp.Compare(x.place, y.place) })
		e.spans, err = f.assemble(0, old, edited, &e.scratch)
	}
	if err != nil {
		e.Release()
		return nil, err
	}
	return e, nil
}

// onCores runs count tasks, each while it holds a core, until one fails.
func onCores(ctx context.Context, cores *semaphore.Weighted, count int, task func(i int) error) error {
	if count == 1 {
		if err := cores.Acquire(ctx, 1); err != nil {
			return err
		}
		defer cores.Release(1)
		return task(0)
	}
	// A worker keeps its core until the tasks run out: handing it over takes about as long as a small one.
	group, running := errgroup.WithContext(ctx)
	hiring, allTaken := context.WithCancel(running)
	defer allTaken()
	var next atomic.Int64
	for workers := 0; workers < count && cores.Acquire(hiring, 1) == nil; workers++ {
		group.Go(func() error {
			defer cores.Release(1)
			defer allTaken()
			for i := next.Add(1) - 1; i < int64(count) && running.Err() == nil; i = next.Add(1) - 1 {
				if err := task(int(i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// encodeUnit returns pooled bytes, or nil if the unit is to be left out.
func (f *Form) encodeUnit(unit int64, edit func(int64, *Block) error) ([]byte, error) {
	b := f.unit.newBlock()
	if err := edit(unit, b); err != nil {
		b.Release()
		return nil, err
	}
	if f.array.LeavesOut(b) {
		b.Release()
		return nil, nil
	}
	return f.unit.encode(b)
}

func (f *Form) placeOf(unit int64) (place int64) {
	origin := f.unitOrigin(unit)
	for i := range f.shards {
		level := &f.shards[i]
		place = place*Cells(level.grid) + level.slot(origin)
	}
	return place
}

// assemble lays out the chunk at a depth from its old self and its edited units. It returns nothing
// for a chunk that is left out.
func (f *Form) assemble(depth int, old *Chunk, edited []newUnit, room *holding) (spans, error) {
	if depth < len(f.shards) {
		return f.assembleShard(depth, old, edited, room)
	}
	if len(edited) > 0 {
		return spans{}.add(edited[0].stored), nil
	}
	if old != nil {
		return spans{}.add(old.stored), nil
	}
	return nil, nil
}

func (f *Form) assembleShard(depth int, old *Chunk, edited []newUnit, room *holding) (spans, error) {
	level := &f.shards[depth]
	slots, unitsPerSlot := Cells(level.grid), Cells(f.Units.Count(level.inner))
	if int64(len(edited)) == slots*unitsPerSlot {
		old = nil
	}
	before, err := old.open()
	if err != nil {
		return nil, err
	}
	var body spans
	var offset int64
	if level.indexFirst {
		offset = level.indexSize
	}
	index := level.index.newBlock()
	for slot := range slots {
		count := 0
		for count < len(edited) && edited[count].place/unitsPerSlot%slots == slot {
			count++
		}
		var content spans
		if count == 0 {
			var untouched span
			untouched, err = before.locate(slot)
			content = spans{untouched}
		} else {
			var inner *Chunk
			if int64(count) < unitsPerSlot {
				inner, err = old.inner(slot)
			}
			if err == nil {
				content, err = f.assemble(depth+1, inner, edited[:count], room)
			}
		}
		if err != nil {
			return nil, err
		}
		shardIndex(index.Data).setEntry(slot, absentSlot, absentSlot)
		if size := content.size(); size > 0 {
			shardIndex(index.Data).setEntry(slot, uint64(offset), uint64(size))
			body, offset = body.add(content...), offset+size
		}
		edited = edited[count:]
	}
	return level.seal(body, index, room)
}

// seal joins the inner chunks of a shard with their index, which it takes over.
func (l *shardLevel) seal(body spans, index *Block, room *holding) (spans, error) {
	if len(body) == 0 {
		index.Release()
		return nil, nil
	}
	data, err := l.index.encode(index)
	if err != nil {
		return nil, err
	}
	stored, err := room.keep(data, false)
	if err != nil {
		return nil, err
	}
	if l.indexFirst {
		body = slices.Insert(body, 0, stored)
	} else {
		body = append(body, stored)
	}
	if len(l.chain) == 0 {
		return body, nil
	}
	whole := bytes.NewBuffer(pool.Get(int(body.size()))[:0])
	if _, err := body.writeTo(whole); err != nil {
		return nil, err
	}
	if data, err = l.chain.encode(whole.Bytes()); err != nil {
		return nil, err
	}
	stored, err = room.keep(data, false)
	return spans{stored}, err
}

// LeavesOut quantizes some cells, and reports whether a unit with only those is left out of the store.
func (a *Array) LeavesOut(cells *Block) bool {
	a.Quantize(cells)
	return !a.nullFill && cells.IsAll(a.Fill)
}
