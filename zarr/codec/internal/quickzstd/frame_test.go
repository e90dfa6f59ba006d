package quickzstd

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/sample"
)

// newCheck returns a function that requires both sets of kernels to give one frame, which decodes
// to src. It reports whether the quick search made it.
func newCheck(t testing.TB) func(t testing.TB, src []byte) bool {
	portable := newEncoder(portableKernels())
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	t.Cleanup(decoder.Close)
	return func(t testing.TB, src []byte) bool {
		frame := Append(nil, src, true)
		require.True(t, bytes.Equal(frame, portable.appendFrame(nil, src, true, false)))
		decoded, err := decoder.DecodeAll(frame, nil)
		require.NoError(t, err)
		require.True(t, bytes.Equal(src, decoded))
		_, quick := portable.appendQuickly(nil, src)
		return quick && portable.suitsQuickSearch(src)
	}
}

func TestMixedDataOfAnyLength(t *testing.T) {
	r, check := rand.New(rand.NewPCG(1, 1)), newCheck(t)
	searches := map[bool]int{}
	for range 400 {
		searches[check(t, sample.Mixed(r, 1+r.IntN(1<<(r.IntN(2)*10+r.IntN(11)))))]++
	}
	assert.Greater(t, min(searches[false], searches[true]), 20)
}

func TestEdgesOfBlocksAndWindows(t *testing.T) {
	r, check := rand.New(rand.NewPCG(2, 2)), newCheck(t)
	noise := sample.Kinds()[1].Bytes(r, window+margin+1)
	for _, edge := range []int{quickBlock, window} {
		for _, past := range []int{-1, 0, 1, margin, margin + 1} {
			assert.True(t, check(t, noise[:edge+past]))
			assert.False(t, check(t, bytes.Repeat(noise[:1000], window/499)[:2*edge+past]))
		}
	}
	// The longest matches, at the farthest offsets, after the longest runs of literals.
	random := make([]byte, window)
	for i := range random {
		random[i] = byte(r.Uint32())
	}
	copy(random[window-3*quickBlock-20_000:], random[:2*quickBlock+20_000])
	assert.True(t, check(t, random))
	copy(random[window/2:], random[:window/2-maxBlock])
	assert.False(t, check(t, random))
}

func TestABlockOfOnlyTheShortestMatches(t *testing.T) {
	r, e := rand.New(rand.NewPCG(6, 6)), newEncoder(fastestKernels())
	src := []byte("abcd")
	e.parse.reset(0)
	for len(src) < maxBlock {
		at, offset := len(src), minMatch+r.IntN(min(len(src)-minMatch, 8)+1)
		src = append(src, src[at-offset:][:minMatch]...)
		e.parse.add(src, at, len(src), offset+baseOffset)
	}
	frame, coded := e.appendBlock(appendHeader(nil, len(src), false), src, e.parse.allLiterals(src), true)
	require.True(t, coded)
	decoded, err := zstd.DecodeTo(nil, frame)
	require.NoError(t, err)
	require.True(t, bytes.Equal(src, decoded))
}

func TestOnlyRepetitiveDataIsSearchedCarefully(t *testing.T) {
	r, check := rand.New(rand.NewPCG(3, 3)), newCheck(t)
	want := map[string]bool{"uint8": true, "uint16": true, "rounded float32": true, "random": true, "labels": false, "sparse": false}
	for _, kind := range sample.Kinds() {
		kept := check(t, kind.Bytes(r, 300_000))
		if expected, ok := want[kind.Name]; ok {
			assert.Equal(t, expected, kept, kind.Name)
		}
	}
}

func TestHuffmanCodesAreCompleteAndNarrow(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	var h huffman
	for range 2000 {
		counts := histogram{0: 1, 255: 1}
		for range r.IntN(1 << r.IntN(10)) {
			counts[r.IntN(256)] = 1 + r.Uint32N(1<<r.IntN(17))
		}
		h.setWidths(&counts)
		space := 0
		for value, width := range h.widths {
			if (width > 0) != (counts[value] > 0) || width > maxCodeWidth {
				require.Failf(t, "wrong width", "%d bits for a count of %d", width, counts[value])
			} else if width > 0 {
				space += 1 << (maxCodeWidth - width)
			}
		}
		require.Equal(t, 1<<maxCodeWidth, space)
	}
}

func FuzzFrames(f *testing.F) {
	r, check := rand.New(rand.NewPCG(5, 5)), newCheck(f)
	for _, kind := range sample.Kinds() {
		f.Add(kind.Bytes(r, 1000), uint64(0))
	}
	f.Fuzz(func(t *testing.T, start []byte, seed uint64) {
		check(t, append(sample.Mixed(rand.New(rand.NewPCG(seed, seed)), 1+int(seed*seed*997%200_000)), start...))
	})
}
