package codec

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/sample"
)

// slicedCases returns data of all kinds, each encoded in slices. Every slice must also decode on its own.
func slicedCases(t *testing.T) (cases []peerCase) {
	r := rand.New(rand.NewPCG(1, 2))
	for len(cases) < 120 {
		config := pick(r, `{"id": "zstd", "level": 0}`, `{"id": "zstd", "level": 0}`,
			`{"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}`,
			`{"id": "blosc", "cname": "zstd", "clevel": 3, "shuffle": 2, "blocksize": 0}`,
			`{"id": "blosc", "cname": "blosclz", "clevel": 5, "shuffle": 0, "blocksize": 4096}`)
		c := peerCase{Config: json.RawMessage(config), ItemSize: pick(r, 1, 2, 4, 8)}
		size := 8 * (1024 + r.IntN(1<<pick(r, 10, 14, 16)))
		if c.raw = sample.Mixed(r, size); r.IntN(4) == 0 { // Short periods bring out the offsets that a frame starts with.
			c.raw = bytes.Repeat([]byte{1, 1, 1, 1, 1, 1, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 9}, size)[:size]
		}
		slicer := open(t, config, c.ItemSize).(Slicer)
		ways := slicer.Slicings(size, 8*(256+r.IntN(256)))
		if len(ways) == 0 {
			continue
		}
		how := pick(r, ways...)
		stored := make([][]byte, how.Count())
		for i := range stored {
			var err error
			stored[i], err = slicer.EncodeSlice(how.Of(c.raw, i), how)
			require.NoError(t, err)
		}
		head, tail, ok := slicer.Enclose(stored, how)
		if !ok {
			continue
		}
		c.ours = slices.Concat(head, slices.Concat(stored...), tail)
		bounds, ok := slicer.Split(c.ours, how)
		require.True(t, ok)
		decoded := make([]byte, size)
		for i := range stored {
			require.NoError(t, slicer.DecodeSlice(how.Of(decoded, i), c.ours[bounds[i]:bounds[i+1]], how))
		}
		require.True(t, bytes.Equal(c.raw, decoded), "%s in %v", config, how)
		requireDecodes(t, slicer.(Codec), c.ours, c.raw, config)
		cases = append(cases, c)
	}
	return cases
}

func TestPeersDecodeSlices(t *testing.T) {
	cases := slicedCases(t)
	exchange(t, "numcodecs", cases)
	exchange(t, "tensorstore", cases)
}

func TestSplitRefusesOtherLayouts(t *testing.T) {
	raw := sample.Mixed(rand.New(rand.NewPCG(1, 2)), 1<<20)
	for _, config := range []string{`{"id": "zstd"}`, `{"id": "blosc"}`} {
		c := open(t, config, 4)
		whole, slicer := encode(t, c, raw), c.(Slicer)
		for _, stored := range [][]byte{whole, whole[:len(whole)/2], nil} {
			_, ok := slicer.Split(stored, slicer.Slicings(len(raw), 4096)[0])
			require.False(t, ok, config)
		}
	}
}
