package tests_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/zarr"
)

var update = flag.Bool("update", false, "make "+format1Archive+" anew; never once format 1 is released")

func makeFormat1(t *testing.T) {
	folder := t.TempDir()
	for _, zarrFormat := range []int{2, 3} {
		location := format1Store(folder, zarrFormat)
		makePlainStore(t, location, zarrFormat)
		makeVersionsAndJob(t, location)
		makeWaitingWritesAndSpool(t, location)
		anonymize(t, location)
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(format1Archive), 0o755))
	succeeds(t, exec.Command("tar", "-czf", format1Archive, "--format=pax", "--owner=0", "--group=0", "--numeric-owner", "-C", folder, "."))
}

// withU opens a store for one owner's or task's time, and leaves what was written waiting.
func withU(t *testing.T, location string, use func(*client.Store, *client.Array[int32]), options ...client.Option) {
	store := must(zarrjournal.Open(t.Context(), location, append(options, client.WithoutCompaction())...))(t)
	use(store, must(client.OpenArray[int32](t.Context(), store, "u"))(t))
	require.NoError(t, store.Close(t.Context()))
}

// makePlainStore makes what is adopted as version 0.
func makePlainStore(t *testing.T, location string, zarrFormat int) {
	runPython(t, "", `
import sys, numpy, zarr
layout = {"2": dict(chunks=(4,)), "3": dict(shards=(4,), chunks=(2,))}[sys.argv[2]]
zarr.create_group(sys.argv[1], zarr_format=int(sys.argv[2])).create_array("u", data=numpy.arange(1, 7, dtype="i4"), **layout)
`, location, fmt.Sprint(zarrFormat))
}

func makeVersionsAndJob(t *testing.T, location string) {
	ctx := t.Context()
	withU(t, location, func(store *client.Store, u *client.Array[int32]) {
		must(store.Tag(ctx, "adopted", client.Latest))(t)
		day := must(client.CreateArray[string](ctx, store, "g/day", zarr.Spec{Shape: []int64{0}, Chunks: []int64{3}}))(t)
		must(store.Apply(ctx, client.Append(day.Rows(0, []string{"Montag"})), u.Put(cells(1, 2), []int32{20, 30}), client.Key("compacted")))(t)
		must(store.Compact(ctx, client.Message("two cells and a day")))(t)
		must(store.Tag(ctx, "first", client.Latest))(t)

		job := must(store.Job(ctx, "open"))(t) // it outlives compactions, so a checkpoint names its segment
		must(job.Apply(ctx, u.PutValue(cells(0, 1), 100)))(t)
		for _, value := range []int32{40, 41} {
			must(store.Apply(ctx, u.PutValue(cells(3, 1), value)))(t)
			must(store.Compact(ctx))(t)
		}
	})
}

func makeWaitingWritesAndSpool(t *testing.T, location string) {
	ctx := t.Context()
	// The task opens first, since one that finds metadata waiting compacts it.
	withU(t, location, func(_ *client.Store, spooled *client.Array[int32]) {
		withU(t, location, func(store *client.Store, u *client.Array[int32]) {
			must(store.Collect(ctx, 0))(t)
			require.NoError(t, u.Resize(ctx, []int64{10}))
			must(store.Apply(ctx, u.Put(cells(4, 3), []int32{50, 60, 70}), u.PutPoints([][]int64{{4}}, []int32{51})))(t)
			require.NoError(t, store.SetAttributes(ctx, "u", map[string]any{"units": "K"}))
			day := must(client.OpenArray[string](ctx, store, "g/day"))(t)
			must(day.Append(ctx, 0, []string{"größer"}, client.Key("waiting")))(t)
			must(store.Apply(ctx, u.PutValue(cells(7, 1), 80)))(t)
		})
		require.NoError(t, spooled.Write(ctx, cells(5, 1), []int32{61}))
	}, client.Spool())
}

// anonymize takes this machine out of the owners' records.
func anonymize(t *testing.T, location string) {
	for _, name := range must(filepath.Glob(location + ".journal/owner/*/record"))(t) {
		data := must(os.ReadFile(name))(t)
		if len(data) == 0 {
			continue
		}
		var record owner.Record
		require.NoError(t, json.Unmarshal(data, &record))
		record.Host, record.PID, record.Store = "host.invalid", 0, filepath.Base(location)
		record.Endpoint = owner.Endpoint{Token: "none"}
		require.NoError(t, os.WriteFile(name, must(json.MarshalIndent(record, "", "  "))(t), 0))
	}
}
