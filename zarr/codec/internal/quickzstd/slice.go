package quickzstd

import "math/bits"

// AppendHeader appends the header of a frame of size bytes that has no checksum.
func AppendHeader(dst []byte, size int) []byte { return appendHeader(dst, size, false) }

// AppendEnd appends the empty block that ends a frame of slices.
func AppendEnd(dst []byte) []byte { return appendBlockHeader(dst, rawBlock, 0, true) }

// AppendSlice appends blocks that hold src, and decode the same wherever they are put in a frame.
// Each but the last holds blockSize bytes, at most 128 KiB, and does not depend on the bytes after it.
func AppendSlice(dst, src []byte, blockSize int) []byte {
	e := idleEncoders.Get().(*encoder)
	defer idleEncoders.Put(e)
	e.careful.reset(len(src), false)
	e.forgetCodes()
	assumed := e.careful.recent
	for start := 0; start < len(src); start += blockSize {
		end, recent := min(start+blockSize, len(src)), e.careful.recent
		literals := e.careful.parseBlock(&e.parse, src[:end], start)
		stillAssumed := e.parse.spellOffsets(assumed)
		var coded bool
		if dst, coded = e.appendBlock(dst, src[start:end], literals, false); coded {
			assumed = stillAssumed
		} else { // The decoder never sees the block's matches.
			e.careful.recent = recent
		}
	}
	return dst
}

// spellOffsets rewrites the sequences that repeat an offset which a decoder has only at the start of a frame.
// assumed has the two recent offsets, or 0 for one that a sequence has set. It returns them as the parse leaves them.
func (p *parse) spellOffsets(assumed [2]int) [2]int {
	for i := 0; i < p.count && assumed != [2]int{}; i++ {
		s, offset := &p.sequences[i], 0
		switch {
		case s.offsetCode != 0:
			assumed = [2]int{0, assumed[0]}
		case s.runCode != 0:
			offset, assumed[0] = assumed[0], 0
		default: // With no literal before it, the code means the offset before the last.
			offset, assumed = assumed[1], [2]int{0, assumed[0]}
		}
		if offset != 0 {
			stored := uint64(offset + baseOffset)
			s.offsetCode = uint8(bits.Len64(stored) - 1)
			s.extra |= lowBits(stored, s.offsetCode) << s.extraWidth
			s.extraWidth += s.offsetCode
			p.offsets.counts[0]--
			p.offsets.counts[s.offsetCode]++
		}
	}
	return assumed
}
