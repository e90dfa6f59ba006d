package codec

import (
	"encoding/json"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/quickzstd"
)

const (
	zstdWindow         = 2 << 20 // as far back as libzstd looks at level 3
	zstdDefaultLevel   = 3       // what level 0 stands for
	zstdMaxMiddleLevel = 9       // up to here, klauspost's encoders take several times as long for the same size
)

// zstdEncoders holds a *sync.Pool of idle encoders for each zstdSettings.
var zstdEncoders sync.Map

type zstdSettings struct {
	level    zstd.EncoderLevel
	checksum bool
	// Only such a frame can declare a size under 256 bytes. But its window is its size, and readers
	// refuse a huge window.
	singleSegment bool
}

type zstdCodec struct {
	level    int
	checksum bool
}

// Zstd returns zstd at its default level.
func Zstd() Codec { return zstdCodec{} }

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
	if len(src) == 0 || len(src) > math.MaxUint32 {
		return c.encodeByLibrary(dst, src)
	}
	dst = quickzstd.Append(dst[:0], src, c.checksum)
	if c.level <= zstdDefaultLevel {
		return dst, nil
	}
	if isRepetitive(dst, src) {
		thoroughly := func(dst, src []byte) ([]byte, error) { return quickzstd.AppendThoroughly(dst, src, c.checksum), nil }
		dst, _ = keepShorter(dst, src, thoroughly)
	}
	if c.level <= zstdMaxMiddleLevel {
		return dst, nil
	}
	return keepShorter(dst, src, c.encodeByLibrary)
}

func (c zstdCodec) encodeByLibrary(dst, src []byte) ([]byte, error) {
	settings := zstdSettings{zstd.EncoderLevelFromZstd(c.level), c.checksum, len(src) <= zstdWindow}
	entry, ok := zstdEncoders.Load(settings)
	if !ok {
		entry, _ = zstdEncoders.LoadOrStore(settings, new(sync.Pool))
	}
	pool := entry.(*sync.Pool)
	encoder, ok := pool.Get().(*zstd.Encoder)
	if !ok {
		var err error
		if encoder, err = settings.newEncoder(); err != nil {
			return nil, err
		}
	}
	defer pool.Put(encoder)
	return encoder.EncodeAll(src, dst[:0]), nil
}

func (s zstdSettings) newEncoder() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(s.level), zstd.WithEncoderCRC(s.checksum),
		zstd.WithSingleSegment(s.singleSegment), zstd.WithWindowSize(zstdWindow), zstd.WithZeroFrames(true),
		zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
}
