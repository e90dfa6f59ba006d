// Package quickzstd writes Zstandard frames (RFC 8878) for measured data: about as small as those of
// libzstd's level 3, in a fraction of the time.
//
// In such data matches are short and come by chance, so a usual encoder spends its time on
// mispredicted branches. This one works in passes that hardly branch, over pieces of a block: measure
// a candidate for each position, choose among them, turn the matches into codes.
//
// The effort follows the data:
//   - A sample shows the size of the cells, and so how many positions can be left out of the search.
//     The search grows finer while much stays unmatched.
//   - Where matches save little, only a piece now and then is searched, and blocks are plain Huffman
//     codes, or raw bytes.
//   - On data that shrinks to about a quarter or less, a better choice of matches pays, and other
//     encoders are fast too. [Append] then gives up.
//
// The frame depends on the input alone, and is the same with and without assembly.
package quickzstd

import (
	"encoding/binary"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/fse"
)

const (
	blockSize = 64 << 10
	windowLog = 22
	window    = 1 << windowLog

	// A literal takes at most 11 bits, and a sequence, for at least 4 bytes, at most 78.
	maxCodedBlock = 3 * blockSize
)

type encoder struct {
	finder  finder
	echoes  echoes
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

// Append appends a frame that holds src, which is not empty, to dst. It gives up, and returns dst
// and false, on data that deserves a more careful search.
func Append(dst, src []byte, checksum bool) ([]byte, bool) {
	e := idleEncoders.Get().(*encoder)
	defer idleEncoders.Put(e)
	return e.appendFrame(dst, src, checksum)
}

func (e *encoder) appendFrame(dst, src []byte, checksum bool) ([]byte, bool) {
	before := len(dst)
	dst = appendHeader(dst, len(src), checksum)
	e.effort = effort{}
	for done := 0; done < len(src); done += window {
		segment := src[done:min(done+window, len(src))]
		e.startSegment(segment)
		for start := 0; start < len(segment); {
			end := min(start+e.effort.blockSize(), len(segment))
			literals, ok := e.parseBlock(segment[:end], start)
			if !ok {
				return dst[:before], false
			}
			dst = e.appendBlock(dst, segment[start:end], literals, done+end == len(src))
			start = end
		}
	}
	if e.effort.repetitive() {
		return dst[:before], false
	}
	if checksum {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(xxhash.Sum64(src)))
	}
	return dst, true
}

func appendHeader(dst []byte, size int, checksum bool) []byte {
	const (
		magic                      = 0xfd2fb528
		hasChecksum                = 1 << 2
		windowIsSize               = 1 << 5
		sizeIn32Bits, sizeIn64Bits = 2 << 6, 3 << 6
	)
	var flags byte
	if checksum {
		flags = hasChecksum
	}
	dst = binary.LittleEndian.AppendUint32(dst, magic)
	if size <= window {
		return binary.LittleEndian.AppendUint32(append(dst, flags|windowIsSize|sizeIn32Bits), uint32(size))
	}
	return binary.LittleEndian.AppendUint64(append(dst, flags|sizeIn64Bits, (windowLog-10)<<3), uint64(size))
}

// appendBlock encodes the block that was just parsed.
func (e *encoder) appendBlock(dst, block, literals []byte, last bool) []byte {
	const rawBlock, compressedBlock = 0, 2
	w := &e.writer
	*w = bitWriter{out: e.coded[:]}
	e.putLiterals(w, literals)
	e.parse.putSequences(w)
	kind, content := compressedBlock, w.out[:w.at]
	if len(content) >= len(block) {
		kind, content = rawBlock, block
	}
	header := len(content)<<3 | kind<<1
	if last {
		header |= 1
	}
	return append(append(dst, byte(header), byte(header>>8), byte(header>>16)), content...)
}
