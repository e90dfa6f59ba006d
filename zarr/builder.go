package zarr

import (
	"cmp"
	"slices"
	"sync"
)

// Builder encodes a new chunk from units that come in any order, so that a shard's cells need not all be in
// memory at once. A unit that never comes is left out.
type Builder struct {
	form    *Form
	encoded Encoded

	mu    sync.Mutex
	units []newUnit
}

// NewBuilder begins a chunk. The array must not be [Array.Unmergeable].
func (f *Form) NewBuilder() *Builder { return &Builder{form: f} }

// Add encodes a unit, whose cells are set as in [Form.Rewrite]. It is safe for concurrent use.
func (b *Builder) Add(unit int64, set func(unit int64, dst *Block) error) error {
	data, err := b.form.encodeUnit(unit, set)
	if data == nil {
		return err
	}
	stored, err := b.encoded.scratch.keep(data, len(b.form.shards) == 0)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.units = append(b.units, newUnit{place: b.form.placeOf(unit), stored: stored})
	return err
}

// Finish returns the chunk, which lasts until Release.
func (b *Builder) Finish() (_ *Encoded, err error) {
	slices.SortFunc(b.units, func(x, y newUnit) int { return cmp.Compare(x.place, y.place) })
	b.encoded.spans, err = b.form.assemble(0, nil, b.units, &b.encoded.scratch)
	return &b.encoded, err
}

// Release frees the chunk's memory and scratch file.
func (b *Builder) Release() { b.encoded.Release() }
