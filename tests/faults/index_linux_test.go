package faults_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The index of a million pieces is larger than the temporary folder.
func TestManySmallWritesNeedNoRoomInTheTemporaryFolder(t *testing.T) {
	onSmallDisk(t, func(s *site, _ func() func()) {
		const rows, columns = 100_000, 10
		ctx, temporary := t.Context(), t.TempDir()
		mountMemory(t, temporary, "size=4m")
		t.Setenv("TMPDIR", temporary)
		s.serve()
		store, err := client.Connect(ctx, s.path)
		require.NoError(t, err)
		defer store.Close(ctx)
		u, err := client.CreateArray[int8](ctx, store, "u", zarr.Spec{Shape: []int64{rows, columns}, Chunks: []int64{rows / 10, 1}})
		require.NoError(t, err)
		writer, want := store.Writer(), make([]int8, rows*columns)
		for i := range want {
			want[i] = int8(i % 101)
		}
		for row := range int64(rows) {
			require.NoError(t, writer.Add(ctx, u.Put(zarr.Box([]int64{row, 0}, []int64{1, columns}), want[row*columns:][:columns])))
		}
		require.NoError(t, writer.Close(ctx))
		got, err := u.Read(ctx, zarr.Whole(u.Shape()))
		require.NoError(t, err)
		require.True(t, slices.Equal(want, got))
	})
}
