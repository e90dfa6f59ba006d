package merge

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestForgettingAChunkFreesOnlyTheUnitsThatNobodyIsReading(t *testing.T) {
	r := NewReductions()
	blocks := []*zarr.Block{zarr.NewBlock([]int64{8}, 1), zarr.NewBlock([]int64{8}, 1)}
	for unit, block := range blocks {
		r.put("c/0", int64(unit), keptUnit{Block: block})
		r.giveBack(r.borrow("c/0", int64(unit)))
	}
	r.borrow("c/0", 1)
	stillRead := r.borrow("c/0", 1)
	r.giveBack(stillRead)

	(&View{reductions: r}).Forget("c/0")
	require.Nil(t, blocks[0].Data)
	require.Len(t, stillRead.Data, 8)
	require.Nil(t, r.borrow("c/0", 1).Block)
}
