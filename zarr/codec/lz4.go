package codec

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"sync"

	"github.com/pierrec/lz4/v4"

	"github.com/zarrjournal/zarrjournal/fault"
)

const (
	lz4HeaderSize = 4
	lz4MaxInput   = 0x7e000000
	lz4MaxRatio   = 255
)

var lz4Compressors = sync.Pool{New: func() any { return new(lz4.CompressorCCompat) }}

// lz4Codec is numcodecs' format: the decoded size, then one LZ4 block.
type lz4Codec struct{ acceleration int }

func newLZ4(config json.RawMessage) (Codec, error) {
	var options struct {
		v2ID
		Acceleration integer `json:"acceleration"`
	}
	err := parseOptions(config, &options)
	return lz4Codec{max(int(options.Acceleration), 1)}, err
}

func (c lz4Codec) Encode(dst, src []byte) ([]byte, error) {
	if len(src) > lz4MaxInput {
		return nil, tooBigFor("lz4", lz4MaxInput)
	}
	dst = binary.LittleEndian.AppendUint32(dst[:0], uint32(len(src)))
	return appendLZ4(dst, src, lz4.CompressBlockBound(len(src)), c.acceleration)
}

func (lz4Codec) Decode(dst, src []byte, limit int) ([]byte, error) {
	if len(src) <= lz4HeaderSize {
		return nil, damaged("lz4", io.ErrUnexpectedEOF)
	}
	size, block := int(binary.LittleEndian.Uint32(src)), src[lz4HeaderSize:]
	if size > limit {
		return nil, tooLong("lz4", limit)
	}
	if size > len(block)*lz4MaxRatio {
		return nil, damaged("lz4", errWrongSize)
	}
	dst = sized(dst, size)
	if err := fill(dst, block, decodeLZ4); err != nil {
		return nil, damaged("lz4", err)
	}
	return dst, nil
}

func decodeLZ4(dst, src []byte) (int, error) { return lz4.UncompressBlock(src, dst) }

// appendLZ4 appends a block of at most room bytes, or else nothing.
func appendLZ4(dst, src []byte, room, acceleration int) ([]byte, error) {
	compressor := lz4Compressors.Get().(*lz4.CompressorCCompat)
	defer lz4Compressors.Put(compressor)
	compressor.Acceleration = acceleration
	return appendLZ4With(dst, src, room, compressor.CompressBlock)
}

func appendLZ4HC(dst, src []byte, level int) ([]byte, error) {
	return appendLZ4With(dst, src, lz4.CompressBlockBound(len(src)), func(src, dst []byte) (int, error) {
		depth := lz4.CompressionLevel(1 << (level - 1)) // as many tries as liblz4 makes
		return lz4.CompressBlockHC(src, dst, depth, nil, nil)
	})
}

func appendLZ4With(dst, src []byte, room int, compress func(src, dst []byte) (int, error)) ([]byte, error) {
	dst = slices.Grow(dst, room)
	n, err := compress(src, dst[len(dst):len(dst)+room])
	if err != nil {
		return nil, fault.Internal.Errorf("lz4: %w", err)
	}
	return dst[:len(dst)+n], nil
}
