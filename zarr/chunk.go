package zarr

import (
	"io"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Chunk reads the units of one stored chunk or shard. It is safe for concurrent use.
type Chunk struct {
	form   *Form
	depth  int // how many shards lie around it
	stored span

	mu     sync.Mutex
	shard  *shard
	nested map[int64]*Chunk // shards in this shard, by slot
}

// Open returns the chunk in the first size bytes of r. It reads nothing yet. A nil r stands for a
// chunk that is not stored, whose cells are all the fill value.
func (f *Form) Open(r io.ReaderAt, size int64) *Chunk {
	if r == nil {
		return &Chunk{form: f}
	}
	// Spans compare their readers, which a pointer makes safe for any type.
	return &Chunk{form: f, stored: span{&struct{ io.ReaderAt }{r}, 0, size}}
}

// ReadUnit decodes the unit with some index into dst, which has the shape of a unit.
// An absent unit reads as the fill value. Cells of variable length stay valid.
//
// A nil Chunk cannot know the fill value: for a chunk that is not stored, use Open(nil, 0).
func (c *Chunk) ReadUnit(unit int64, dst *Block) error {
	if c == nil {
		return fault.Internal.Errorf("a nil chunk has no fill value: open an absent chunk with Open(nil, 0)")
	}
	stored, err := c.locate(unit)
	if err != nil {
		return err
	}
	if stored.from == nil {
		dst.Fill(Whole(dst.Shape), c.form.array.Fill)
		return nil
	}
	return c.form.unit.decode(dst, stored)
}

// Check decodes every unit.
func (c *Chunk) Check() error {
	f := c.form
	if err := f.array.unreadable; err != nil {
		return err
	}
	b := f.unit.newBlock()
	defer b.Release()
	for unit := range Cells(f.UnitCount) {
		stored, err := c.locate(unit)
		if err == nil && stored.from != nil {
			err = f.unit.decode(b, stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// locate returns the bytes of a unit, or the zero span if it is absent.
func (c *Chunk) locate(unit int64) (span, error) {
	levels := c.form.shards
	if len(levels) == 0 {
		return c.stored, c.form.array.unreadable
	}
	origin, last := c.form.unitOrigin(unit), len(levels)-1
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
		c.shard, err = c.form.shards[c.depth].open(c.stored)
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
		c.nested[slot] = &Chunk{form: c.form, depth: c.depth + 1, stored: stored}
	}
	return c.nested[slot], nil
}
