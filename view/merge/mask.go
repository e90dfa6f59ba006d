package merge

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// mask is a set of the cells of a unit.
type mask struct {
	shape       []int64
	size, count int64
	// The cells are in boxes while those are few and disjoint, as writes that tile a unit are, and
	// otherwise in words. Neither is needed while the mask is empty or full.
	boxes []zarr.Region
	words []uint64
}

const maxBoxes = 64

func newMask(shape []int64) *mask { return &mask{shape: shape, size: zarr.Cells(shape)} }

// boxMask returns the mask of a box at the unit's corner.
func boxMask(shape, box []int64) *mask {
	m := newMask(shape)
	m.set(zarr.Whole(box))
	return m
}

func (m *mask) full() bool { return m.count == m.size }

func (m *mask) set(region zarr.Region) {
	cells := zarr.Cells(region.Count)
	switch {
	case m.full() || cells == 0:
	case cells == m.size:
		m.count, m.boxes, m.words = m.size, nil, nil
	case m.words == nil && len(region.Step) == 0 && len(m.boxes) < maxBoxes && !slices.ContainsFunc(m.boxes, region.Overlaps):
		if m.count, m.boxes = m.count+cells, append(m.boxes, region); m.full() {
			m.boxes = nil
		}
	case len(region.Step) > 0 && region.Step[len(m.shape)-1] > 1:
		m.setStrided(region)
	default:
		zarr.Runs(m.shape, region, m.setRun)
	}
}

// setStrided is for a region in which each cell is a run of its own.
func (m *mask) setStrided(region zarr.Region) {
	last := len(m.shape) - 1
	cells, step, words := int(region.Count[last]), int(region.Step[last]), m.bitmap()
	region.Count = append(slices.Clone(region.Count[:last]), 1)
	zarr.Runs(m.shape, region, func(first, rows int) { // Only rows of one cell are contiguous.
		for row := first; row < first+rows; row++ {
			for i := range cells {
				m.add(words, uint(row+i*step))
			}
		}
	})
}

// add sets one cell in the mask's bitmap.
func (m *mask) add(words []uint64, at uint) {
	m.count += int64(^words[at/64] >> (at % 64) & 1)
	words[at/64] |= 1 << (at % 64)
}

// bitmap returns the words of a mask that is not full.
func (m *mask) bitmap() []uint64 {
	if m.words == nil {
		boxes := m.boxes
		m.count, m.boxes, m.words = 0, nil, make([]uint64, (m.size+63)/64)
		for _, box := range boxes {
			zarr.Runs(m.shape, box, m.setRun)
		}
	}
	return m.words
}

func (m *mask) setRun(first, count int) {
	if m.full() {
		return
	}
	words := m.bitmap()
	for at, end := uint(first), uint(first+count); at < end; {
		n, word := min(64-at%64, end-at), &words[at/64]
		added := ^uint64(0) >> (64 - n) << (at % 64) &^ *word
		*word |= added
		m.count += int64(bits.OnesCount64(added))
		at += n
	}
}

func (m *mask) word(i int) uint64 {
	switch {
	case m.full():
		return ^uint64(0) >> max(int64(i+1)*64-m.size, 0)
	case m.count == 0:
		return 0
	}
	return m.bitmap()[i]
}

// maskOf returns the mask with the given words.
func maskOf(shape []int64, word func(i int) uint64) *mask {
	m := newMask(shape)
	m.words = make([]uint64, (m.size+63)/64)
	for i := range m.words {
		m.words[i] = word(i)
		m.count += int64(bits.OnesCount64(m.words[i]))
	}
	return m
}

func (m *mask) union(other *mask) *mask {
	switch {
	case m.full() || other.count == 0:
		return m
	case other.full() || m.count == 0:
		return other
	case m.words == nil && other.words == nil:
		both := newMask(m.shape)
		for _, box := range slices.Concat(m.boxes, other.boxes) {
			both.set(box)
		}
		return both
	}
	return maskOf(m.shape, func(i int) uint64 { return m.word(i) | other.word(i) })
}

// within returns the part of the mask in a box at the unit's corner.
func (m *mask) within(box []int64) *mask {
	if m.count == 0 || zarr.Cells(box) == m.size {
		return m
	}
	if m.words == nil && !m.full() {
		part := newMask(m.shape)
		for _, whole := range m.boxes {
			if inside, ok := whole.Intersect(zarr.Whole(box)); ok {
				part.set(inside.Region)
			}
		}
		return part
	}
	other := boxMask(m.shape, box)
	return maskOf(m.shape, func(i int) uint64 { return m.word(i) & other.word(i) })
}

// runAt reports whether a cell is in the mask, and how many cells from it on are alike, up to an end.
func (m *mask) runAt(first, end int) (isSet bool, count int) {
	if m.full() || m.count == 0 {
		return m.full(), end - first
	}
	words := m.bitmap()
	flip := -(words[first/64] >> (first % 64) & 1)
	for at := first; at < end; at = at/64*64 + 64 {
		if rest := (words[at/64] ^ flip) >> (at % 64); rest != 0 {
			return flip != 0, min(at+bits.TrailingZeros64(rest), end) - first
		}
	}
	return flip != 0, end - first
}

// reach yields ranges of indexes that hold all the mask's cells, and perhaps some between them.
func (m *mask) reach(yield func(first, end int64) bool) {
	if m.full() {
		yield(0, m.size)
		return
	}
	for _, box := range m.boxes {
		last := slices.Clone(box.Start)
		for axis, count := range box.Count {
			last[axis] += count - 1
		}
		if !yield(zarr.Ravel(box.Start, m.shape), zarr.Ravel(last, m.shape)+1) {
			return
		}
	}
	for i := 0; i < len(m.words); i++ {
		first := i
		for i < len(m.words) && m.words[i] != 0 {
			i++
		}
		if i > first && !yield(int64(64*first+bits.TrailingZeros64(m.words[first])), int64(64*i-bits.LeadingZeros64(m.words[i-1]))) {
			return
		}
	}
}

// gaps yields the first index and the length of each run of cells that are not in the mask.
func (m *mask) gaps() iter.Seq2[int64, int64] {
	next := func(from int64, flip uint64) int64 {
		for ; from < m.size; from = from/64*64 + 64 {
			if rest := (m.word(int(from/64)) ^ flip) >> (from % 64); rest != 0 {
				return min(from+int64(bits.TrailingZeros64(rest)), m.size)
			}
		}
		return m.size
	}
	return func(yield func(int64, int64) bool) {
		for first := next(0, ^uint64(0)); first < m.size; {
			end := next(first, 0)
			if !yield(first, end-first) {
				return
			}
			first = next(end, ^uint64(0))
		}
	}
}

func (m *mask) encode() []byte {
	raw := make([]byte, 0, 8*len(m.bitmap()))
	for _, word := range m.words {
		raw = binary.LittleEndian.AppendUint64(raw, word)
	}
	return append([]byte(nil), s2.Encode(nil, raw)...)
}

func decodeMask(shape []int64, encoded []byte) (*mask, error) {
	if size, err := s2.DecodedLen(encoded); err == nil && int64(size) == (zarr.Cells(shape)+63)/64*8 {
		if raw, err := s2.Decode(nil, encoded); err == nil {
			return maskOf(shape, func(i int) uint64 { return binary.LittleEndian.Uint64(raw[8*i:]) }), nil
		}
	}
	return nil, fault.Damaged.Errorf("its record of written cells does not fit shape %v", shape)
}
