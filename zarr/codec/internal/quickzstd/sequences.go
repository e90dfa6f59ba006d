package quickzstd

import (
	"encoding/binary"
	"math/bits"
	"sync"
)

const (
	baseMatch    = 3 // match lengths are stored less this
	repeatOffset = 1 // stands for the previous offset, after at least one literal
	baseOffset   = 3 // other offsets are stored plus this
)

// sequence is a run of literals and a match, as three codes and the bits that refine them.
type sequence struct {
	extra                                       uint64
	runCode, lengthCode, offsetCode, extraWidth uint8
}

// lengthCode stands for a range of lengths, among which the lowest width bits choose.
type lengthCode struct{ code, width uint8 }

type lengthCodes struct {
	run   [maxBlock]lengthCode
	_     guard
	match [maxBlock]lengthCode
}

var sharedLengthCodes = sync.OnceValue(func() *lengthCodes {
	fill := func(table []lengthCode, exact int, widths ...uint8) {
		for code, width := range append(make([]uint8, exact), widths...) {
			for i := range 1 << width {
				table[i] = lengthCode{uint8(code), width}
			}
			table = table[1<<width:]
		}
	}
	codes := new(lengthCodes)
	fill(codes.run[:], 16, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)
	fill(codes.match[:], 32, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)
	return codes
})

// The distributions that the format defines, which a block can use without describing them.
var (
	usualRuns = distribution{6, [maxCodes]int16{
		4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, rare, rare, rare, rare,
	}}
	usualLengths = distribution{6, [maxCodes]int16{
		1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
		1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, rare, rare, rare, rare, rare, rare, rare,
	}}
	usualOffsets = distribution{5, [maxCodes]int16{
		1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, rare, rare, rare, rare, rare,
	}}
)

// parse is a block taken apart into sequences and literals.
type parse struct {
	*kernels
	codes      *lengthCodes
	done       int // where the last sequence ends
	lastOffset int
	count      int // of sequences
	literalLen int
	extraBits  int

	runs, lengths, offsets fseTable
	states                 fseStates
	_                      guard
	sequences              [maxBlock / minMatch]sequence
	_                      guard
	literals               [maxBlock + margin]byte
	_                      guard
}

func (p *parse) reset(start int) {
	p.done, p.lastOffset, p.count, p.literalLen, p.extraBits = start, 0, 0, 0, 0
	clear(p.runs.counts[:])
	clear(p.lengths.counts[:])
	clear(p.offsets.counts[:])
}

// addMatchesPortable appends a sequence for each match, which it first extends backwards.
func addMatchesPortable(p *parse, src []byte, matches []match) {
	for _, m := range matches {
		at, offset := int(m.at), int(m.at-m.from)
		if m.from >= wordSize {
			differ := binary.LittleEndian.Uint64(src[at-wordSize:]) ^ binary.LittleEndian.Uint64(src[m.from-wordSize:])
			at = max(at-bits.LeadingZeros64(differ)/8, p.done)
		}
		stored := offset + baseOffset
		if offset == p.lastOffset && at > p.done {
			stored = repeatOffset
		}
		p.add(src, at, int(m.end), stored)
		p.lastOffset = offset
	}
}

// add appends the sequence that ends with the match src[at:end], given its offset as it is stored.
func (p *parse) add(src []byte, at, end, storedOffset int) {
	run, length, stored := uint64(at-p.done), uint64(end-at-baseMatch), uint64(storedOffset)
	if run <= margin && p.done+margin <= len(src) {
		*(*[margin]byte)(p.literals[p.literalLen:]) = [margin]byte(src[p.done:])
	} else {
		copy(p.literals[p.literalLen:], src[p.done:at])
	}
	r, l, o := p.codes.run[run%maxBlock], p.codes.match[length%maxBlock], uint8(bits.Len64(stored)-1)
	extra := (lowBits(stored, o)<<(l.width&63)|lowBits(length, l.width))<<(r.width&63) | lowBits(run, r.width)
	s := &p.sequences[p.count] // A literal would be built on the stack, and reading it back stalls the processor.
	s.extra, s.runCode, s.lengthCode, s.offsetCode, s.extraWidth = extra, r.code, l.code, o, r.width+l.width+o
	p.runs.counts[r.code%maxCodes]++
	p.lengths.counts[l.code%maxCodes]++
	p.offsets.counts[o%maxCodes]++
	p.count++
	p.literalLen += int(run)
	p.extraBits += int(r.width + l.width + o)
	p.done = end
}

// allLiterals returns the literals of the sequences, and those after them to the end of src.
func (p *parse) allLiterals(src []byte) []byte {
	return append(p.literals[:p.literalLen], src[p.done:]...)
}

func lowBits(value uint64, width uint8) uint64 { return value & (1<<(width&63) - 1) }

// fseStates are the states of the three tables of a parse.
type fseStates struct{ run, length, offset uint64 }

// putSequences writes a block's sequences section.
func (p *parse) putSequences(w *bitWriter) {
	const manySequences = 0x7f00
	switch n := uint64(p.count); {
	case n < 128:
		w.put(n, 8)
	case n < manySequences:
		w.put(128+n>>8|n&255<<8, 16)
	default:
		w.put(255|(n-manySequences)<<8, 24)
	}
	if p.count == 0 {
		return
	}
	modes := w.skip(1)
	patch(modes, p.runs.build(w, p.count, &usualRuns)<<6|p.offsets.build(w, p.count, &usualOffsets)<<4|
		p.lengths.build(w, p.count, &usualLengths)<<2)

	last := p.sequences[p.count-1]
	p.states = fseStates{p.runs.start(last.runCode), p.lengths.start(last.lengthCode), p.offsets.start(last.offsetCode)}
	w.put(last.extra, uint64(last.extraWidth))
	p.putSteps(p, w, &p.states, p.sequences[:p.count-1])
	p.lengths.finish(w, p.states.length)
	p.offsets.finish(w, p.states.offset)
	p.runs.finish(w, p.states.run)
	w.endStream()
}

// putStepsPortable writes sequences, the last first.
func putStepsPortable(p *parse, w *bitWriter, states *fseStates, sequences []sequence) {
	for i := len(sequences) - 1; i >= 0; i-- {
		s := &sequences[i]
		o, oWidth, offset := p.offsets.step(states.offset, s.offsetCode)
		l, lWidth, length := p.lengths.step(states.length, s.lengthCode)
		r, rWidth, run := p.runs.step(states.run, s.runCode)
		*states = fseStates{run, length, offset}
		w.put((r<<lWidth|l)<<oWidth|o, oWidth+lWidth+rWidth)
		w.put(s.extra, uint64(s.extraWidth))
	}
}
