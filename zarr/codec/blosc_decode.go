package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/shuffle"
)

var errBloscHeader = errors.New("the header contradicts itself")

// bloscReader is a stored buffer whose header has been checked.
type bloscReader struct {
	bloscLayout
	stored     []byte
	compressor *bloscCompressor // nil if the data was only copied
}

func (blosc) Decode(dst, src []byte, limit int) ([]byte, error) {
	r, err := openBlosc(src)
	if err != nil {
		return nil, damaged("blosc", err)
	}
	if r.size > limit {
		return nil, tooLong("blosc", limit)
	}
	if r.compressor == nil {
		return append(dst[:0], r.stored[bloscHeaderSize:][:r.size]...), nil
	}
	dst = sized(dst, r.size)
	if err := r.decodeBlocks(dst, 0, r.blocks()); err != nil {
		return nil, damaged("blosc", err)
	}
	return dst, nil
}

func bloscWord(src []byte, at int) int { return int(binary.LittleEndian.Uint32(src[at:])) }

func openBlosc(src []byte) (bloscReader, error) {
	if len(src) < bloscHeaderSize || bloscWord(src, 12) > len(src) {
		return bloscReader{}, io.ErrUnexpectedEOF
	}
	r := bloscReader{
		bloscLayout: bloscLayout{flags: src[2], cellSize: int(src[3]), size: bloscWord(src, 4), blockSize: bloscWord(src, 8)},
		stored:      src[:bloscWord(src, 12)],
	}
	body := len(r.stored) - bloscHeaderSize
	switch {
	case src[0] != bloscVersion || r.flags&bloscReserved != 0:
		return r, fmt.Errorf("version %d with flags %#x is not Blosc 1", src[0], r.flags)
	case body < 0, r.flags&bloscCopied != 0 && body != r.size:
		return r, errBloscHeader
	case r.flags&bloscCopied != 0, r.size == 0:
		return r, nil
	case r.cellSize == 0, r.blockSize == 0, r.blockSize > r.size, r.size > bloscMaxInput,
		r.blockSize%r.streams(r.blockSize) != 0, r.blocks() > body/bloscWordSize:
		return r, errBloscHeader
	}
	format := r.flags >> bloscFormatShift
	i := slices.IndexFunc(bloscCompressors, func(c bloscCompressor) bool { return c.format == format })
	if i < 0 || src[1] != bloscStreamVersion {
		return r, fmt.Errorf("unknown compressor %d, version %d", format, src[1])
	}
	r.compressor = &bloscCompressors[i]
	return r, r.checkSizes()
}

// checkSizes makes sure, before anything is allocated, that the streams can hold the declared size.
func (r bloscReader) checkSizes() error {
	unclaimed := len(r.stored) // blocks that overlap could multiply the work
	for i := range r.blocks() {
		err := r.eachStream(i, func(stream []byte, from, to int) error {
			unclaimed -= bloscWordSize + len(stream)
			if unclaimed < 0 || len(stream) != to-from && r.compressor.mostHeld(stream) < to-from {
				return errWrongSize
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachStream visits the stored streams of a block, each with the range of the block that it holds.
func (r bloscReader) eachStream(block int, visit func(stream []byte, from, to int) error) error {
	length := min(r.blockSize, r.size-block*r.blockSize)
	step := length / r.streams(length)
	at := bloscWord(r.stored, bloscHeaderSize+bloscWordSize*block)
	for from := 0; from < length; from += step {
		start := at + bloscWordSize
		if start > len(r.stored) || bloscWord(r.stored, at) > len(r.stored)-start {
			return io.ErrUnexpectedEOF
		}
		at = start + bloscWord(r.stored, at)
		if err := visit(r.stored[start:at], from, from+step); err != nil {
			return err
		}
	}
	return nil
}

func (r bloscReader) decodeBlocks(dst []byte, first, end int) error {
	scratch := getScratch(2 * r.blockSize)
	defer scratch.release()
	for i := first; i < end; i++ {
		block := r.block(dst, i)
		shuffled, spare := scratch.halves(len(block))
		if !r.shufflesBytes() && !r.shufflesBits() {
			shuffled = block
		}
		err := r.eachStream(i, func(stream []byte, from, to int) error {
			if len(stream) == to-from {
				copy(shuffled[from:], stream)
				return nil
			}
			return fill(shuffled[from:to:to], stream, r.compressor.decode)
		})
		switch {
		case err != nil:
			return err
		case r.shufflesBytes():
			shuffle.UndoBytes(block, shuffled, r.cellSize)
		case r.shufflesBits():
			shuffle.UndoBits(block, shuffled, spare, r.cellSize)
		}
	}
	return nil
}
