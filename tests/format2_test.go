package tests_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const format2Archive = "testdata/format2.tar.gz"

// The sizes of its larger arrays. Smaller ones would not bring out each stored form.
const (
	diaryRows, diaryWidth = 16, 512
	smallLength           = 4 << 10
	largeChunk            = 32 << 10
	largeLength           = 33 * largeChunk
)

func repeat(value int32, count int) []int32 { return slices.Repeat([]int32{value}, count) }

func largeCells(value int32) []int32 {
	return append(repeat(value, largeChunk), repeat(0, largeLength-largeChunk)...)
}

// diaryRow has values that compress as measurements do.
func diaryRow(seed int) (row []int32) {
	for state := uint32(seed); len(row) < diaryWidth; {
		state = state*1664525 + 1013904223
		row = append(row, int32(state>>26))
	}
	return row
}

func diary(seeds ...int) (values []int32) {
	for _, seed := range seeds {
		values = append(values, diaryRow(seed)...)
	}
	return append(values, repeat(0, diaryRows*diaryWidth-len(values))...)
}

// arrays has the cells of all arrays of a store, by path.
type arrays map[string][]int32

// with returns the arrays after some changes. An array that is nil there is gone.
func (a arrays) with(changes arrays) arrays {
	after := maps.Clone(a)
	maps.Copy(after, changes)
	maps.DeleteFunc(after, func(_ string, values []int32) bool { return values == nil })
	return after
}

func (a arrays) check(t *testing.T, in client.Scope, paths []string, when any) {
	t.Helper()
	require.ElementsMatch(t, slices.Collect(maps.Keys(a)), paths, when)
	for path, want := range a {
		got := readWhole[int32](t, in, path)
		require.True(t, slices.Equal(want, got), "%v: %s has %d cells, and begins with %v", when, path, len(got), got[:min(len(got), 16)])
	}
}

// format2Contents returns what each version holds, and what the waiting writes and spools make of the last.
func format2Contents() (versions map[string]arrays, live arrays) {
	v := map[string]arrays{"0": {"u": {1, 2, 3, 4, 5, 6}}}
	v["2"] = v["0"].with(arrays{
		"in/day": {10, 30, 40}, "in/tas": {1, 3, 4}, "sum": {1, 2, -1, -1, -1}, "months": {1, 2, 3, 4, 5, 6},
		"image/0": {1, 3, 10, 20, 5, 7, 30, 40}, "image/1": {4, 25}, "diary": diary(), "large": largeCells(0), "small": repeat(0, smallLength),
	})
	v["3"] = v["2"].with(arrays{"diary": diary(1, 2, 3), "in/day": {10, 20, 30, 40}, "in/tas": {1, 2, 3, 44}, "sum": {1, 12, 10, -1, -1}})
	v["4"] = v["3"].with(arrays{"diary": diary(1, 2, 3, 4), "in/day": {30, 40}, "in/tas": {3, 44}, "sum": {1, 12, 10, 4, -1}})
	v["5"] = v["4"].with(arrays{
		"diary": diary(1, 5, 3, 4), "in/day": nil, "in/tas": nil, "kept/day": {30, 40}, "kept/tas": {3, 44},
		"image/0": {9, 3, 10, 20, 5, 7, 30, 40}, "image/1": {6, 25},
	})
	v["6"] = v["5"].with(arrays{"diary": diary(1, 5, 3, 4, 6), "large": largeCells(6), "small": repeat(6, smallLength)})
	v["adopted"], v["first"] = v["0"], v["2"]
	return v, v["6"].with(arrays{
		"diary": diary(1, 5, 3, 4, 6, 7), "large": largeCells(7), "small": append([]int32{7}, repeat(8, smallLength-1)...),
		"kept/day": nil, "kept/tas": nil, "out/day": {35, 40, 50}, "out/tas": {33, 44, 55}, "sum": {50, 12, 10, 4, -1},
		"image/0": {9, 3, 10, 20, 5, 7, 30, 80}, "image/1": {6, 35}, "months": {1, 2, 0, 0, 0, 6}, "u": {1, 2, 3, 4, 50, 61},
	})
}

func TestFormat2(t *testing.T) {
	if *update {
		makeFormat2(t)
	}
	versions, live := format2Contents()
	final := live.with(arrays{"u": {101, 2, 3, 4, 50, 61}})
	eachKeptStore(t, format2Archive, func(t *testing.T, location string, zarrFormat int) {
		checkFormat2Files(t, location)
		checkFormat2Versions(t, location, versions)
		checkFormat2Journal(t, location, live, final)
		checkFormat2Versions(t, location, versions)

		const script = `
import json, sys, zarr
zarr.config.set({"array.rectilinear_chunks": True})
group = zarr.open_group(sys.argv[1], zarr_format=int(sys.argv[2]))
print(json.dumps({path: node[:].ravel().tolist() for path, node in group.members(max_depth=None) if isinstance(node, zarr.Array)}))`
		var plain arrays
		require.NoError(t, json.Unmarshal([]byte(runPython(t, "", script, location, fmt.Sprint(zarrFormat))), &plain))
		require.True(t, maps.EqualFunc(final, plain, slices.Equal), "the plain view")
	})
}

// checkFormat2Files sees that the archive has the stored forms that no read can tell from simpler ones.
func checkFormat2Files(t *testing.T, location string) {
	ctx, journal := t.Context(), location+storage.JournalSuffix
	files := must(storage.OpenFolder(vfs.OS, location))(t)
	defer files.Close()
	history := must(manifest.Open(ctx, files))(t)
	head := must(history.Head(ctx))(t)
	require.EqualValues(t, 6, head.Version, "all else is waiting")
	require.True(t, head.HasEverRekeyed())
	for version := range uint64(3) {
		for entry, err := range must(history.Load(ctx, 3+version))(t).Entries(ctx, "diary/") {
			if object := must(entry, err)(t).Value.Object; !manifest.IsDocument(entry.Key) {
				require.NoFileExists(t, filepath.Join(journal, manifest.ObjectKey(object)), "it is derived")
				require.True(t, version == 0 || object.Slicings[0].SliceSize > 0, "it is encoded in slices")
			}
		}
	}
	sizes := func(pattern string) (found []int64) {
		for _, name := range must(filepath.Glob(filepath.Join(journal, pattern)))(t) {
			found = append(found, must(os.Stat(name))(t).Size())
		}
		return found
	}
	require.Len(t, slices.DeleteFunc(sizes("chunks/*/*"), func(size int64) bool { return size != 4*largeChunk }), 2, "one is stored ahead of its commit")
	require.Less(t, slices.Max(sizes("inbox/*/frames/*")), int64(smallLength), "the spools are compressed")
	require.Len(t, sizes("inbox/*/batches/*/batch"), 1)
	require.Len(t, sizes("inbox/*/*/tickets/*/*/*"), 2)
}

// checkFormat2Versions needs no owner, and so reads the files as they were made.
func checkFormat2Versions(t *testing.T, location string, versions map[string]arrays) {
	ctx := t.Context()
	history := must(client.OpenHistory(ctx, location))(t)
	defer history.Close()
	for version, want := range versions {
		snapshot := must(history.At(ctx, version))(t)
		want.check(t, snapshot, must(snapshot.Arrays(ctx))(t), version)
	}
	require.Equal(t, []zarr.Region{cells(4, 1)}, must(must(history.At(ctx, "4"))(t).Missing(ctx, "sum"))(t))
	_, err := history.At(ctx, "1")
	require.ErrorIs(t, err, fault.NotFound, "it was collected")
	require.Empty(t, must(history.Verify(ctx))(t).Problems)
}

func checkFormat2Journal(t *testing.T, location string, live, final arrays) {
	ctx := t.Context()
	withOwner(t, location, func(w writer) {
		paths := must(w.Arrays(ctx))(t)
		require.True(t, w.apply(w.upsert("out", []int32{10, 30, 40}, []int32{1, 3, 4}), client.Key("compacted")).Repeated)
		require.True(t, w.apply(w.upsert("out", []int32{35, 50}, []int32{33, 55}), client.Key("waiting")).Repeated)
		live.check(t, w.Store, paths, "live")
		require.Equal(t, map[string]any{"units": "K"}, must(w.Attributes(ctx, "u"))(t))
		info := must(w.Describe(ctx, "months"))(t)
		require.Equal(t, info.Format == 3, info.ChunkLengths != nil, "the grid is rectilinear where Zarr allows that")

		job := must(w.FindJob(ctx, "open"))(t)
		final.check(t, job, paths, "in the job")
		require.NoError(t, job.Commit(ctx))
		must(w.Compact(ctx))(t)
		final.check(t, must(w.At(ctx, client.Latest))(t), paths, "compacted")
		require.True(t, must(w.Status(ctx))(t).Complete)
		require.Empty(t, must(w.Verify(ctx))(t).Problems)
	})
}
