package shuffle

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// eachShape calls check with random data of many lengths, which may end within a cell.
func eachShape(check func(src []byte, size, cells int)) {
	r := rand.NewChaCha8([32]byte{})
	for size := 1; size <= 17; size++ {
		for _, cells := range []int{0, 1, 8, 31, 32, 33, 96, 264, 2*tileCells + 40} {
			for _, rest := range []int{0, size - 1} {
				src := make([]byte, cells*size+rest)
				_, _ = r.Read(src) // never fails
				check(src, size, cells)
			}
		}
	}
}

func TestBytesMatchTheDefinitionAndThePortableLoops(t *testing.T) {
	eachShape(func(src []byte, size, cells int) {
		want, got := bytes.Clone(src), make([]byte, len(src))
		for i, value := range src[:cells*size] {
			want[i%size*cells+i/size] = value
		}
		Bytes(got, src, size)
		require.Equal(t, want, got)
		UndoBytes(got, want, size)
		require.Equal(t, src, got)

		splitPortable(got, src, size, 0, cells)
		require.Equal(t, want, got)
		joinPortable(got, want, size, 0, cells)
		require.Equal(t, src, got)
	})
}

func TestBitsMatchTheDefinitionAndThePortableLoop(t *testing.T) {
	eachShape(func(src []byte, size, cells int) {
		want, got, scratch := bytes.Clone(src), make([]byte, len(src)), make([]byte, len(src))
		if cells%8 == 0 {
			clear(want[:cells*size])
			for from := range 8 * cells * size {
				to := from%(8*size)*cells + from/(8*size)
				want[to/8] |= src[from/8] >> (from % 8) & 1 << (to % 8)
			}
		}
		Bits(got, src, scratch, size)
		require.Equal(t, want, got)
		UndoBits(got, want, scratch, size)
		require.Equal(t, src, got)

		transpose(got)
		transposePortable(got)
		require.Equal(t, src, got)
	})
}
