package client_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestWritersAddToTheSameCellsAndEachKeyCountsOnce(t *testing.T) {
	ctx, store := t.Context(), fresh(t)
	u := create[int32](t, store, "u", zarr.Spec{Shape: dims(6), Chunks: dims(4), Fill: -1})
	require.NoError(t, parallel.Times(ctx, 8, 40, func(ctx context.Context, i int) error {
		return u.Combine(ctx, span(int64(i%2), int64(i%2)+4), []int32{1, 1, 1, 1}, zarr.Add, client.Key(fmt.Sprint("tile", i%20)))
	}))
	assert.Equal(t, []int32{10, 20, 20, 20, 10, -1}, readAll[int32](t, store, "u"))
	assert.ErrorIs(t, u.Combine(ctx, span(0, 4), []int32{1, 1, 1, 1}, zarr.Max, client.Key("tile0")), fault.Conflict)

	_, err := store.Apply(ctx,
		u.PutPoints([][]int64{{0}, {5}, {0}}, []int32{1, 2, 3}).Combined(zarr.Add),
		u.PutValue(span(0, 3), 15).Combined(zarr.Min),
		u.PutWhere(span(2, 5), []int32{7, 8, 9}, []bool{true, false, true}))
	require.NoError(t, err)
	assert.Equal(t, []int32{14, 15, 7, 20, 9, 2}, readAll[int32](t, store, "u"))
}

func TestAMaskFollowsItsCellsThroughSeveralFrames(t *testing.T) {
	const size = 3 << 19
	ctx, store := t.Context(), fresh(t)
	u := create[float32](t, store, "u", zarr.Spec{Shape: dims(2 * size), Chunks: dims(100_000), Compressor: "none"})
	where, want := make([]bool, size), make([]float32, 2*size)
	for i := range where {
		if where[i] = i%1000 < 7 && i/300_000 != 1; where[i] {
			want[1+2*i] = 2
		}
	}
	op := u.PutWhere(zarr.Region{Start: dims(1), Count: dims(size), Step: dims(2)}, slices.Repeat([]float32{1}, size), where).Combined(zarr.Add)
	_, err := store.Apply(ctx, op, op)
	require.NoError(t, err)
	assert.True(t, slices.Equal(want, readAll[float32](t, store, "u")))
}

func TestWhatCannotCombineIsRefused(t *testing.T) {
	ctx, store, spec := t.Context(), fresh(t), zarr.Spec{Shape: dims(2), Chunks: dims(2)}
	small, text := create[uint16](t, store, "small", spec), create[string](t, store, "text", spec)
	for cause, op := range map[string]client.Op{
		"could overflow": small.Put(span(0, 1), []uint16{1}).Combined(zarr.Add),
		`not by "sum"`:   small.Put(span(0, 1), []uint16{1}).Combined("sum"),
		"a mask of 1":    small.PutWhere(span(0, 2), []uint16{1, 2}, []bool{true}),
		"only numbers":   text.Put(span(0, 1), []string{"a"}).Combined(zarr.Max),
	} {
		_, err := store.Apply(ctx, small.PutValue(span(0, 2), 9), op)
		assert.ErrorIs(t, err, fault.Invalid)
		assert.ErrorContains(t, err, cause)
	}
	assert.Equal(t, []uint16{0, 0}, readAll[uint16](t, store, "small"))
}
