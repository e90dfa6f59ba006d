package merge

import (
	"fmt"
	"math"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// reductionBytesPerCore bounds what a [Reductions] keeps.
const reductionBytesPerCore = 64 << 20

// Reductions keeps what the levels of pyramids need of the chunks that have just been encoded, so that nobody has to
// decode those. It is only a cache, of a bounded size. It is safe for concurrent use, and a nil one keeps nothing.
type Reductions struct {
	mu    sync.Mutex
	bytes int64
	// units goes by a chunk's key or, until a commit builds a chunk that a write has encoded, by its earlyName.
	units map[string]map[int64]keptUnit
	built map[string]*stored.Entry
	// borrowers counts who is reading each block.
	borrowers map[*zarr.Block]int
}

// keptUnit is the cells of a unit or, if it holds whole windows, what they reduce to.
type keptUnit struct {
	*zarr.Block
	isReduced bool
}

// NewReductions returns an empty one.
func NewReductions() *Reductions {
	return &Reductions{units: map[string]map[int64]keptUnit{}, built: map[string]*stored.Entry{}, borrowers: map[*zarr.Block]int{}}
}

// Keeping returns the view whose builds use and add to some reductions. All its keys must be built for one commit.
func (v *View) Keeping(reductions *Reductions) *View {
	other := *v
	if v.staleness != nil {
		other.reductions = reductions
	}
	return &other
}

// reserve counts the memory of a block that is about to be kept, and reports whether there is room for it.
func (r *Reductions) reserve(shape []int64, itemSize int) bool {
	size := zarr.Cells(shape) * int64(itemSize)
	r.mu.Lock()
	defer r.mu.Unlock()
	if size == 0 || r.bytes+size > reductionBytesPerCore*int64(parallel.Cores()) {
		return false
	}
	r.bytes += size
	return true
}

// prepare returns what to keep of a unit, given the box of the source that lies at the corner of its cells.
func (r *Reductions) prepare(source, level *catalog.Array, box zarr.Region, cells *zarr.Block) keptUnit {
	rule, kept := level.Rule(), keptUnit{isReduced: true}
	for axis, factor := range rule.Factor {
		end := box.Start[axis] + box.Count[axis]
		kept.isReduced = kept.isReduced && box.Start[axis]%factor == 0 && (end%factor == 0 || end == source.Shape[axis])
	}
	shape, whole := box.Count, zarr.Whole(box.Count)
	if kept.isReduced {
		shape = rule.Shape(shape)
	}
	if !r.reserve(shape, cells.ItemSize) {
		return keptUnit{}
	}
	if kept.Block = zarr.NewBlock(shape, cells.ItemSize); kept.isReduced {
		rule.Apply(source.Array, kept.Block, whole.Start, cells, whole)
	} else {
		zarr.Copy(kept.Block, whole, cells, whole)
	}
	return kept
}

func (r *Reductions) put(name string, unit int64, kept keptUnit) {
	if kept.Block == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.units[name] == nil {
		r.units[name] = map[int64]keptUnit{}
	}
	if earlier := r.units[name][unit]; earlier.Block != nil {
		r.bytes -= int64(len(earlier.Data))
	}
	r.units[name][unit] = kept
}

// keepReduction is given the cells of each unit that a build encodes.
func (c *chunk) keepReduction(unit int64, cells *zarr.Block) {
	if r := c.view.reductions; r != nil {
		if level := c.view.Catalog.LevelOf(c.array); level != nil {
			r.put(c.key, unit, r.prepare(c.array, level, c.insideUnit(unit), cells))
		}
	}
}

// earlyName tells one encoding of a chunk, for one level, from any other.
func earlyName(level *catalog.Array, box zarr.Region, size, checksum uint32, object *stored.Object) string {
	return fmt.Sprintf("/%d %v %v %d %d %x", level.Generation, box.Start, box.Count, size, checksum, object.GetId())
}

// KeepEarly is given the cells of a box that is a whole chunk, which a write is about to encode.
// The function that it returns must be given what they became: a tile of some size and checksum, or an object.
func (r *Reductions) KeepEarly(source, level *catalog.Array, box zarr.Region, wire []byte) func(uint32, uint32, *stored.Object) {
	var kept keptUnit
	if cells, err := zarr.ParseBlock(box.Count, source.Type.Size, wire); err == nil {
		source.Quantize(cells)
		kept = r.prepare(source, level, box, cells)
	}
	return func(size, checksum uint32, object *stored.Object) {
		r.put(earlyName(level, box, size, checksum, object), 0, kept)
	}
}

// keepEarlyReduction is told of a chunk whose build takes over an encoded piece.
func (c *chunk) keepEarlyReduction(piece *stored.Piece) {
	if r, level := c.view.reductions, c.view.Catalog.LevelOf(c.array); r != nil && level != nil {
		name := earlyName(level, c.insideUnit(0), piece.Size, piece.Checksum, piece.Encoded.GetObject())
		r.mu.Lock()
		defer r.mu.Unlock()
		r.units[c.key] = r.units[name]
		delete(r.units, name)
	}
}

// Take moves all that is kept to another Reductions, which it returns.
func (r *Reductions) Take() *Reductions {
	taken := NewReductions()
	r.mu.Lock()
	defer r.mu.Unlock()
	taken.units, r.units = r.units, taken.units
	for _, units := range taken.units {
		for _, kept := range units {
			taken.bytes += int64(len(kept.Data))
		}
	}
	r.bytes -= taken.bytes
	return taken
}

// borrow returns what is kept of a unit, if anything. It stays valid until giveBack, even if its chunk is forgotten.
func (r *Reductions) borrow(key string, unit int64) keptUnit {
	if r == nil {
		return keptUnit{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := r.units[key][unit]
	if kept.Block != nil {
		r.borrowers[kept.Block]++
	}
	return kept
}

func (r *Reductions) giveBack(kept keptUnit) {
	if kept.Block == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.borrowers[kept.Block]--; r.borrowers[kept.Block] == 0 {
		delete(r.borrowers, kept.Block)
	}
}

// Built tells a view the entry, which may be nil, that a key has in the version that is being made.
func (v *View) Built(key string, entry *stored.Entry) {
	if r := v.reductions; r != nil && v.Catalog.LevelOf(v.Catalog.ArrayAbove(key)) != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.built[key] = entry
	}
}

// builtBase returns a chunk that has been built as a base that comes after every piece and every shrink.
func (r *Reductions) builtBase(v *View, key string) (base, bool) {
	if r == nil {
		return base{}, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	entry, ok := r.built[key]
	return base{view: v, key: key, storedAt: key, seq: math.MaxUint64 - 1, entry: entry}, ok
}

// Forget drops what a view keeps of a chunk. What is still borrowed is left to the garbage collector.
func (v *View) Forget(key string) {
	r := v.reductions
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, kept := range r.units[key] {
		if r.bytes -= int64(len(kept.Data)); r.borrowers[kept.Block] == 0 {
			kept.Release()
		}
	}
	delete(r.units, key)
	delete(r.built, key)
}
