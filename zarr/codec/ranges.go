package codec

import (
	"math/bits"

	"github.com/klauspost/compress/zstd"
	pool "github.com/libp2p/go-buffer-pool"
)

// RangeDecoder is a [Codec] that can decode a part of its data for less than the whole.
type RangeDecoder interface {
	// DecodeRange fills at least dst[from:to], where dst has the size of the whole. It reports false if that
	// would save little, or src is not as expected. [Codec.Decode] then says what is wrong.
	DecodeRange(dst, src []byte, from, to int) bool
}

// DecodeRange decodes a frame's first blocks, as a frame of their own.
func (c zstdCodec) DecodeRange(dst, src []byte, _, to int) bool {
	var header zstd.Header
	blocks, err := header.DecodeAndStrip(src)
	if err != nil || header.HasCheckSum || header.DictionaryID != 0 || !header.HasFCS || header.FrameContentSize != uint64(len(dst)) {
		return false
	}
	var starts []int
	if length, _ := zstdBlocks(blocks, func(start int) { starts = append(starts, start) }); length != len(blocks) {
		return false
	}
	// Blocks do not say how much they hold, so this guesses that all but the last hold the same.
	needed := (to + zstdMaxBlock - 1) / zstdMaxBlock
	if even := (len(dst)+zstdMaxBlock-1)/zstdMaxBlock == len(starts); !even {
		needed = len(starts)*to/len(dst) + 2
	}
	if needed >= len(starts) {
		return false
	}
	const leastWindowLog = 10
	windowLog := max(bits.Len(uint(len(dst)-1)), leastWindowLog)
	frame := pool.Get(starts[needed] + 6)[:0]
	frame = append(frame, src[0], src[1], src[2], src[3], 0, byte(windowLog-leastWindowLog)<<3)
	frame = append(frame, blocks[:starts[needed]]...)
	defer pool.Put(frame)
	frame[6+starts[needed-1]] |= 1 // It is the last block now.
	decoded, err := c.Decode(dst[:0:len(dst)], frame, len(dst))
	return err == nil && len(decoded) >= to && &decoded[0] == &dst[0]
}

// DecodeRange decodes the blocks that the range meets.
func (blosc) DecodeRange(dst, src []byte, from, to int) bool {
	r, err := openBlosc(src)
	return err == nil && r.compressor != nil && r.size == len(dst) && r.decodeBlocks(dst, from/r.blockSize, (to-1)/r.blockSize+1) == nil
}
