package zarr

import (
	"io"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Chunk reads the units of one stored chunk or shard. It is safe for concurrent use.
type Chunk struct {
	array  *Array
	depth  int // how many shards lie around it
	stored span

	mu     sync.Mutex
	shard  *shard
	nested map[int64]*Chunk // shards in this shard, by slot
}

// OpenChunk returns the chunk in the first size bytes of r. It reads nothing yet. A nil r stands
// for a chunk that is not stored, whose cells are all the fill value.
func (a *Array) OpenChunk(r io.ReaderAt, size int64) *Chunk {
	if r == nil {
		return &Chunk{array: a}
	}
	// Spans compare their readers, which a pointer makes safe for any type.
	return &Chunk{array: a, stored: span{&struct{ io.ReaderAt }{r}, 0, size}}
}

// unitOrigin returns the first cell of a unit, within its chunk.
func (a *Array) unitOrigin(unit int64) []int64 {
	origin := make([]int64, len(a.Unit))
	for axis := len(origin) - 1; axis >= 0; axis-- {
		count := a.Chunks[axis] / a.Unit[axis]
		origin[axis], unit = unit%count*a.Unit[axis], unit/count
	}
	return origin
}

// ReadUnit decodes the unit at a C-order index in the grid of the chunk's units into dst, which has
// the shape of a unit. An absent unit reads as the fill value. Cells of variable length stay valid.
//
// A nil Chunk cannot know the fill value: for a chunk that is not stored, use OpenChunk(nil, 0).
func (c *Chunk) ReadUnit(unit int64, dst *Block) error {
	if c == nil {
		return fault.Internal.Errorf("a nil chunk has no fill value: open an absent chunk with OpenChunk(nil, 0)")
	}
	stored, err := c.locate(unit)
	if err != nil {
		return err
	}
	if stored.from == nil {
		dst.Fill(Whole(dst.Shape), c.array.Fill)
		return nil
	}
	return c.array.encoding.unit.decode(dst, stored)
}

// Check decodes every unit.
func (c *Chunk) Check() error {
	a := c.array
	if a.unreadable != nil {
		return a.unreadable
	}
	b := a.encoding.unit.newBlock()
	defer b.Release()
	for unit := range Cells(GridShape(a.Chunks, a.Unit)) {
		stored, err := c.locate(unit)
		if err == nil && stored.from != nil {
			err = a.encoding.unit.decode(b, stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// locate returns the bytes of a unit, or the zero span if it is absent.
func (c *Chunk) locate(unit int64) (span, error) {
	levels := c.array.encoding.shards
	if len(levels) == 0 {
		return c.stored, c.array.unreadable
	}
	origin, last := c.array.unitOrigin(unit), len(levels)-1
	for depth := range last {
		var err error
		if c, err = c.inner(levels[depth].slot(origin)); err != nil {
			return span{}, err
		}
	}
	s, err := c.open()
	if err != nil {
		return span{}, err
	}
	return s.locate(levels[last].slot(origin))
}

// open reads the index of a shard, once. It returns nil for an absent shard.
func (c *Chunk) open() (_ *shard, err error) {
	if c == nil || c.stored.from == nil {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shard == nil {
		c.shard, err = c.array.encoding.shards[c.depth].open(c.stored)
	}
	return c.shard, err
}

// inner returns the shard in a slot of this one, or nil.
func (c *Chunk) inner(slot int64) (*Chunk, error) {
	s, err := c.open()
	if err != nil {
		return nil, err
	}
	stored, err := s.locate(slot)
	if stored.from == nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nested == nil {
		c.nested = map[int64]*Chunk{}
	}
	if c.nested[slot] == nil {
		c.nested[slot] = &Chunk{array: c.array, depth: c.depth + 1, stored: stored}
	}
	return c.nested[slot], nil
}
