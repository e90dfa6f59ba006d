package zarr

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func randomBlock(rng *rand.Rand, shape []int64, itemSize int) *Block {
	b := NewBlock(shape, itemSize)
	for i := range b.Data {
		b.Data[i] = byte(rng.Uint32())
	}
	for i := range b.Items {
		b.Items[i] = bytes.Repeat([]byte{byte('a' + rng.IntN(26))}, rng.IntN(5))
	}
	return b
}

func wireOf(b *Block) []byte { return b.AppendWire(nil, Whole(b.Shape)) }

func TestBlocksAgreeWithCellByCellAccess(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 2000 {
		shape, r := randomRegion(rng)
		size := []int{0, 1, 2, 3, 4, 8, 16}[rng.IntN(7)]
		b, part := randomBlock(rng, shape, size), randomBlock(rng, r.Count, size)
		model, err := ParseBlock(shape, size, wireOf(b))
		require.NoError(t, err)

		Copy(b, r, part, Whole(r.Count))
		for i, cell := range cellsOf(r, shape) {
			model.SetItem(cell, part.Item(int64(i)))
		}
		require.Equal(t, wireOf(model), wireOf(b))
		require.Equal(t, append([]byte("x"), wireOf(part)...), b.AppendWire([]byte("x"), r))

		item, uniform := randomBlock(rng, nil, size).Item(0), true
		b.Fill(r, item)
		for _, cell := range cellsOf(r, shape) {
			model.SetItem(cell, item)
		}
		require.Equal(t, wireOf(model), wireOf(b))
		for cell := range Cells(shape) {
			uniform = uniform && bytes.Equal(model.Item(cell), item)
		}
		require.Equal(t, uniform, b.IsAll(item))
	}
}

func TestTransposeMovesEveryCell(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for range 100 {
		rank := 2 + rng.IntN(3)
		shape, order := randomAxes(rng, rank, []int64{80, 40, 6}[rank-2]), rng.Perm(rank)
		u := unitCodec{order: order}
		src := randomBlock(rng, shape, rng.IntN(4))
		got, want := NewBlock(shape, src.ItemSize), NewBlock(shape, src.ItemSize)
		transpose(got, order, src, u.arrayOrder())
		for cell := range Cells(shape) {
			want.SetItem(Ravel(permute(Unravel(cell, shape), order), permute(shape, order)), src.Item(cell))
		}
		require.Equal(t, wireOf(want), wireOf(got))
	}
}
