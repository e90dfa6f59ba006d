package quickzstd

import (
	"encoding/binary"
	"math/bits"
)

const (
	minMatch       = 4
	probeLen       = 16 // bytes compared at a time
	margin         = 32 // matches start at least this far before the end of a block
	maxHashBits    = 16
	hashMultiplier = 0x9e3779b97f4a7c15
	pieceLen       = 512 // positions searched at a time
	maskLen        = 64  // positions that the assembly chooses among at a time
)

// match says that src[at:end] repeats what starts at from.
type match struct{ at, from, end uint32 }

// finder looks for matches at every stride-th position, with one candidate for each. It first
// measures all the candidates of a piece and then chooses among them, so that the processor can
// overlap the cache misses.
type finder struct {
	*kernels
	search
	multiplier uint64 // shifted so that it ignores the other bytes of a word
	hashShift  uint64

	at   int // the next position to look at
	done int // where the last match ends

	_          guard
	candidates [pieceLen]uint32
	_          guard
	lengths    [pieceLen + maskLen + 1]uint8 // up to probeLen
	_          guard
	matches    [pieceLen]match
	_          guard
	latest     [1 << maxHashBits]uint32 // by hash
	_          guard
}

func (f *finder) reset(size int, s search) {
	const minHashBits = 8
	hashBits := min(max(bits.Len(uint(size>>s.strideLog))-1, minHashBits), maxHashBits)
	clear(f.latest[:1<<hashBits])
	f.search, f.hashShift = s, uint64(64-hashBits)
	f.setMatchLen(s.matchLen)
	f.at, f.done = 1<<s.strideLog, 0 // an empty slot offers position 0
}

// setMatchLen changes the hash, so that what was noted under another length is of no more use.
func (f *finder) setMatchLen(n int) {
	f.matchLen, f.multiplier = n, hashMultiplier<<(64-8*n)
}

// moveTo moves on, if need be, to the first multiple of the stride from position at.
func (f *finder) moveTo(at int) { f.at = f.positions(max(f.at, at)) << f.strideLog }

// positions returns how many positions it takes to cover so many bytes.
func (f *finder) positions(bytes int) int { return (bytes + 1<<f.strideLog - 1) >> f.strideLog }

// find returns the matches in the next piece, which starts before the margin of src.
func (f *finder) find(src []byte) []match {
	n := min(f.positions(len(src)-margin-f.at), pieceLen)
	f.measure(f, src, n)
	clear(f.lengths[n : n+maskLen+1])
	count := f.choose(f, src, n)
	f.moveTo(max(f.at+n<<f.strideLog, f.done))
	return f.matches[:count]
}

// measurePortable notes n positions, and finds their candidates and lengths.
func measurePortable(f *finder, src []byte, n int) {
	multiplier, shift, stride, at := f.multiplier, f.hashShift&63, 1<<f.strideLog, f.at
	for i := range f.candidates[:n] {
		here := src[at : at+probeLen]
		word := binary.LittleEndian.Uint64(here)
		slot := &f.latest[uint16(word*multiplier>>shift)]
		from := int(*slot)
		*slot = uint32(at)
		f.candidates[i], f.lengths[i] = uint32(from), uint8(probe(here, src[from:from+probeLen]))
		at += stride
	}
}

// probe returns how many of their first probeLen bytes a and b share.
func probe(a, b []byte) int {
	low := bits.TrailingZeros64(binary.LittleEndian.Uint64(a) ^ binary.LittleEndian.Uint64(b))
	high := bits.TrailingZeros64(binary.LittleEndian.Uint64(a[wordSize:]) ^ binary.LittleEndian.Uint64(b[wordSize:]))
	return (low + high&-(low>>6)) >> 3
}

// choosePortable takes each match that is long enough and overlaps no earlier one, unless it
// yields to the next. It returns how many it took.
func choosePortable(f *finder, src []byte, n int) (count int) {
	for i := 0; i < n; {
		length := int(f.lengths[i])
		if length < f.matchLen || f.lengths[i+1] > f.lengths[i]+f.lead {
			i++
			continue
		}
		at, from := f.at+i<<f.strideLog, int(f.candidates[i])
		for more := length; more == probeLen && at+length+probeLen <= len(src); length += more {
			more = probe(src[at+length:], src[from+length:])
		}
		f.done = at + length
		f.matches[count] = match{uint32(at), uint32(from), uint32(f.done)}
		count++
		i += f.positions(length)
	}
	return count
}

// skim only notes every step-th position in so many bytes, for later matches to refer to.
func (f *finder) skim(src []byte, bytes, step int) {
	stop := min(f.at+bytes, len(src)-margin)
	if f.at < stop {
		f.note(f, src, stop, step<<f.strideLog)
		f.moveTo(stop)
	}
}

func notePortable(f *finder, src []byte, stop, step int) {
	multiplier, shift := f.multiplier, f.hashShift&63
	for at := f.at; at < stop; at += step {
		f.latest[uint16(binary.LittleEndian.Uint64(src[at:at+wordSize])*multiplier>>shift)] = uint32(at)
	}
}
