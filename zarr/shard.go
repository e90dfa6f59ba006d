package zarr

import (
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// shardLevel describes the shards at one depth of nesting. A shard has a slot for each inner chunk,
// and an index that gives the offset and the size of each slot's bytes as two uint64.
type shardLevel struct {
	grid       []int64 // inner chunks in a shard, in the array's axes
	inner      []int64 // the shape of one of them
	order      []int   // the array's axes as the index has them
	index      unitCodec
	indexSize  int64
	indexFirst bool
	chain      chain // applied to the shard as a whole
}

const (
	indexEntrySize = 16
	absentSlot     = math.MaxUint64
)

func (e *encoding) addShards(config *object, rest []extension) (err error) {
	if len(e.shards) == maxCodecs {
		return fault.Invalid.Errorf("shards are nested more than %d deep", maxCodecs)
	}
	level := shardLevel{order: e.unit.order}
	if err := e.divideShard(&level, config.get("chunk_shape")); err != nil {
		return err
	}
	switch location := config.get("index_location").textOr("end"); location {
	case "start", "end":
		level.indexFirst = location == "start"
	default:
		return fault.Invalid.Errorf(`index_location is %q, and must be "start" or "end"`, location)
	}
	e.note("shard", level.inner, level.order, level.indexFirst)
	if err := e.parseIndexCodecs(&level, config.get("index_codecs")); err != nil {
		return err
	}
	if level.chain, err = e.parseChain(rest, 1); err != nil {
		return err
	}
	if len(level.chain) > 0 && Cells(e.unit.shape) > maxUnitSize/2/int64(max(e.unit.cell.Size, 1)) {
		return unsupportedCodec(rest[0].name, " around a shard of 1 GiB or more")
	}
	e.shards, e.unit.shape = append(e.shards, level), level.inner
	if codecs := config.get("codecs"); !codecs.isNull() {
		return e.parseV3(codecs)
	}
	return e.parseV3(value(`["bytes"]`))
}

func (e *encoding) divideShard(level *shardLevel, chunkShape value) error {
	inner, err := chunkShape.axes("inner chunk shape")
	if err != nil {
		return err
	}
	shard := e.unit.shape
	fits := len(inner) == len(shard) && !slices.Contains(inner, 0)
	if fits {
		level.inner = unpermute(inner, level.order)
	}
	for axis, n := range level.inner {
		if len(e.shards) == 0 && len(e.stretchable) > 0 && e.stretchable[axis] == 0 {
			shard[axis] = n
		}
		fits = fits && shard[axis]%n == 0
	}
	if !fits {
		return fault.Invalid.Errorf("inner chunk shape %v does not divide shard shape %v", inner, permute(shard, level.order))
	}
	if Cells(RegularGrid(level.inner).Count(e.chunk)) > maxShardUnits {
		return fault.Unsupported.Errorf("shards of shape %v have more than %d inner chunks of shape %v: use smaller shards",
			e.chunk, maxShardUnits, level.inner)
	}
	level.grid = RegularGrid(level.inner).Count(shard)
	return nil
}

func (e *encoding) parseIndexCodecs(level *shardLevel, codecs value) error {
	if codecs.isNull() {
		codecs = value(`["bytes", "crc32c"]`)
	}
	items, _ := codecs.list(maxCodecs)
	if slices.ContainsFunc(items, func(v value) bool { return v.extension().shortName() == "sharding_indexed" }) {
		return unsupportedCodec("sharding_indexed", " for a shard's index")
	}
	entry, _ := namedType("uint64")
	index := newEncoding(entry, append(permute(level.grid, level.order), 2))
	if err := index.parseV3(codecs); err != nil {
		return err
	}
	overhead, fixed := index.unit.chain.overhead()
	if !fixed || index.inexact != nil {
		return fault.Unsupported.Errorf("index_codecs %v are not supported: an index must be exact and of a fixed size", codecs)
	}
	level.index, level.indexSize = index.unit, int64(index.unit.size+overhead)
	e.note("index", index.meaning)
	return nil
}

// checkFits requires every shard of a grid, and not only the largest, to hold whole inner chunks.
func (l *shardLevel) checkFits(shards *Grid) error {
	for axis, list := range shards.listed {
		for _, run := range list {
			if run.Length%l.inner[axis] != 0 {
				return fault.Invalid.Errorf("inner chunk shape %v does not divide a shard of length %d on axis %d", l.inner, run.Length, axis)
			}
		}
	}
	return nil
}

// withShape returns the level for shards of another shape.
func (l *shardLevel) withShape(shape []int64) shardLevel {
	other := *l
	other.grid = RegularGrid(l.inner).Count(shape)
	other.index = l.index.withShape(append(permute(other.grid, l.order), 2))
	other.indexSize += int64(other.index.size - l.index.size)
	return other
}

// slot returns the place in a shard's index of the inner chunk that holds a cell of the outermost shard.
func (l *shardLevel) slot(cell []int64) int64 {
	var slot int64
	for _, axis := range l.order {
		slot = slot*l.grid[axis] + cell[axis]/l.inner[axis]%l.grid[axis]
	}
	return slot
}

// shardIndex holds little-endian entries.
type shardIndex []byte

func (x shardIndex) entry(slot int64) (offset, size uint64) {
	return loadWord(x[slot*indexEntrySize:], 8), loadWord(x[slot*indexEntrySize+8:], 8)
}

func (x shardIndex) setEntry(slot int64, offset, size uint64) {
	storeWord(x[slot*indexEntrySize:], 8, offset)
	storeWord(x[slot*indexEntrySize+8:], 8, size)
}

// shard is a stored shard whose index has been read.
type shard struct {
	stored span
	index  shardIndex
}

func (l *shardLevel) open(stored span) (*shard, error) {
	if len(l.chain) > 0 {
		data, err := l.chain.read(nil, stored, maxUnitSize)
		if err != nil {
			return nil, err
		}
		stored = memorySpan(data)
	}
	if stored.size < l.indexSize {
		return nil, fault.Damaged.Errorf("the shard has %d bytes, too few for its index of %d", stored.size, l.indexSize)
	}
	offset := stored.size - l.indexSize
	if l.indexFirst {
		offset = 0
	}
	index := &Block{Shape: l.index.shape, ItemSize: 8, Data: make([]byte, Cells(l.grid)*indexEntrySize)}
	if err := l.index.decode(index, stored.slice(offset, l.indexSize)); err != nil {
		return nil, fault.KindOf(err).Errorf("shard index: %w", err)
	}
	return &shard{stored, index.Data}, nil
}

// locate returns the bytes of a slot, or the zero span if it is absent. A nil shard has none.
func (s *shard) locate(slot int64) (span, error) {
	if s == nil {
		return span{}, nil
	}
	offset, size := s.index.entry(slot)
	if offset == absentSlot && size == absentSlot {
		return span{}, nil
	}
	if total := uint64(s.stored.size); size == 0 || offset > total || size > total-offset {
		return span{}, fault.Damaged.Errorf("the index gives inner chunk %d %d bytes at %d, in a shard of %d", slot, size, offset, total)
	}
	return s.stored.slice(int64(offset), int64(size)), nil
}
