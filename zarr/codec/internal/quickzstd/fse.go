package quickzstd

import (
	"math"
	"math/bits"
)

const (
	minTableLog = 5
	maxTableLog = 8
	maxCodes    = 64
)

// distribution deals 1<<log states out among the codes.
type distribution struct {
	log    uint64
	shares [maxCodes]int16
}

// rare is a share of one state, which lies at the end of the table.
const rare = -1

// bits estimates what the counted codes take.
func (d *distribution) bits(counts *[maxCodes]uint32) (bits float32) {
	for code, count := range counts {
		if count > 0 && d.shares[code] == 0 {
			return math.MaxFloat32
		} else if count > 0 {
			bits += float32(float32(count) * (float32(d.log) - roughLog2(float32(max(d.shares[code], 1)))))
		}
	}
	return bits
}

// fseTable encodes one field of the sequences with finite state entropy.
type fseTable struct {
	distribution
	known  bool // the decoder has it from an earlier block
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

// build makes the table that codes the counts in the fewest bits, writes its description if it needs
// one, and returns its mode.
func (t *fseTable) build(w *bitWriter, total int, usual *distribution) (mode uint64) {
	const usualMode, oneCodeMode, describedMode, repeatMode = 0, 1, 2, 3
	used, last, start := 0, 0, w.at
	for code, count := range t.counts {
		if count > 0 {
			used, last = used+1, code
		}
	}
	var fitted distribution
	if used == 1 {
		mode, fitted.shares[last] = oneCodeMode, 1
		w.put(uint64(last), 8)
	} else {
		mode, fitted.log = describedMode, uint64(min(max(bits.Len(uint(total))-2, bits.Len(uint(used))+1, minTableLog), maxTableLog))
		fitted.share(t.counts[:last+1], total)
		fitted.describe(w, last)
	}
	chosen, least := &fitted, fitted.bits(&t.counts)+float32(8*(w.at-start))
	if bits := usual.bits(&t.counts); bits < least {
		mode, chosen, least, w.at = usualMode, usual, bits, start
	}
	if t.known && t.bits(&t.counts) < least {
		w.at = start
		return repeatMode
	}
	t.distribution, t.known = *chosen, mode == describedMode
	t.spread()
	return mode
}

// share deals out the states in proportion to the counts, at least one to each code in use.
func (d *distribution) share(counts []uint32, total int) {
	shares, left := d.shares[:len(counts)], int16(1)<<d.log
	for code, count := range counts {
		if count > 0 {
			shares[code] = int16(max(1, (int(count)<<d.log+total/2)/total))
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
func (t *fseTable) spread() {
	size := 1 << t.log
	var codeAt [1 << maxTableLog]uint8
	var next [maxCodes]int
	at, first, common := 0, 0, size
	for code, share := range t.shares {
		if share == rare {
			common--
			codeAt[common] = uint8(code)
		}
	}
	for code, share := range t.shares {
		if share == 0 {
			continue
		}
		states := int(max(share, 1))
		width := int(t.log) - max(bits.Len(uint(states-1))-1, 0)
		t.rules[code] = fseRule{int32(width<<16 - states<<width), int32(first - states)}
		next[code] = first
		first += states
		for placed := int16(0); placed < share; at = (at + size>>1 + size>>3 + 3) & (size - 1) {
			if at < common {
				codeAt[at] = uint8(code)
				placed++
			}
		}
	}
	for i, code := range codeAt[:size] {
		t.states[next[code]] = uint16(size + i)
		next[code]++
	}
}

// describe writes each share plus one, in as few bits as the states still left allow.
func (d *distribution) describe(w *bitWriter, last int) {
	w.put(d.log-minTableLog, 4)
	shares, most := d.shares[:last+1], uint64(1<<d.log+1)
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
