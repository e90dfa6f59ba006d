// Package quickzstd writes Zstandard frames (RFC 8878) that are about as small as those of libzstd's
// level 3, and for measured data in a fraction of the time. It has two ways to search for matches.
//
// In measured data matches are short and come by chance, so a usual encoder spends its time on
// mispredicted branches. The quick search works in passes that hardly branch, over pieces of a block:
// measure a candidate for each position, choose among them, turn the matches into codes. Its effort
// follows the data:
//   - A sample shows the size of the cells, and so how many positions can be left out of the search.
//     The search grows finer while much stays unmatched.
//   - Where matches save little, only a piece now and then is searched, and blocks are plain Huffman
//     codes, or raw bytes.
//
// The careful search takes over on data that is small, that repeats itself from afar, or that shrinks
// to about a quarter or less. There the choice of matches decides the size, and long ones make it fast.
//
// The frame depends on the input alone, and is the same with and without assembly.
package quickzstd

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/fse"
)

const (
	maxBlock     = 128 << 10 // the format's limit
	quickBlock   = 64 << 10
	minQuickSize = 16 << 10
	windowLog    = 22
	window       = 1 << windowLog

	// A literal takes at most 11 bits, and a sequence, for at least 4 bytes, at most 80.
	maxCodedBlock = 3 * maxBlock
)

type encoder struct {
	finder  finder
	echoes  echoes
	careful careful
	parse   parse
	huffman huffman
	effort  effort
	writer  bitWriter
	_       guard
	coded   [maxCodedBlock]byte
	_       guard
}

func newEncoder(k kernels) *encoder {
	e := new(encoder)
	e.finder.kernels, e.parse.kernels, e.huffman.kernels = &k, &k, &k
	e.parse.codes = sharedLengthCodes()
	e.huffman.weights = new(fse.Scratch)
	return e
}

var idleEncoders = sync.Pool{New: func() any { return newEncoder(fastestKernels()) }}

// Append appends a frame that holds src, which has from 1 to 2^32-1 bytes, to dst.
func Append(dst, src []byte, checksum bool) []byte { return appendPooled(dst, src, checksum, false) }

// AppendThoroughly is like [Append], but searches as libzstd's middle levels do. It is slow on data
// that is not repetitive.
func AppendThoroughly(dst, src []byte, checksum bool) []byte {
	return appendPooled(dst, src, checksum, true)
}

func appendPooled(dst, src []byte, checksum, thorough bool) []byte {
	e := idleEncoders.Get().(*encoder)
	defer idleEncoders.Put(e)
	return e.appendFrame(dst, src, checksum, thorough)
}

func (e *encoder) appendFrame(dst, src []byte, checksum, thorough bool) []byte {
	dst = appendHeader(dst, len(src), checksum)
	frame, ok := dst, !thorough && e.suitsQuickSearch(src)
	if ok {
		frame, ok = e.appendQuickly(dst, src)
	}
	if !ok || isCheapToRefine(len(frame)-len(dst), len(src)) {
		frame = e.appendCarefully(frame[:len(dst)], src, thorough)
	}
	if checksum {
		frame = binary.LittleEndian.AppendUint32(frame, uint32(xxhash.Sum64(src)))
	}
	return frame
}

// isCheapToRefine reports whether data shrank well and to little. The careful search takes time by its output.
func isCheapToRefine(encoded, size int) bool { return encoded < 12<<10 && 3*encoded < size }

func (e *encoder) suitsQuickSearch(src []byte) bool {
	return len(src) >= minQuickSize && !e.echoes.abound(src, chooseSearch(src))
}

// appendQuickly appends the blocks of a frame, unless it finds that src needs the careful search.
func (e *encoder) appendQuickly(dst, src []byte) (_ []byte, ok bool) {
	e.effort = effort{}
	e.forgetCodes()
	for done := 0; done < len(src); done += window {
		segment := src[done:min(done+window, len(src))]
		e.startSegment(segment)
		for start := 0; start < len(segment); {
			end := min(start+e.effort.blockSize(), len(segment))
			literals, ok := e.parseBlock(segment[:end], start)
			if !ok {
				return dst, false
			}
			dst, _ = e.appendBlock(dst, segment[start:end], literals, done+end == len(src))
			start = end
		}
	}
	return dst, !e.effort.repetitive()
}

func (e *encoder) appendCarefully(dst, src []byte, thorough bool) []byte {
	e.careful.reset(len(src), thorough)
	e.forgetCodes()
	for start := 0; start < len(src); start += maxBlock {
		end, recent := min(start+maxBlock, len(src)), e.careful.recent
		block, literals, coded := src[start:end], e.careful.parseBlock(&e.parse, src[:end], start), false
		// Some old decoders fail on a frame that starts with a run.
		if start > 0 && bytes.Equal(block[1:], block[:len(block)-1]) {
			dst = append(appendBlockHeader(dst, runBlock, len(block), end == len(src)), block[0])
		} else {
			dst, coded = e.appendBlock(dst, block, literals, end == len(src))
		}
		if !coded { // the decoder never sees the block's matches
			e.careful.recent = recent
		}
	}
	return dst
}

func appendHeader(dst []byte, size int, checksum bool) []byte {
	const (
		magic                                    = 0xfd2fb528
		hasChecksum                              = 1 << 2
		windowIsSize                             = 1 << 5
		sizeIn16Bits, sizeIn32Bits, sizeIn16Base = 1 << 6, 2 << 6, 256
	)
	var flags byte
	if checksum {
		flags = hasChecksum
	}
	le := binary.LittleEndian
	switch dst = le.AppendUint32(dst, magic); {
	case size < sizeIn16Base:
		return append(dst, flags|windowIsSize, byte(size))
	case size < sizeIn16Base+1<<16:
		return le.AppendUint16(append(dst, flags|windowIsSize|sizeIn16Bits), uint16(size-sizeIn16Base))
	case size <= window:
		return le.AppendUint32(append(dst, flags|windowIsSize|sizeIn32Bits), uint32(size))
	}
	return le.AppendUint32(append(dst, flags|sizeIn32Bits, (windowLog-10)<<3), uint32(size))
}

// The types of a block.
const (
	rawBlock = iota
	runBlock
	codedBlock
)

func appendBlockHeader(dst []byte, kind, size int, last bool) []byte {
	header := size<<3 | kind<<1
	if last {
		header |= 1
	}
	return append(dst, byte(header), byte(header>>8), byte(header>>16))
}

// appendBlock encodes the block that was just parsed, or appends it as it is if that is shorter.
func (e *encoder) appendBlock(dst, block, literals []byte, last bool) (_ []byte, coded bool) {
	w := &e.writer
	*w = bitWriter{out: e.coded[:]}
	e.putLiterals(w, literals)
	e.parse.putSequences(w)
	if w.at >= len(block) {
		e.forgetCodes()
		return append(appendBlockHeader(dst, rawBlock, len(block), last), block...), false
	}
	return append(appendBlockHeader(dst, codedBlock, w.at, last), w.out[:w.at]...), true
}

// forgetCodes keeps the next block from referring to codes that the decoder has not seen.
func (e *encoder) forgetCodes() {
	e.huffman.known, e.parse.runs.known, e.parse.lengths.known, e.parse.offsets.known = false, false, false, false
}
