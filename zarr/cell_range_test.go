package zarr

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPartOfAUnitReadsAsInTheWhole(t *testing.T) {
	const little, big = `{"name":"bytes","configuration":{"endian":"little"}}`, `{"name":"bytes","configuration":{"endian":"big"}}`
	const zstd = `{"name":"zstd","configuration":{"level":0,"checksum":false}}`
	const blosc = `{"name":"blosc","configuration":{"cname":"lz4","clevel":5,"shuffle":"shuffle","typesize":2,"blocksize":0}}`
	random, shape := rand.New(rand.NewPCG(1, 2)), []int64{40, 100, 100}
	for i, codecs := range [][]string{{little}, {big, zstd}, {little, blosc}, {transposing("[2,1,0]"), little, zstd}, {little, zstd, `{"name":"crc32c"}`}} {
		a := mustParse(t, v3Doc(`"uint16"`, "0", "[40,100,100]", codecs...))
		cells := NewBlock(shape, 2)
		for at := range cells.Data {
			cells.Data[at] = byte(at/999 + random.IntN(3))
		}
		chunk := openBytes(a, mustRewrite(t, a, nil, map[int64]*Block{0: cells}))
		spared := false
		for range 12 {
			part := Whole([]int64{1, 1, 1})
			for axis, size := range shape {
				part.Start[axis] = random.Int64N(size)
				part.Count[axis] = 1 + random.Int64N(min(size-part.Start[axis], 9))
			}
			read := &Block{Shape: shape, ItemSize: 2, Data: make([]byte, len(cells.Data))}
			require.NoError(t, chunk.ReadPart(0, read, part))
			require.Equal(t, cells.AppendWire(nil, part), read.AppendWire(nil, part), "%v of %v", part, codecs)
			spared = spared || !bytes.Equal(cells.Data, read.Data)
		}
		require.Equal(t, i < 3, spared, "whether %v decodes less than the whole", codecs)
	}
}
