package codec

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/sample"
)

// checkAnyInput requires a clean error, or else a result that does not depend on what dst held.
func checkAnyInput(t *testing.T, c Codec, stored []byte) {
	t.Helper()
	const limit = 1 << 16
	decoded, err := c.Decode(nil, stored, limit)
	if err != nil {
		require.ErrorIs(t, err, fault.Damaged)
		return
	}
	require.LessOrEqual(t, len(decoded), limit)
	requireDecodes(t, c, stored, decoded, "")
}

func fuzzSeed() []byte {
	return bytes.Repeat(sample.Kinds()[2].Bytes(rand.New(rand.NewPCG(10, 10)), 300), 4)
}

func FuzzBlosc(f *testing.F) {
	for _, c := range bloscCompressors {
		for shuffle := range 3 {
			config := fmt.Sprintf(`{"id":"blosc","cname":%q,"shuffle":%d,"blocksize":512}`, c.name, shuffle)
			f.Add(encode(f, open(f, config, 4), fuzzSeed()))
		}
	}
	f.Add(encode(f, open(f, `{"id":"blosc"}`, 4), []byte("copied")))
	f.Fuzz(func(t *testing.T, stored []byte) { checkAnyInput(t, blosc{}, stored) })
}

func FuzzDecoders(f *testing.F) {
	var codecs []Codec
	for i, config := range everyCodec() {
		codecs = append(codecs, open(f, config, 4))
		f.Add(uint(i), encode(f, codecs[i], fuzzSeed()))
	}
	f.Fuzz(func(t *testing.T, i uint, stored []byte) { checkAnyInput(t, codecs[i%uint(len(codecs))], stored) })
}
