package client_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestWritersUpsertInAnyOrderThroughTheSameHandles(t *testing.T) {
	const count = 150
	ctx, store := t.Context(), fresh(t)
	day := create[int64](t, store, "day", zarr.Spec{Shape: dims(0), Chunks: dims(64), DimensionNames: []string{"day"}})
	u := create[int32](t, store, "u", zarr.Spec{Shape: dims(0, 2), Chunks: dims(4, 1), Shards: dims(16, 2), DimensionNames: []string{"day", "x"}})
	order := rand.New(rand.NewPCG(1, 1)).Perm(count)
	require.NoError(t, parallel.Times(ctx, 8, count+20, func(ctx context.Context, i int) error {
		label := int32(order[i%count])
		_, err := store.Apply(ctx, client.Upsert(day, []int64{int64(label)}, u.Rows(0, []int32{label, -label})))
		return err
	}))
	status, err := store.Status(ctx)
	require.NoError(t, err)
	assert.Positive(t, status.Version, "so many shifts are compacted along the way")

	result, err := store.Apply(ctx, client.Upsert(day, []int64{count, 7}, u.Rows(0, []int32{count, -count, 7, -7})), client.Drop("", "day", 0, 2))
	require.NoError(t, err)
	assert.Equal(t, client.Result{Inserted: 1, Dropped: 2}, result)
	assert.ErrorIs(t, u.Write(ctx, zarr.Whole(dims(1, 1)), []int32{1}), fault.Stale)
	require.NoError(t, store.Move(ctx, "/u", "g/v"))
	var want []int32
	for label := int32(2); label <= count; label++ {
		want = append(want, label, -label)
	}
	assert.Equal(t, want, readAll[int32](t, store, "g/v"))

	_, err = store.Apply(ctx, client.Upsert(day, []int64{1, 2}, u.Rows(0, []int32{1, 1})))
	assert.ErrorContains(t, err, "a row for each label")
	dropped, err := store.Drop(ctx, "/", "day", -3, client.End)
	require.NoError(t, err)
	assert.EqualValues(t, 3, dropped)
}
