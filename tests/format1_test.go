package tests_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestFormat1(t *testing.T) {
	eachKeptStore(t, "testdata/format1.tar.gz", func(t *testing.T, location string, zarrFormat int) {
		checkFormat1Versions(t, location)
		checkFormat1Journal(t, location)
		checkFormat1Versions(t, location)
		const script = "import sys, zarr; g = zarr.open_group(sys.argv[1]); print(g.metadata.zarr_format, g['u'][:].tolist(), g['g/day'][:].tolist())"
		require.Equal(t, fmt.Sprintln(zarrFormat, "[100, 20, 30, 41, 51, 61, 70, 80, 0, 0] ['Montag', 'größer']"), runPython(t, "", script, location))
	})
}

// checkFormat1Versions needs no owner, and so reads the files as they were made.
func checkFormat1Versions(t *testing.T, location string) {
	ctx := t.Context()
	history := must(client.OpenHistory(ctx, location))(t)
	defer history.Close()
	for version, want := range map[string][]int32{
		"0": {1, 2, 3, 4, 5, 6}, "1": {1, 20, 30, 4, 5, 6}, "first": {1, 20, 30, 4, 5, 6}, "3": {1, 20, 30, 41, 5, 6},
	} {
		require.Equal(t, want, readWhole[int32](t, must(history.At(ctx, version))(t), "u"), version)
	}
	require.Equal(t, []string{"Montag"}, readWhole[string](t, must(history.At(ctx, "first"))(t), "g/day"))
	_, err := history.At(ctx, "2")
	require.ErrorIs(t, err, fault.NotFound, "it was collected")
	messages := map[uint64]string{}
	for version, err := range history.Log(ctx) {
		messages[must(version, err)(t).Number] = version.Message
	}
	require.Equal(t, "two cells and a day", messages[1])
	require.Empty(t, must(history.Verify(ctx))(t).Problems)
}

func checkFormat1Journal(t *testing.T, location string) {
	ctx := t.Context()
	require.FileExists(t, location+".journal/inbox/1/ticket")
	require.NoDirExists(t, location+".journal/manifests/4", "all after version 3 is waiting")
	store := must(zarrjournal.Open(ctx, location, client.WithoutCompaction()))(t)
	defer store.Close(ctx)
	require.Equal(t, []int32{1, 20, 30, 41, 51, 61, 70, 80, 0, 0}, readWhole[int32](t, store, "u"), "the waiting writes, then the spool")
	require.Equal(t, map[string]any{"units": "K"}, must(store.Attributes(ctx, "u"))(t))
	require.Equal(t, []zarr.Region{cells(8, 2)}, must(store.Missing(ctx, "u"))(t))

	day := must(client.OpenArray[string](ctx, store, "g/day"))(t)
	for row, key := range []string{"compacted", "waiting"} {
		again := must(store.Apply(ctx, client.Append(day.Rows(0, []string{"again"})), client.Key(key)))(t)
		require.Equal(t, client.Result{Appended: []client.Span{{Start: int64(row), Count: 1}}, Repeated: true}, again)
	}

	final := []int32{100, 20, 30, 41, 51, 61, 70, 80, 0, 0}
	job := must(store.FindJob(ctx, "open"))(t)
	require.Equal(t, final, readWhole[int32](t, job, "u"))
	require.NoError(t, job.Commit(ctx))
	must(store.Compact(ctx))(t)
	require.Equal(t, final, readWhole[int32](t, must(store.At(ctx, client.Latest))(t), "u"))
	require.True(t, must(store.Status(ctx))(t).Complete)
	require.Empty(t, must(store.Verify(ctx))(t).Problems)
}
