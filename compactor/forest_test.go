package compactor_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// The levels of a small image get smaller chunks. Once it has grown, a chunk of one level may lie under two of the next.
// Only one of those waits for it, so the other reads the finer chunks while they are being forgotten.
func TestLevelsWhoseChunksDoNotLineUpAreRightWhenBuiltSideBySide(t *testing.T) {
	const chunk, chunks, levels, window = 2 * 2001, 200, 2, 4
	for seed := range uint8(4) {
		b, image, cells := newBench(t), &api.ArrayRef{Path: "0"}, make([]byte, chunks*chunk)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(cells)
		shape := []int64{chunks * chunk}
		b.replaceArray(image.Path, chunk, chunk)
		b.apply(&api.Op{Kind: &api.Op_Pyramid{Pyramid: &api.Pyramid{Array: image, Levels: new(uint32(levels)), Method: "max"}}}, nil)
		b.apply(&api.Op{Kind: &api.Op_Resize{Resize: &api.Resize{Array: image, Shape: shape}}}, nil)
		b.apply(&api.Op{Kind: &api.Op_PutCells{PutCells: &api.PutCells{Array: image, Selection: &api.Selection{Start: []int64{0}, Count: shape}}}}, cells)
		b.commit(compactor.Commit{})

		var want []byte
		for under := range slices.Chunk(cells, window) {
			want = append(want, slices.Max(under))
		}
		require.Equal(t, want, b.readArray(b.Head(), "2", int64(len(want))), "seed %d", seed)
	}
}
