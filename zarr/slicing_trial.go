package zarr

import (
	"slices"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// These are the percentages that slices add to a unit's stored size.
const (
	// A slicing is chosen up to the first. It is kept up to the second, since a change leaves a whole chunk in the history.
	chosenGrowth, keptGrowth = 12, 24
	// Appends cost no more history under a coarser slicing with the same blocks, so a finer one may add only this.
	needlessGrowth = 2
	// From this on, the steps resemble each other, and a coarser slicing is judged only by several filled slices.
	resemblingGrowth = 50
)

const (
	tellingSlices = 4
	// Up to so many bytes of the slices that appends have yet to fill do not count.
	unfilledAllowance = 64 << 10
)

// trial chooses how to slice a unit, by encoding it in several ways.
type trial struct {
	*unitEdit
	slicer codec.Slicer
	cells  []byte
	// present, if not nil, has the cells in their present slicing.
	present *sliced
	appends bool
	// filled is how many bytes come before the fill that appends have yet to replace.
	filled int
	// whole returns the stored size of those bytes without slices.
	whole func() (int, error)
}

func (u *unitEdit) newTrial(slicer codec.Slicer, cells []byte, present *sliced, appends bool) *trial {
	t := &trial{unitEdit: u, slicer: slicer, cells: cells, present: present, appends: appends, filled: len(cells)}
	_, end := u.lastTouched()
	group := 8 * u.form.unit.cell.Size // The bit shuffle works only on eight cells at a time.
	if end = min((end+group-1)/group*group, len(cells)); appends && u.isFill(cells[end:]) {
		t.filled = end
	}
	t.whole = sync.OnceValues(func() (int, error) {
		encoded, err := u.form.unit.chain[0].Encode(pool.Get(likelyBound(t.filled))[:0], cells[:t.filled])
		defer pool.Put(encoded)
		return len(encoded), err
	})
	return t
}

func addsAtMost(percent, size, usual int) bool { return 100*size <= (100+percent)*usual }

// choose returns the finest slicing that is not much larger than the whole, or nil.
func (t *trial) choose() (*sliced, error) {
	ways, err := t.ways()
	if err != nil {
		return nil, err
	}
	resembling := false
	for i, how := range ways {
		if resembling && t.filled < tellingSlices*how.Slice && how.Slice < how.Size && i < len(ways)-1 {
			continue
		}
		s, size, err := t.encode(how)
		if err != nil {
			return nil, err
		}
		// A small edit hardly changes the size, so the old one often spares encoding the whole.
		if s != nil && !t.appends && t.present == nil && addsAtMost(chosenGrowth, size, len(t.old)) {
			return s, nil
		}
		whole, err := t.whole()
		if err != nil || s != nil && (addsAtMost(chosenGrowth, size, whole) || s == t.present && addsAtMost(keptGrowth, size, whole)) {
			return s, err
		}
		resembling = resembling || !addsAtMost(resemblingGrowth, size, whole)
	}
	return nil, nil
}

// ways returns the slicings that are worth a try, the finest first.
func (t *trial) ways() ([]codec.Slicing, error) {
	c := &t.form.unit
	if !t.appends {
		return t.slicer.Slicings(c.size, c.grain(leastEditGrain)), nil
	}
	ways := t.slicer.Slicings(c.size, c.grain(leastAppendGrain))
	if t.present != nil {
		now := t.present.how
		return slices.DeleteFunc(ways, func(how codec.Slicing) bool { return how.Block == now.Block && how.Slice < now.Slice }), nil
	}
	if len(ways) < 2 || ways[0].Block != ways[1].Block {
		return ways, nil
	}
	_, finest, err := t.encode(ways[0])
	if err != nil {
		return nil, err
	}
	_, next, err := t.encode(ways[1])
	if addsAtMost(needlessGrowth, finest, next) || !addsAtMost(resemblingGrowth, finest, next) {
		return ways, err // In the second case, the finest is to fail and show that the steps resemble each other.
	}
	return ways[1:], err
}

// encode returns the cells in slices, or nil if the codec's format cannot hold them, and about what the filled part takes.
func (t *trial) encode(how codec.Slicing) (s *sliced, size int, _ error) {
	if s = t.present; s == nil || s.how != how {
		s = &sliced{how: how, slices: make([][]byte, how.Count()), kept: make([]int, how.Count())}
		if err := s.encode(t.slicer, t.cells); err != nil {
			return nil, 0, err
		}
	}
	if s = s.enclosed(t.slicer); s == nil {
		return nil, 0, nil
	}
	if t.filled == how.Size {
		return s, s.size(), nil
	}
	cell := t.form.unit.cell.Size
	fill := NewBlock([]int64{int64(how.Slice / cell)}, cell)
	defer fill.Release()
	fill.Fill(Whole(fill.Shape), t.form.array.Fill)
	stored, err := t.slicer.EncodeSlice(fill.Data, how)
	unfilled := (len(stored) + len(s.head)/len(s.slices)) * (how.Size - t.filled) / how.Slice
	return s, s.size() - min(unfilled, unfilledAllowance), err
}
