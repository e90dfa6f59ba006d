package zarr

import (
	"context"
	"iter"
	"maps"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"
	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// Edit is a change to one unit.
type Edit struct {
	// Base is the chunk whose unit is changed. If it is nil, Apply sets all cells.
	Base *Chunk
	// Touched yields, in any order, ranges of C-order indexes that hold all the cells that Apply reads or sets.
	Touched iter.Seq2[int64, int64]
	// Apply changes a block of the unit's shape, in which the other cells may be undefined.
	Apply func(dst *Block) error
}

// Amended is a chunk that was made from a stored one.
type Amended struct {
	*Encoded
	// Slicings say, by unit, how it is sliced. The zero value means that slicing was tried and did not pay.
	Slicings map[int64]codec.Slicing

	form *Form
	mu   sync.Mutex
	// source is the stored chunk, which the spans that were not encoded again refer to.
	source span
}

// Amend is [Form.Rewrite] for edits that leave much of a unit as it was. Where the codec allows, a small edit
// has its unit encoded in slices, and later edits then decode and encode only the slices that they touch.
// slicings are those of the stored chunk, without their Size. Cells must have a fixed size.
func (f *Form) Amend(
	ctx context.Context, old *Chunk, slicings map[int64]codec.Slicing, units []int64, edit func(unit int64) (Edit, error), cores *semaphore.Weighted,
) (_ *Amended, err error) {
	a := &Amended{form: f, Slicings: map[int64]codec.Slicing{}}
	if maps.Copy(a.Slicings, slicings); old != nil {
		a.source = old.stored
	}
	a.Encoded, err = f.rewrite(ctx, old, units, cores, func(unit int64, room *holding) (span, error) {
		change, err := edit(unit)
		if err != nil {
			return span{}, err
		}
		u := &unitEdit{Edit: change, form: f, unit: unit, room: room, only: len(units) == 1}
		if u.how, u.tried = slicings[unit]; u.how.Slice > 0 {
			u.how.Size = f.unit.size
		}
		stored, err := u.encode()
		a.note(u)
		return stored, err
	})
	if err != nil {
		return nil, err
	}
	a.spans = a.spans.unjoined()
	return a, nil
}

func (a *Amended) note(u *unitEdit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if delete(a.Slicings, u.unit); u.tried {
		a.Slicings[u.unit] = u.how
	}
	switch {
	case u.Base == nil:
	case len(a.form.shards) == 0:
		a.source = u.stored
	default:
		a.source = u.Base.stored
	}
}

// unitEdit is an [Edit] under way.
type unitEdit struct {
	Edit
	form *Form
	unit int64
	room *holding
	only bool // No other unit of the chunk is edited.

	// how and tried describe the stored unit at first, and the new one in the end.
	how   codec.Slicing
	tried bool
	// stored is where the old bytes are, and old is a copy of them.
	stored span
	old    []byte
}

// encode returns the unit's new bytes, or the zero span if it is to be left out.
func (u *unitEdit) encode() (_ span, err error) {
	f := u.form
	if u.Base != nil {
		if u.stored, err = u.Base.locate(u.unit); err != nil {
			return span{}, err
		}
	}
	if u.stored.from == nil || u.stored.size > int64(encodedLimit(f.unit.size)) {
		u.tried = false
		return u.encodeWhole(u.stored)
	}
	u.old = pool.Get(int(u.stored.size))
	err = u.stored.readAt(u.old, 0)
	if len(f.shards) > 0 { // A shard may not fit in memory, so what it keeps is read again when it is written.
		defer pool.Put(u.old)
	} else {
		u.stored, _ = u.room.keep(u.old, true)
	}
	if err != nil {
		return span{}, err
	}
	s, err := u.encodeSlices()
	if err != nil {
		return span{}, err
	}
	if s == nil {
		u.how = codec.Slicing{}
		return u.encodeWhole(memorySpan(u.old))
	}
	u.how = s.how
	return s.join(u.stored, u.room, u.only)
}

// encodeWhole encodes the unit as [Form.Rewrite] would.
func (u *unitEdit) encodeWhole(old span) (span, error) {
	return u.form.keepUnit(u.unit, u.room, u.only, func(_ int64, dst *Block) error {
		if old.from != nil {
			if err := u.form.unit.decode(dst, old); err != nil {
				return err
			}
		} else if u.Base != nil {
			dst.Fill(Whole(dst.Shape), u.form.array.Fill)
		}
		return u.Apply(dst)
	})
}
