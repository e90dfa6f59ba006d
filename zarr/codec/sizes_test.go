package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/flate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/sample"
)

// blockLabels numbers the cubes of a volume, in cells of some size.
func blockLabels(side, cube, cellSize int, label func(number int) uint64) (data []byte) {
	across := (side + cube - 1) / cube
	for i := range side * side * side {
		z, y, x := i/side/side/cube, i/side%side/cube, i%side/cube
		data = binary.LittleEndian.AppendUint64(data, label((z*across+y)*across+x))[:len(data)+cellSize]
	}
	return data
}

// changingFrames repeats a frame of 12-bit pixels, and changes one in so many each time.
func changingFrames(r *rand.Rand, frames, pixels, oneIn int) []byte {
	var frame []byte
	for range pixels {
		frame = binary.LittleEndian.AppendUint16(frame, uint16(r.IntN(1<<12)))
	}
	data := bytes.Repeat(frame, frames)
	for range frames * pixels / oneIn {
		binary.LittleEndian.PutUint16(data[2*r.IntN(frames*pixels):], uint16(r.IntN(1<<12)))
	}
	return data
}

func floats(count int, value func(i int) float64) (data []byte) {
	for i := range count {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(value(i))))
	}
	return data
}

func TestRepetitiveDataTakesAboutAsManyBytesAsInNumcodecs(t *testing.T) {
	needsFullSpeed(t)
	r := rand.New(rand.NewPCG(4, 4))
	ids := r.Perm(256)
	arrays := []struct {
		name     string
		itemSize int
		raw      []byte
	}{
		{"labels in order", 8, blockLabels(64, 16, 8, func(n int) uint64 { return uint64(n%256 + 1) })},
		{"labels at random", 8, blockLabels(96, 16, 8, func(n int) uint64 { return uint64(ids[n%256] + 1) })},
		{"small labels", 2, blockLabels(50, 7, 2, func(n int) uint64 { return uint64(ids[n%256] * (n % 3)) })},
		{"frames, 1% changed", 2, changingFrames(r, 16, 500*500, 100)},
		{"small frames, 10% changed", 2, changingFrames(r, 5, 64*64, 10)},
		{"a repeated plane", 4, bytes.Repeat(floats(500*500, func(int) float64 { return r.Float64() }), 8)},
		{"a broadcast coordinate", 4, floats(1<<20, func(i int) float64 { return float64(i/700) / 4 })},
		{"a coordinate", 4, floats(50_000, func(i int) float64 { return float64(i)/4 - 90 })},
		{"a fine coordinate", 4, floats(25_000, func(i int) float64 { return 3.7 + float64(i)/100 })},
		{"a coordinate in short rows", 4, floats(62*62*62, func(i int) float64 { return float64(i / 62 % 62) })},
		{"a short repeated row", 4, bytes.Repeat(floats(512, func(int) float64 { return 280 + r.NormFloat64() }), 512)},
		{"a constant", 4, floats(1<<21, func(int) float64 { return 1.5 })},
		{"a few cells", 4, floats(100, func(i int) float64 { return float64(i % 7) })},
	}
	configs := []string{
		`{"id":"zstd","level":0}`, `{"id":"zstd","level":3}`, `{"id":"zstd","level":7}`,
		`{"id":"blosc","cname":"lz4","clevel":5,"shuffle":1}`, `{"id":"blosc","cname":"zstd","clevel":5,"shuffle":1}`,
		`{"id":"gzip","level":5}`, `{"id":"zlib","level":1}`,
	}
	var cases []peerCase
	for _, array := range arrays {
		for _, config := range configs {
			cases = append(cases, peerCase{Config: []byte(config), ItemSize: array.itemSize, raw: array.raw})
		}
	}
	exchange(t, "numcodecs", cases)
	for i, c := range cases {
		assert.LessOrEqual(t, len(c.ours), len(c.theirs)*5/4, "%s, %s", arrays[i/len(configs)].name, c.Config)
	}
}

func TestChainedStreamsHoldAnyData(t *testing.T) {
	needsFullSpeed(t)
	generator, c := sample.NewGenerator(), deflate{&gzipFormat, flate.NoCompression}
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		raw := make([]byte, sample.Length(r, 200_000))
		generator.Fill(r, raw)
		uncompressed := encode(t, c, raw)
		stored, err := deflate{c.format, 1 + int(seed%7)}.withChains(slices.Clone(uncompressed), raw)
		require.NoError(t, err)
		requireDecodes(t, c, stored, raw, fmt.Sprint("seed ", seed))
		if usual := encode(t, deflate{&gzipFormat, 1}, raw); len(usual) < len(raw)/2 {
			require.Less(t, len(stored), len(uncompressed), "seed %d: the stream was dropped as wrong", seed)
		}
	}
}
