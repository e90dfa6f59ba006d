package client_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestAPyramidFollowsALargeWriteAndASmallOne(t *testing.T) {
	const size, chunk = 3 << 20, 1 << 16
	ctx, store := t.Context(), fresh(t)
	image := create[uint16](t, store, "0", zarr.Spec{Shape: dims(size), Chunks: dims(chunk)})
	levels, err := store.Pyramid(ctx, "0", client.Pyramid{Levels: 2})
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2"}, levels)

	// A write of several frames encodes its chunks at once, and reduces them before that.
	require.NoError(t, image.Write(ctx, span(0, size), slices.Repeat([]uint16{2, 4, 6, 8}, size/4)))
	require.NoError(t, image.Write(ctx, span(0, 2), []uint16{10, 12}))
	want := slices.Repeat([]uint16{5}, size/4)
	want[0] = 9
	assert.True(t, slices.Equal(want, readAll[uint16](t, store, "2")))
	compaction, err := store.Compact(ctx)
	require.NoError(t, err)
	assert.True(t, slices.Equal(want, readAll[uint16](t, store, "2")))

	require.NoError(t, image.Write(ctx, span(chunk, chunk+1), []uint16{0}))
	for path, changed := range map[string]zarr.Region{"0": span(chunk, 2*chunk), "2": span(0, chunk)} {
		regions, err := store.Changed(ctx, path, fmt.Sprint(compaction.Version))
		require.NoError(t, err)
		assert.Equal(t, []zarr.Region{changed}, regions)
	}
	_, err = store.Pyramid(ctx, "1", client.Pyramid{})
	require.ErrorIs(t, err, fault.Invalid)
	assert.ErrorContains(t, err, "Store.RemovePyramid")
}
