package engine

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestFillingAnEmptyArrayLooksAtNoChunkAndMakesNoCells(t *testing.T) {
	const chunks, chunkSize = 10_000, 1 << 30
	disk := simfs.New(simfs.Options{})
	r := start(t, disk, Options{})
	defer r.leave()
	documents := must(zarr.Spec{Shape: []int64{chunks * chunkSize}, Chunks: []int64{chunkSize}, DataType: "uint8"}.Documents())(t)
	require.NoError(t, r.putDocument(zarr.V3Document, documents[zarr.V3Document]))
	r.compact()
	var operations atomic.Int64
	disk.SetHook(func(op simfs.Op) error {
		if op.Kind != simfs.Read {
			operations.Add(1)
		}
		return nil
	})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fill := &api.PutCells{Selection: &api.Selection{Start: []int64{0}, Count: []int64{chunks * chunkSize}}, Repeat: true}
	require.NoError(t, r.apply(&api.Op{Kind: &api.Op_PutCells{PutCells: fill}}, []byte{0}))
	r.compact()
	runtime.ReadMemStats(&after)
	assert.Less(t, operations.Load(), int64(chunks/2), "a look at each chunk takes four")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(chunkSize))

	view := must(r.Journal().View())(t)
	defer view.Close()
	assert.Empty(t, must(view.Missing(t.Context(), nil))(t))
}
