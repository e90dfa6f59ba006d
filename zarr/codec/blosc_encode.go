package codec

import (
	"encoding/binary"
	"slices"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/shuffle"
)

func (c blosc) Encode(dst, src []byte) ([]byte, error) {
	if len(src) > bloscMaxInput {
		return nil, tooBigFor("blosc", bloscMaxInput)
	}
	layout := c.layout(len(src))
	copiedSize := bloscHeaderSize + len(src) // no reader expects more than this
	if c.level > 0 && len(src) >= bloscMinStreamLen {
		var err error
		if dst, err = c.compress(dst, src, layout); err != nil {
			return nil, err
		}
		if len(dst) < copiedSize {
			layout.putHeader(dst)
			return dst, nil
		}
	}
	layout.flags |= bloscCopied
	dst = sized(dst, copiedSize)
	copy(dst[bloscHeaderSize:], src)
	layout.putHeader(dst)
	return dst, nil
}

func (c blosc) layout(size int) bloscLayout {
	const (
		streamLen   = 128 << 10
		maxBlockLen = 1 << 20
	)
	l := bloscLayout{flags: c.shuffleFlag | c.compressor.format<<bloscFormatShift, cellSize: c.cellSize, size: size}
	l.blockSize = clamp(streamLen*c.cellSize, 2*streamLen, maxBlockLen)
	if c.blockSize > 0 {
		l.blockSize = clamp(c.blockSize, bloscMinStreamLen, maxScratch/2)
	}
	l.blockSize = clamp(size, 1, l.blockSize)
	// A block holds whole cells, and for the bit shuffle to apply, whole groups of eight.
	if group := 8 * c.cellSize; l.shufflesBits() && l.blockSize > group {
		l.blockSize -= l.blockSize % group
	} else if l.blockSize > c.cellSize {
		l.blockSize -= l.blockSize % c.cellSize
	}
	// As in c-blosc, zstd gets whole blocks: each frame has codes to describe, and sees no other.
	if c.shuffleFlag == 0 || c.compressor.name == "zstd" || l.streams(l.blockSize) == 1 {
		l.flags |= bloscUnsplit
	}
	return l
}

// compress writes all but the header.
func (c blosc) compress(dst, src []byte, l bloscLayout) ([]byte, error) {
	scratch := getScratch(2 * l.blockSize)
	defer scratch.release()
	startsEnd := bloscHeaderSize + bloscWordSize*l.blocks()
	dst = slices.Grow(dst[:0], startsEnd+len(src)+len(src)/128)[:startsEnd]
	for i := range l.blocks() {
		binary.LittleEndian.PutUint32(dst[bloscHeaderSize+bloscWordSize*i:], uint32(len(dst)))
		block := l.block(src, i)
		shuffled, spare := scratch.halves(len(block))
		switch {
		case l.shufflesBytes():
			shuffle.Bytes(shuffled, block, l.cellSize)
		case l.shufflesBits():
			shuffle.Bits(shuffled, block, spare, l.cellSize)
		default:
			shuffled = block
		}
		for stream := range slices.Chunk(shuffled, len(block)/l.streams(len(block))) {
			var err error
			if dst, err = c.appendStream(dst, stream); err != nil {
				return nil, err
			}
		}
	}
	return dst, nil
}

func (c blosc) appendStream(dst, stream []byte) ([]byte, error) {
	start := len(dst) + bloscWordSize
	dst, err := c.compressor.append(binary.LittleEndian.AppendUint32(dst, 0), stream, c.level)
	if err != nil {
		return nil, err
	}
	if n := len(dst) - start; n == 0 || n >= len(stream) {
		dst = append(dst[:start], stream...)
	}
	binary.LittleEndian.PutUint32(dst[start-bloscWordSize:], uint32(len(dst)-start))
	return dst, nil
}
