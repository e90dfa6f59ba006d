package codec

import (
	"github.com/klauspost/compress/snappy"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/blosclz"
)

// bloscCompressor is what Blosc applies to each stream.
type bloscCompressor struct {
	name   string
	format byte // its number in the header
	// append compresses at a Blosc level from 1 to 9. It may append nothing if src does not shrink.
	append func(dst, src []byte, level int) ([]byte, error)
	decode decodeFunc
	// mostHeld bounds the decoded size of a stream.
	mostHeld func(stream []byte) int
}

var bloscCompressors = []bloscCompressor{
	{
		name: "blosclz", format: 0, decode: blosclz.Decode, mostHeld: times(255),
		append: func(dst, src []byte, _ int) ([]byte, error) { return blosclz.Append(dst, src), nil },
	},
	{
		name: "lz4", format: 1, decode: decodeLZ4, mostHeld: times(lz4MaxRatio),
		append: func(dst, src []byte, level int) ([]byte, error) {
			return appendLZ4(dst, src, len(src), 10-level)
		},
	},
	{name: "lz4hc", format: 1, decode: decodeLZ4, mostHeld: times(lz4MaxRatio), append: appendLZ4HC},
	{
		name: "snappy", format: 2, decode: decodeSnappy, mostHeld: times(22),
		append: func(dst, src []byte, _ int) ([]byte, error) {
			return append(dst, snappy.Encode(dst[len(dst):cap(dst)], src)...), nil
		},
	},
	{
		name: "zlib", format: 3, decode: decodeWith(deflate{format: &zlibFormat}), mostHeld: times(1032),
		append: func(dst, src []byte, level int) ([]byte, error) {
			return appendWith(deflate{&zlibFormat, level}, dst, src)
		},
	},
	{
		name: "zstd", format: 4, decode: decodeWith(zstdCodec{}), mostHeld: zstdMostHeld,
		append: func(dst, src []byte, level int) ([]byte, error) {
			return appendWith(zstdCodec{level: 2*level - 1}, dst, src)
		},
	},
}

func times(ratio int) func([]byte) int {
	return func(stream []byte) int { return ratio * len(stream) }
}

func appendWith(c Codec, dst, src []byte) ([]byte, error) {
	encoded, err := c.Encode(dst[len(dst):], src)
	return append(dst, encoded...), err
}

func decodeWith(c Codec) decodeFunc {
	return func(dst, src []byte) (int, error) {
		decoded, err := c.Decode(dst, src, len(dst))
		return len(decoded), err
	}
}

func decodeSnappy(dst, src []byte) (int, error) {
	if size, err := snappy.DecodedLen(src); err != nil || size != len(dst) {
		return 0, errWrongSize
	}
	decoded, err := snappy.DecodeStrict(dst, src)
	return len(decoded), err
}
