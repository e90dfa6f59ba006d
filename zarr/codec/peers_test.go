package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/sample"
)

type peerCase struct {
	Config            json.RawMessage
	ItemSize          int
	raw, ours, theirs []byte
}

// exchange has a peer decode what we encode, and decodes what the peer encodes.
func exchange(t *testing.T, peer string, cases []peerCase) {
	t.Helper()
	folder := t.TempDir()
	path := func(i int, suffix string) string { return filepath.Join(folder, fmt.Sprint(i, ".", suffix)) }
	for i := range cases {
		c := &cases[i]
		if c.ours == nil {
			c.ours = encode(t, open(t, string(c.Config), c.ItemSize), c.raw)
		}
		require.NoError(t, os.WriteFile(path(i, "raw"), c.raw, 0o600))
		require.NoError(t, os.WriteFile(path(i, "ours"), c.ours, 0o600))
	}
	list, err := json.Marshal(cases)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "cases.json"), list, 0o600))
	python := cmp.Or(os.Getenv("ZJ_PYTHON"), "../../.venv/bin/python")
	output, err := exec.CommandContext(t.Context(), python, "testdata/peers.py", peer, folder).CombinedOutput()
	require.NoError(t, err, "%s", output)
	for i := range cases {
		c := &cases[i]
		about := fmt.Sprintf("%s, %d bytes in cells of %d", c.Config, len(c.raw), c.ItemSize)
		decoded, err := os.ReadFile(path(i, "decoded"))
		require.NoError(t, err)
		require.True(t, bytes.Equal(c.raw, decoded), about)
		c.theirs, err = os.ReadFile(path(i, "theirs"))
		require.NoError(t, err)
		requireDecodes(t, open(t, string(c.Config), c.ItemSize), c.theirs, c.raw, about)
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func mixedCase(r *rand.Rand, config string, itemSize int) peerCase {
	cells := 1 + r.IntN(max(1<<pick(r, 3, 8, 12, 16, 18, 19)/itemSize, 1))
	if r.IntN(2) == 0 {
		cells += -cells & 7 // only then does the bit shuffle apply
	}
	return peerCase{Config: []byte(config), ItemSize: itemSize, raw: sample.Mixed(r, cells*itemSize)}
}

func bloscConfig(r *rand.Rand, name string) string {
	return fmt.Sprintf(`{"id":"blosc","cname":%q,"clevel":%d,"shuffle":%d,"blocksize":%d}`,
		name, r.IntN(10), r.IntN(4)-1, pick(r, 0, 0, 0, 1, 128, 1000, 4096, 70001))
}

func TestNumcodecsAgrees(t *testing.T) {
	needsFullSpeed(t)
	r := rand.New(rand.NewPCG(1, 1))
	var cases []peerCase
	for _, config := range everyCodec() {
		for range 8 {
			cases = append(cases, mixedCase(r, config, 4))
		}
	}
	for _, fill := range []byte{0, 0xff} { // the corners of ones' complement sums, at an odd length
		cases = append(cases, peerCase{Config: []byte(`{"id":"fletcher32"}`), ItemSize: 1, raw: bytes.Repeat([]byte{fill}, 1<<21+1)})
	}
	for range 400 {
		config := bloscConfig(r, pick(r, "lz4", "lz4hc", "zstd", "zlib", "blosclz"))
		if r.IntN(4) == 0 { // then the data may end within a cell
			config = fmt.Sprintf(`{"typesize":%d,%s`, 1+r.IntN(20), config[1:])
		}
		cases = append(cases, mixedCase(r, config, pick(r, 1, 2, 4, 8, 3, 12, 16, 17, 255, 300)))
	}
	for range 100 {
		cases = append(cases, mixedCase(r, `{"id":"zstd","level":0,"checksum":true}`, 1))
	}
	exchange(t, "numcodecs", cases)
	for _, c := range cases {
		if _, fixed := Overhead(open(t, string(c.Config), c.ItemSize)); fixed {
			assert.True(t, bytes.Equal(c.theirs, c.ours), "%s", c.Config)
		}
	}
}

func TestTensorStoreAgrees(t *testing.T) {
	needsFullSpeed(t)
	r := rand.New(rand.NewPCG(2, 2))
	large := sample.Kinds()[1].Bytes(r, 9<<20)
	cases := []peerCase{{Config: []byte(`{"id":"zstd","level":0}`), ItemSize: 2, raw: large}}
	for range 12 {
		configs := []string{`{"id":"zstd","level":0}`, `{"id":"zstd","level":5}`, `{"id":"gzip"}`, `{"id":"zlib"}`, `{"id":"bz2"}`}
		for _, c := range bloscCompressors {
			configs = append(configs, bloscConfig(r, c.name))
		}
		for _, config := range configs {
			cases = append(cases, mixedCase(r, config, pick(r, 1, 2, 4, 8)))
		}
	}
	exchange(t, "tensorstore", cases)
}

func TestDefaultZstdIsAboutAsSmallAsLibzstd(t *testing.T) {
	needsFullSpeed(t)
	r := rand.New(rand.NewPCG(3, 3))
	var cases []peerCase
	var names []string
	add := func(name string, raw []byte) {
		cases = append(cases, peerCase{Config: []byte(`{"id":"zstd","level":0}`), ItemSize: 1, raw: raw})
		names = append(names, name)
	}
	for _, kind := range sample.Kinds() {
		add(kind.Name, kind.Bytes(r, 32<<10))
		add(kind.Name, kind.Bytes(r, 1<<20))
		add(kind.Name+", repeated", bytes.Repeat(kind.Bytes(r, 300_000), 3))
	}
	exchange(t, "numcodecs", cases)
	const headers = 100
	for i, c := range cases {
		assert.LessOrEqual(t, len(c.ours), len(c.theirs)*11/10+headers, "%s, %d bytes", names[i], len(c.raw))
	}
}
