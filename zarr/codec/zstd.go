package codec

import (
	"encoding/json"

	"github.com/klauspost/compress/zstd"
)

var enc, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithSingleSegment(true), zstd.WithAllLitEntropyCompression(true))
var dec, _ = zstd.NewReader(nil)

type zstdCodec struct{}

func newZstd(json.RawMessage) (Codec, error) { return zstdCodec{}, nil }

func (zstdCodec) Encode(dst, src []byte) ([]byte, error) { return enc.EncodeAll(src, dst[:0]), nil }

func (zstdCodec) Decode(dst, src []byte, limit int) ([]byte, error) {
	dst, err := dec.DecodeAll(src, dst[:0])
	if err != nil {
		return nil, damaged("zstd", err)
	}
	if len(dst) > limit {
		return nil, tooLong("zstd", limit)
	}
	return dst, nil
}
