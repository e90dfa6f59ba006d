package client_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestLargeWritesAndScansFollowARectilinearGrid(t *testing.T) {
	ctx, store, lengths := t.Context(), fresh(t), dims(31, 28, 31, 30)
	u := create[int32](t, store, "u", zarr.Spec{Shape: dims(110, 40_000), Chunks: dims(1, 15_000), ChunkLengths: [][]int64{lengths, nil}})
	assert.Equal(t, dims(31, 15_000), u.Info().Chunks)
	assert.Equal(t, []zarr.Run{{Length: 15_000}}, u.Info().ChunkLengths[1])
	assert.Len(t, u.Info().ChunkLengths[0], len(lengths))

	values := make([]int32, 110*40_000)
	for i := range values {
		values[i] = int32(i)
	}
	require.NoError(t, u.Write(ctx, zarr.Whole(u.Shape()), values))
	assert.Equal(t, values, readAll[int32](t, store, "u"))
	assert.Equal(t, values, readAll[int32](t, compacted(t, store), "u"))
}

func TestAJobThatGrowsARectilinearArrayMeetsOtherChunks(t *testing.T) {
	ctx, location := t.Context(), filepath.Join(t.TempDir(), "data.zarr")
	store := open(t, location, client.WithoutCompaction())
	u := create[int32](t, store, "u", zarr.Spec{Shape: dims(3), Chunks: dims(1), ChunkLengths: [][]int64{{2, 1}}})
	jobs := map[string]*client.Job{}
	for name, put := range map[string]client.Op{
		"box":    u.Put(span(2, 8), []int32{1, 2, 3, 4, 5, 6}),
		"points": u.PutPoints([][]int64{{6}}, []int32{9}),
	} {
		job, err := store.Job(ctx, name)
		require.NoError(t, err)
		apply(t, job.Tree, client.Append(u.EmptyRows(0, 5)), put) // assumes one new chunk, of 5 cells
		jobs[name] = job
	}
	require.NoError(t, u.Resize(ctx, dims(5)))
	require.NoError(t, u.Resize(ctx, dims(3)))

	require.ErrorIs(t, jobs["points"].Commit(ctx), fault.Conflict)
	require.NoError(t, jobs["box"].Commit(ctx))
	require.NoError(t, store.Close(ctx))

	store = open(t, location) // the index is rebuilt from the log
	want := []int32{0, 0, 1, 2, 3, 4, 5, 6}
	assert.Equal(t, want, readAll[int32](t, store, "u"))
	assert.Equal(t, want, readAll[int32](t, compacted(t, store), "u"))
}
