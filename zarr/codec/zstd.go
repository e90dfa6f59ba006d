package codec

import (
	"encoding/json"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// zstdWindow is as far back as libzstd looks at level 3.
const zstdWindow = 2 << 20

// zstdEncoders holds idle encoders by level, without and with a checksum.
var zstdEncoders [zstd.SpeedBestCompression + 1][2]sync.Pool

type zstdCodec struct {
	level    int
	checksum bool
}

func newZstd(config json.RawMessage) (Codec, error) {
	var options struct {
		v2ID
		Level    integer `json:"level"`
		Checksum integer `json:"checksum"`
	}
	err := parseOptions(config, &options)
	return zstdCodec{int(options.Level), options.Checksum != 0}, err
}

func (c zstdCodec) Encode(dst, src []byte) ([]byte, error) {
	level := zstd.EncoderLevelFromZstd(c.level)
	pool := &zstdEncoders[level][0]
	if c.checksum {
		pool = &zstdEncoders[level][1]
	}
	encoder, ok := pool.Get().(*zstd.Encoder)
	if !ok {
		var err error
		// Only a single-segment frame declares a size under 256 bytes.
		encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderCRC(c.checksum),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow), zstd.WithSingleSegment(true),
			zstd.WithZeroFrames(true), zstd.WithAllLitEntropyCompression(true))
		if err != nil {
			return nil, err
		}
	}
	defer pool.Put(encoder)
	return encoder.EncodeAll(src, dst[:0]), nil
}
