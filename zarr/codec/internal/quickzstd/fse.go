package quickzstd

import "math/bits"

const (
	minTableLog = 5
	maxTableLog = 8
	maxCodes    = 64
)

// fseTable encodes one field of the sequences with finite state entropy.
type fseTable struct {
	log    uint64
	_      guard
	counts [maxCodes]uint32
	_      guard
	rules  [maxCodes]fseRule
	_      guard
	states [1 << maxTableLog]uint16
	_      guard
}

// fseRule says how a code changes the state, which lies from 1<<log up to twice that.
type fseRule struct {
	widthBias int32 // added to the state, it gives the number of bits to emit, times 1<<16
	stateBias int32 // added to the state's other bits, it gives the next state's index
}

// step returns the bits that a code emits from a state, and the state that follows.
func (t *fseTable) step(state uint64, code uint8) (emitted, width, next uint64) {
	rule := t.rules[code%maxCodes]
	width = uint64(int32(state)+rule.widthBias) >> 16 & 63
	return state & (1<<width - 1), width, uint64(t.states[uint8(int32(state>>width)+rule.stateBias)])
}

// start returns a state that stands for code.
func (t *fseTable) start(code uint8) uint64 {
	_, _, state := t.step(1<<t.log, code)
	return state
}

func (t *fseTable) finish(w *bitWriter, state uint64) { w.put(state-1<<t.log, t.log) }

// build makes the table from the counts, writes its description, and returns its mode.
func (t *fseTable) build(w *bitWriter, total int) (mode uint64) {
	const oneCodeMode, describedMode = 1, 2
	used, last := 0, 0
	for code, count := range t.counts {
		if count > 0 {
			used, last = used+1, code
		}
	}
	t.log = 0
	if used > 1 {
		t.log = uint64(min(max(bits.Len(uint(total))-2, bits.Len(uint(used))+1, minTableLog), maxTableLog))
	}
	var space [maxCodes]int
	shares := space[:last+1]
	t.share(shares, total)
	t.spread(shares)
	if used == 1 {
		w.put(uint64(last), 8)
		return oneCodeMode
	}
	t.describe(w, shares)
	return describedMode
}

// share deals out the states in proportion to the counts, at least one to each code in use.
func (t *fseTable) share(shares []int, total int) {
	left := 1 << t.log
	for code := range shares {
		if count := int(t.counts[code]); count > 0 {
			shares[code] = max(1, (count<<t.log+total/2)/total)
			left -= shares[code]
		}
	}
	for left != 0 {
		largest := 0
		for code, share := range shares {
			if share > shares[largest] {
				largest = code
			}
		}
		change := max(left, -(shares[largest]+7)/8)
		shares[largest] += change
		left -= change
	}
}

// spread lays the codes over the states in the order that the format fixes.
func (t *fseTable) spread(shares []int) {
	size := 1 << t.log
	var codeAt [1 << maxTableLog]uint8
	var next [maxCodes]int
	at, first := 0, 0
	for code, share := range shares {
		if share == 0 {
			continue
		}
		width := int(t.log) - max(bits.Len(uint(share-1))-1, 0)
		t.rules[code] = fseRule{int32(width<<16 - share<<width), int32(first - share)}
		next[code] = first
		first += share
		for range share {
			codeAt[at] = uint8(code)
			at = (at + size>>1 + size>>3 + 3) & (size - 1)
		}
	}
	for i, code := range codeAt[:size] {
		t.states[next[code]] = uint16(size + i)
		next[code]++
	}
}

// describe writes each share plus one, in as few bits as the states still left allow.
func (t *fseTable) describe(w *bitWriter, shares []int) {
	w.put(t.log-minTableLog, 4)
	most := uint64(1<<t.log + 1)
	for code := 0; code < len(shares); code++ {
		value, width := uint64(shares[code]+1), uint64(bits.Len64(most))
		switch short := 1<<width - 1 - most; {
		case value < short:
			w.put(value, width-1)
		case value < 1<<(width-1):
			w.put(value, width)
		default:
			w.put(value+short, width)
		}
		most -= value - 1
		if shares[code] == 0 { // then comes the number of further zeros
			zeros := uint64(0)
			for ; shares[code+1] == 0; code++ {
				zeros++
			}
			for ; zeros >= 3; zeros -= 3 {
				w.put(3, 2)
			}
			w.put(zeros, 2)
		}
	}
	w.align()
}
