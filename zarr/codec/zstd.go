package codec

import (
	"encoding/json"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/quickzstd"
)

const (
	zstdWindow       = 2 << 20 // as far back as libzstd looks at level 3
	zstdMaxOwnLevel  = 1       // up to this level, the effort is ours to choose
	zstdMinQuickSize = 16 << 10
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
	if c.level <= zstdMaxOwnLevel && len(src) >= zstdMinQuickSize {
		var ok bool
		if dst, ok = quickzstd.Append(dst[:0], src, c.checksum); ok {
			return dst, nil
		}
	}
	level := max(zstd.EncoderLevelFromZstd(c.level), zstd.SpeedDefault)
	if c.level <= zstdMaxOwnLevel && isSparse(src) {
		level = zstd.SpeedBetterCompression
	}
	settings := zstdSettings{level, c.checksum, len(src) <= zstdWindow}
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

// isSparse reports whether src seems to be lone values among long runs. On those, klauspost's
// default level falls well behind libzstd, and its next level is fast.
func isSparse(src []byte) bool {
	const samples, word = 1024, 8
	lone, busy, taken := 0, 0, 0
	for at := 0; at+3*word <= len(src); at += word * (len(src)/word/samples | 1) {
		before, middle, after := [word]byte(src[at:]), [word]byte(src[at+word:]), [word]byte(src[at+2*word:])
		taken++
		if before != after {
			busy++
		} else if before != middle {
			lone++
		}
	}
	return 4*lone > busy && 8*busy < taken // a lone value is busy twice as often as it is lone
}

func (s zstdSettings) newEncoder() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(s.level), zstd.WithEncoderCRC(s.checksum),
		zstd.WithSingleSegment(s.singleSegment), zstd.WithWindowSize(zstdWindow), zstd.WithZeroFrames(true),
		zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
}
