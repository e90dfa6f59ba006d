package tests_test

import (
	"context"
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
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

var update = flag.Bool("update", false, "make "+format2Archive+" anew; never once format 2 is released")

func makeFormat2(t *testing.T) {
	folder := t.TempDir()
	for _, zarrFormat := range zarrFormats {
		location := keptStore(folder, zarrFormat)
		makePlainStore(t, location, zarrFormat)
		withOwner(t, location, func(w writer) { w.makeArrays(zarrFormat); w.makeVersionsAndJob() })
		makeWaitingWritesAndSpools(t, location)
		anonymize(t, location)
	}
	succeeds(t, exec.Command("tar", "-czf", format2Archive, "--format=pax", "--pax-option=delete=atime,delete=ctime",
		"--owner=0", "--group=0", "--numeric-owner", "-C", folder, "."))
}

// makePlainStore makes what is adopted as version 0.
func makePlainStore(t *testing.T, location string, zarrFormat int) {
	runPython(t, "", `
import sys, numpy, zarr
layout = {"2": dict(chunks=(4,)), "3": dict(shards=(4,), chunks=(2,))}[sys.argv[2]]
zarr.create_group(sys.argv[1], zarr_format=int(sys.argv[2])).create_array("u", data=numpy.arange(1, 7, dtype="i4"), **layout)
`, location, fmt.Sprint(zarrFormat))
}

// writer is a store of int32 arrays, whose failures end the test.
type writer struct {
	t *testing.T
	*client.Store
}

// withOwner opens a store for one owner's time, and leaves what was written waiting.
func withOwner(t *testing.T, location string, use func(writer)) {
	store := must(zarrjournal.Open(t.Context(), location, client.WithoutCompaction()))(t)
	use(writer{t, store})
	require.NoError(t, store.Close(t.Context()))
}

func (w writer) array(path string) *client.Array[int32] {
	return must(client.OpenArray[int32](w.t.Context(), w.Store, path))(w.t)
}

func (w writer) apply(ops ...client.Op) client.Result {
	return must(w.Apply(w.t.Context(), ops...))(w.t)
}

func (w writer) commit(ops ...client.Op) {
	w.apply(ops...)
	must(w.Compact(w.t.Context()))(w.t)
}

func (w writer) upsert(group string, days, values []int32) client.Op {
	return client.Upsert(w.array(group+"/day"), days, w.array(group+"/tas").Rows(0, values))
}

func (w writer) putRow(row int64, seed int) client.Op {
	return w.array("diary").Put(zarr.Box([]int64{row, 0}, []int64{1, diaryWidth}), diaryRow(seed))
}

// putLarge takes several frames, so its whole chunks are encoded as they arrive. The first of "large" becomes an object,
// its others are all fill value, and that of "small" stays in its frame.
func (w writer) putLarge(value int32) []client.Op {
	return []client.Op{
		w.array("large").Put(cells(0, largeLength), largeCells(value)),
		w.array("small").Put(cells(0, smallLength), repeat(value, smallLength)),
	}
}

func (w writer) makeArrays(zarrFormat int) {
	t, ctx := w.t, w.t.Context()
	must(w.Tag(ctx, "adopted", client.Latest))(t)
	byDay := zarr.Spec{Shape: []int64{0}, Chunks: []int64{2}, DimensionNames: []string{"day"}}
	specs := map[string]zarr.Spec{
		"in/day": byDay, "in/tas": byDay,
		"sum":     {Shape: []int64{5}, Chunks: []int64{3}, Fill: -1},
		"image/0": {Shape: []int64{2, 4}, Chunks: []int64{2, 2}},
		"diary":   {Shape: []int64{diaryRows, diaryWidth}, Chunks: []int64{diaryRows, diaryWidth}},
		"large":   {Shape: []int64{largeLength}, Chunks: []int64{largeChunk}, Compressor: "none"},
		"small":   {Shape: []int64{smallLength}, Chunks: []int64{smallLength}},
		"months":  {Shape: []int64{6}, Chunks: []int64{3}},
	}
	if zarrFormat == 3 {
		specs["months"] = zarr.Spec{Shape: []int64{6}, Chunks: []int64{1}, ChunkLengths: [][]int64{{3, 1, 2}}}
	}
	for path, spec := range specs {
		must(client.CreateArray[int32](ctx, w.Store, path, spec))(t)
	}
	must(w.Pyramid(ctx, "image/0", client.Pyramid{Levels: 1}))(t)
	must(w.Compact(ctx))(t)
}

// makeVersionsAndJob makes versions 2 to 6, and collects version 1.
func (w writer) makeVersionsAndJob() {
	t, ctx, sum := w.t, w.t.Context(), w.array("sum")
	w.apply(w.upsert("in", []int32{10, 30, 40}, []int32{1, 3, 4}), client.Key("compacted"))
	w.commit(w.array("image/0").Put(zarr.Whole([]int64{2, 4}), []int32{1, 3, 10, 20, 5, 7, 30, 40}),
		w.array("months").Put(cells(0, 6), []int32{1, 2, 3, 4, 5, 6}), sum.Put(cells(0, 2), []int32{1, 2}))
	must(w.Collect(ctx, 0))(t)
	must(w.Tag(ctx, "first", client.Latest))(t)

	job := must(w.Job(ctx, "open"))(t) // It outlives compactions, so a checkpoint names its segment.
	must(job.Apply(ctx, w.array("u").PutValue(cells(0, 1), 100).Combined(zarr.Add)))(t)
	w.commit(w.putRow(0, 1), w.putRow(1, 2), w.putRow(2, 3), w.upsert("in", []int32{20, 40}, []int32{2, 44}),
		sum.PutValue(cells(1, 2), 10).Combined(zarr.Add))
	w.commit(w.putRow(3, 4), client.Drop("in", "day", 0, 2), sum.PutWhere(cells(2, 3), []int32{0, 4, 5}, []bool{false, true, false}))
	w.commit(w.putRow(1, 5), client.Move("in", "kept"), w.array("image/0").PutPoints([][]int64{{0, 0}}, []int32{9}))
	w.commit(append(w.putLarge(6), w.putRow(4, 6))...)
}

// asIfNFS has a spooler compress its frames.
type asIfNFS struct{ vfs.FS }

func (asIfNFS) Traits(string) vfs.Traits { return vfs.Traits{CachesNames: true} }

func openTask(t *testing.T, location string) writer {
	serve := func(ctx context.Context, _ storage.Store, _ client.ServerSettings) (client.Server, error) {
		return server.StartSpool(ctx, must(storage.OpenFolder(asIfNFS{vfs.OS}, location))(t), server.Network{})
	}
	return writer{t, must(client.Connect(t.Context(), location, client.Spool(), client.WithServer(serve)))(t)}
}

// makeWaitingWritesAndSpools leaves one spool in the log, and two that have only their tickets.
func makeWaitingWritesAndSpools(t *testing.T, location string) {
	// The task opens first, since one that finds metadata waiting compacts it.
	ctx, task := t.Context(), openTask(t, location)
	u, small := task.array("u"), task.array("small")
	withOwner(t, location, func(w writer) {
		w.apply(w.putLarge(7)...)
		w.apply(w.upsert("kept", []int32{35, 50}, []int32{33, 55}), client.Key("waiting"))
		w.apply(client.Drop("kept", "day", 0, 1))
		w.apply(client.Move("kept", "out"))
		w.apply(w.array("sum").PutWhere(cells(0, 2), []int32{50, 50}, []bool{true, false}).Combined(zarr.Max))
		w.apply(w.putRow(5, 7), w.array("image/0").PutPoints([][]int64{{1, 3}}, []int32{80}), w.array("months").PutValue(cells(2, 3), 0))
	})
	task.apply(u.PutValue(cells(4, 2), 50))
	withOwner(t, location, func(w writer) { w.apply(u.PutValue(cells(5, 1), 60)) })
	task.apply(small.Put(cells(1, smallLength-1), repeat(8, smallLength-1)), u.PutValue(cells(5, 1), 1).Combined(zarr.Add))
	require.NoError(t, task.SetAttributes(ctx, "u", map[string]any{"units": "K"}))
	require.NoError(t, task.Close(ctx))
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
		record.Place, record.Endpoint = owner.Place{Host: record.Host}, owner.Endpoint{Token: "none"}
		require.NoError(t, os.WriteFile(name, must(json.MarshalIndent(record, "", "  "))(t), 0))
	}
}
