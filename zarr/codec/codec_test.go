package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/sample"
)

func everyCodec() []string {
	return []string{
		`{"id":"zstd"}`, `{"id":"zstd","level":-5,"checksum":true}`, `{"id":"zstd","level":7,"checksum":true}`,
		`{"id":"gzip","level":5}`, `{"id":"zlib","level":-1}`, `{"id":"zlib","level":0}`, `{"id":"bz2","level":2}`,
		`{"id":"lz4"}`, `{"id":"lz4","acceleration":20}`, `{"id":"blosc"}`, `{"id":"blosc","cname":"zstd","shuffle":2}`,
		`{"id":"crc32c"}`, `{"id":"crc32c","location":"start"}`, `{"id":"crc32"}`, `{"id":"crc32","location":"end"}`,
		`{"id":"adler32"}`, `{"id":"fletcher32"}`, `{"id":"shuffle"}`, `{"id":"shuffle","elementsize":0}`,
	}
}

func open(t testing.TB, config string, itemSize int) Codec {
	t.Helper()
	var id v2ID
	require.NoError(t, json.Unmarshal([]byte(config), &id))
	c, err := New(id.ID, []byte(config), itemSize)
	require.NoError(t, err)
	return c
}

func encode(t testing.TB, c Codec, raw []byte) []byte {
	t.Helper()
	stored, err := c.Encode([]byte("overwritten"), raw)
	require.NoError(t, err)
	return stored
}

// requireDecodes decodes with no room, with exactly enough, and under a limit that is too low.
func requireDecodes(t *testing.T, c Codec, stored, raw []byte, about string) {
	t.Helper()
	decoded, err := c.Decode(nil, stored, math.MaxInt)
	require.NoError(t, err, about)
	require.True(t, bytes.Equal(raw, decoded), about)

	const guard = 64
	memory := bytes.Repeat([]byte{0xa5}, len(raw)+guard)
	decoded, err = c.Decode(memory[:len(raw):len(raw)], stored, len(raw))
	require.NoError(t, err, about)
	require.True(t, bytes.Equal(raw, memory[:len(decoded)]), about)
	require.Equal(t, bytes.Repeat([]byte{0xa5}, guard), memory[len(raw):], about)
	if len(raw) > 0 {
		require.Same(t, &memory[0], &decoded[0], about)
		for _, dst := range [][]byte{nil, memory} {
			_, err = c.Decode(dst, stored, len(raw)-1)
			require.ErrorIs(t, err, fault.Damaged, about)
		}
	}
}

// needsFullSpeed leaves a test to the ordinary run. It would take minutes under the race detector, and shares nothing.
func needsFullSpeed(t *testing.T) {
	if testing.Short() {
		t.Skip("runs without -short")
	}
}

func TestRoundTrips(t *testing.T) {
	needsFullSpeed(t)
	r := rand.New(rand.NewPCG(4, 4))
	for _, config := range everyCodec() {
		c := open(t, config, 4)
		for _, size := range []int{0, 4, 124, 128, 1024, 16 << 10, 200_000} {
			raw := sample.Mixed(r, size)
			stored := encode(t, c, raw)
			requireDecodes(t, c, stored, raw, fmt.Sprint(config, size))
			if overhead, fixed := Overhead(c); fixed {
				assert.Len(t, stored, size+overhead, config)
			}
		}
	}
}

func TestOneCodecServesManyGoroutines(t *testing.T) {
	for _, config := range everyCodec() {
		c := open(t, config, 4)
		var group sync.WaitGroup
		for seed := range uint64(6) {
			group.Go(func() {
				raw := sample.Mixed(rand.New(rand.NewPCG(seed, 5)), 80_000)
				stored, err := c.Encode(nil, raw)
				assert.NoError(t, err)
				decoded, err := c.Decode(nil, stored, len(raw))
				assert.NoError(t, err)
				assert.True(t, bytes.Equal(raw, decoded), config)
			})
		}
		group.Wait()
	}
}

func TestSpellingsOfOneConfiguration(t *testing.T) {
	for _, c := range []struct{ name, config, v2 string }{
		{"zstd", ``, `{"id":"zstd","level":0,"checksum":false}`},
		{"numcodecs.zstd", `{"level":3.0,"checksum":null}`, `{"id":"zstd","level":3}`},
		{"numcodecs.zlib", `{"level":"4"}`, `{"id":"zlib","level":4}`},
		{"crc32c", `null`, `{"id":"crc32c","location":"end"}`},
		{"numcodecs.crc32", `{"location":null}`, `{"id":"crc32","location":"start"}`},
		{"blosc", `{"shuffle":"bitshuffle","typesize":1}`, `{"id":"blosc","shuffle":-1,"typesize":null}`},
		{"blosc", `{"shuffle":"noshuffle"}`, `{"id":"blosc","shuffle":false}`},
	} {
		got, err := New(c.name, []byte(c.config), 1)
		require.NoError(t, err)
		assert.Equal(t, open(t, c.v2, 1), got, c.v2)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct{ name, config, cause string }{
		{"numcodecs.lzma", `{}`, "lzma"},
		{"zstd", `{"dictionary":"x"}`, "dictionary"},
		{"gzip", `{"level":1.5}`, "1.5"},
		{"blosc", `{"cname":"brotli"}`, "brotli"},
		{"blosc", `{"shuffle":3}`, "shuffle 3"},
		{"crc32", `{"location":"middle"}`, "middle"},
	} {
		_, err := New(c.name, []byte(c.config), 1)
		require.ErrorIs(t, err, fault.Unsupported)
		assert.ErrorContains(t, err, c.cause)
	}
	_, err := open(t, `{"id":"shuffle"}`, 1).Encode(nil, make([]byte, 5))
	assert.ErrorIs(t, err, fault.Invalid)
}

func TestTruncationIsDamage(t *testing.T) {
	needsFullSpeed(t)
	raw := sample.Kinds()[1].Bytes(rand.New(rand.NewPCG(6, 6)), 1200)
	for _, config := range everyCodec() {
		c := open(t, config, 2)
		if _, ok := c.(shuffleFilter); ok {
			continue // it stores no length
		}
		stored := encode(t, c, raw)
		for n := range stored {
			_, err := c.Decode(nil, stored[:n], len(raw))
			require.ErrorIs(t, err, fault.Damaged, "%s cut to %d", config, n)
		}
	}
}

func TestHugeDeclaredSizesAllocateLittle(t *testing.T) {
	const huge = 1 << 30
	raw := sample.Kinds()[1].Bytes(rand.New(rand.NewPCG(7, 7)), 100_000)
	for config, sizeFields := range map[string][]int{
		`{"id":"zstd"}`: {5}, `{"id":"lz4"}`: {0}, `{"id":"blosc"}`: {4}, `{"id":"blosc","cname":"zstd"}`: {4, 8},
	} {
		c := open(t, config, 2)
		stored := encode(t, c, raw)
		for _, at := range sizeFields {
			binary.LittleEndian.PutUint32(stored[at:], huge)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := c.Decode(nil, stored, 2*huge)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, fault.Damaged, config)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20), config)
	}
}

func TestZstdFramesDeclareSizeAndChecksum(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 8))
	for _, size := range []int{0, 100, 50_000, 5 << 20} {
		raw := sample.Kinds()[0].Bytes(r, size)
		for _, c := range []zstdCodec{{0, false}, {0, true}, {3, false}, {3, true}} {
			stored := encode(t, c, raw)
			var header zstd.Header
			require.NoError(t, header.Decode(stored))
			assert.True(t, header.HasFCS)
			assert.EqualValues(t, size, header.FrameContentSize)
			if size > 0 {
				assert.Equal(t, c.checksum, header.HasCheckSum)
				stored[len(stored)-1]++
				_, err := c.Decode(nil, stored, size)
				assert.True(t, err != nil || !c.checksum)
			}
		}
	}
}

func TestZstdReadsStreamedAndJoinedFrames(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 9))
	skippable := []byte{0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 'h', 'i'}
	for _, kind := range sample.Kinds() {
		raw := kind.Bytes(r, 400_000)
		var unsized bytes.Buffer
		w, err := zstd.NewWriter(&unsized)
		require.NoError(t, err)
		require.NoError(t, writeAll(w, raw))
		requireDecodes(t, zstdCodec{}, unsized.Bytes(), raw, kind.Name)
		joined := slices.Concat(encode(t, zstdCodec{}, raw), skippable, unsized.Bytes())
		requireDecodes(t, zstdCodec{}, joined, slices.Concat(raw, raw), kind.Name)
	}
}
