package compactor_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

func TestPartsBuildTheFinerLevelsOfAPyramid(t *testing.T) {
	b, ctx, image := newBench(t), t.Context(), &api.ArrayRef{Path: "0"}
	b.replaceArray(image.Path, 64, 4)
	fill := func(start, count int64, value byte) {
		box := &api.Selection{Start: []int64{start}, Count: []int64{count}}
		b.apply(&api.Op{Kind: &api.Op_PutCells{PutCells: &api.PutCells{Array: image, Selection: box, Repeat: true}}}, []byte{value})
	}
	// inParts returns how many keys the commit took from the parts, and the last level.
	inParts := func(meanwhile func()) (uint64, []byte) {
		cut := must(b.journal.Cut())(t)
		must(b.Plan(ctx, cut, 4*1024, true))(t) // As for so many keys, a bundle has up to five.
		cut.Close()
		for part := range uint64(2) {
			must(compactor.RunPart(ctx, b.store, b.disk, part, 2))(t)
		}
		meanwhile()
		reused := b.commit(compactor.Commit{Ahead: must(b.PartResults(ctx))(t)}).ReusedKeys
		require.NoError(t, b.DropPlan(ctx))
		return reused, b.readArray(b.Head(), "3", 8)
	}
	fill(0, 64, 8)
	b.commit(compactor.Commit{})
	b.apply(&api.Op{Kind: &api.Op_Pyramid{Pyramid: &api.Pyramid{Array: image, Levels: new(uint32(3))}}}, nil)
	reused, cells := inParts(func() {})
	require.Equal(t, bytes.Repeat([]byte{8}, 8), cells)
	require.EqualValues(t, 8+4, reused, "the first two levels")

	fill(0, 32, 16)
	reused, cells = inParts(func() { fill(0, 4, 0) })
	require.Equal(t, []byte{8, 16, 16, 16, 8, 8, 8, 8}, cells)
	require.EqualValues(t, 8+4-2, reused, "all but the chunk that was written to again, and the one over it")
}
