package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func inBothFormats(t *testing.T, test func(t *testing.T, store *client.Store, format int)) {
	for _, format := range []int{2, 3} {
		t.Run(fmt.Sprint("v", format), func(t *testing.T) { test(t, fresh(t), format) })
	}
}

func inParallel(t *testing.T, workers int, work func(worker int) error) {
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error { return work(worker) })
	}
	require.NoError(t, group.Wait())
}

// whileChecking runs check again and again until work has finished.
func whileChecking(t *testing.T, workers int, work func(worker int) error, check func()) {
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error { return work(worker) })
	}
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	for len(done) == 0 {
		check()
	}
	require.NoError(t, <-done)
	check()
}

func TestTilesFromHandlesThatComeAndGoAllArrive(t *testing.T) {
	want := make([]int32, 144)
	for i := range want {
		want[i] = int32(i + 1)
	}
	for _, format := range []int{2, 3} {
		ctx, location := t.Context(), filepath.Join(t.TempDir(), "data.zarr")
		inParallel(t, 16, func(worker int) error {
			store, err := zarrjournal.Open(ctx, location)
			if err != nil {
				return err
			}
			u, err := client.CreateArray[int32](ctx, store, "g/u", zarr.Spec{Format: format, Shape: dims(12, 12), Chunks: dims(5, 5)})
			if err == nil {
				tile, values := zarr.Box(dims(int64(worker/4*3), int64(worker%4*3)), dims(3, 3)), []int32{}
				zarr.Runs(u.Shape(), tile, func(first, count int) { values = append(values, want[first:][:count]...) })
				err = u.Write(ctx, tile, values)
			}
			return errors.Join(err, store.Close(ctx))
		})
		history, err := client.OpenHistory(ctx, location)
		require.NoError(t, err)
		snapshot, err := history.At(ctx, client.Latest)
		require.NoError(t, err)
		assert.Equal(t, want, readAll[int32](t, snapshot, "g/u"))
		require.NoError(t, history.Close())
	}
}

func TestRacingWritesAreNeverMixed(t *testing.T) {
	inBothFormats(t, func(t *testing.T, store *client.Store, format int) {
		u := create[int32](t, store, "u", zarr.Spec{Format: format, Shape: dims(8), Chunks: dims(4)})
		whileChecking(t, 2, func(worker int) (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				err = u.Write(t.Context(), span(2, 6), slices.Repeat([]int32{int32(worker + 1)}, 4))
			}
			return err
		}, func() {
			for _, in := range []client.Scope{store, compacted(t, store)} {
				require.Len(t, slices.Compact(readAll[int32](t, in, "u")[2:6]), 1)
			}
		})
	})
}

func TestParallelAppendsEachLandWholeAndOnce(t *testing.T) {
	inBothFormats(t, func(t *testing.T, store *client.Store, format int) {
		u := create[int64](t, store, "u", zarr.Spec{Format: format, Shape: dims(0), Chunks: dims(10)})
		want := make([]int64, 700)
		inParallel(t, 4, func(worker int) error {
			for run := range 25 {
				values := slices.Repeat(dims(int64(1+worker*25+run)), 7)
				landed, err := u.Append(t.Context(), 0, values)
				if err != nil {
					return err
				}
				copy(want[landed.Start:], values)
			}
			return nil
		})
		assert.Equal(t, dims(700), u.Shape())
		assert.NotContains(t, want, int64(0))
		assert.Equal(t, want, readAll[int64](t, compacted(t, store), "u"))
	})
}

func TestABatchGrowsArraysAndTheirConsolidatedMetadataTogether(t *testing.T) {
	ctx, location := t.Context(), filepath.Join(t.TempDir(), "data.zarr")
	require.NoError(t, os.Mkdir(location, 0o755))
	root := filepath.Join(location, "zarr.json")
	require.NoError(t, os.WriteFile(root, []byte(`{"zarr_format": 3, "node_type": "group",
		"consolidated_metadata": {"kind": "inline", "must_understand": false, "metadata": {}}}`), 0o644))
	store, spec := open(t, location), zarr.Spec{Shape: dims(4), Chunks: dims(4)}
	a, b := create[int32](t, store, "a", spec), create[float64](t, store, "b", spec)
	whileChecking(t, 1, func(int) (err error) {
		for size := int64(6); size < 100 && err == nil; size += 2 {
			added := span(size-2, size)
			_, err = store.Apply(ctx, a.PutShape(dims(size)), a.PutValue(added, 1), b.PutShape(dims(size)), b.PutValue(added, 1))
			err = errors.Join(err, a.Refresh(ctx), b.Refresh(ctx))
		}
		return err
	}, func() {
		require.LessOrEqual(t, len(readAll[int32](t, store, "a")), len(readAll[float64](t, store, "b")))
		snapshot := compacted(t, store)
		values := readAll[int32](t, snapshot, "a")
		require.Len(t, readAll[float64](t, snapshot, "b"), len(values))
		require.NotContains(t, values[4:], int32(0))

		var group struct {
			Consolidated struct {
				Metadata map[string]struct{ Shape []int }
			} `json:"consolidated_metadata"`
		}
		text, err := os.ReadFile(root)
		require.NoError(t, errors.Join(err, json.Unmarshal(text, &group)))
		require.Equal(t, map[string]struct{ Shape []int }{"a": {[]int{len(values)}}, "b": {[]int{len(values)}}}, group.Consolidated.Metadata)
	})
}

func TestAShrinkClearsWhatItCutsOff(t *testing.T) {
	inBothFormats(t, func(t *testing.T, store *client.Store, format int) {
		for path, between := range map[string]func(){"waiting": func() {}, "compacted": func() { compacted(t, store) }} {
			u := create[int32](t, store, path, zarr.Spec{Format: format, Shape: dims(6), Chunks: dims(4)})
			apply(t, store.Tree, u.PutValue(span(0, 6), 9))
			stale := u.PutShape(dims(3))
			for _, size := range dims(1, 6) {
				between()
				require.NoError(t, u.Resize(t.Context(), dims(size)))
				if size == 1 {
					_, err := store.Apply(t.Context(), stale)
					require.ErrorIs(t, err, fault.Conflict)
				}
			}
			assert.Equal(t, []int32{9, 0, 0, 0, 0, 0}, readAll[int32](t, store, path))
			assert.Equal(t, []int32{9, 0, 0, 0, 0, 0}, readAll[int32](t, compacted(t, store), path))
		}
	})
}

func TestAKeyAppliesOnceAcrossCompactionAndRestart(t *testing.T) {
	inBothFormats(t, func(t *testing.T, store *client.Store, format int) {
		spec := zarr.Spec{Format: format, Shape: dims(3), Chunks: dims(4)}
		create[int32](t, store, "u", spec)
		create[string](t, store, "label", spec)
		for _, repeated := range []bool{false, true} {
			require.NoError(t, store.Close(t.Context()))
			store = open(t, store.Location())
			u, err := client.OpenArray[int32](t.Context(), store, "u")
			require.NoError(t, err)
			label, err := client.OpenArray[string](t.Context(), store, "label")
			require.NoError(t, err)
			result := apply(t, store.Tree, client.Append(u.Rows(0, []int32{7, 8}), label.Rows(0, []string{"a", "b"})), client.Key("K"))
			assert.Equal(t, client.Result{Appended: []client.Span{{Start: 3, Count: 2}}, Repeated: repeated}, result)
			assert.Equal(t, []int32{0, 0, 0, 7, 8}, readAll[int32](t, store, "u"))
			assert.Equal(t, []string{"", "", "", "a", "b"}, readAll[string](t, store, "label"))
		}
	})
}

func TestWrittenFillValuesAreNotMissing(t *testing.T) {
	inBothFormats(t, func(t *testing.T, store *client.Store, format int) {
		u := create[float32](t, store, "u", zarr.Spec{Format: format, Shape: dims(12), Chunks: dims(4), Fill: math.NaN()})
		apply(t, store.Tree, u.PutValue(span(0, 4), 1))
		compacted(t, store)
		apply(t, store.Tree, u.PutValue(span(0, 8), float32(math.NaN())))
		check := func(tree *client.Tree) {
			assert.Equal(t, fmt.Sprint(slices.Repeat([]float64{math.NaN()}, 12)), fmt.Sprint(readAll[float32](t, tree, "u")))
			missing, err := tree.Missing(t.Context(), "u")
			require.NoError(t, err)
			assert.Equal(t, []zarr.Region{span(8, 12)}, missing)
		}
		check(store.Tree)
		check(compacted(t, store).Tree)
	})
}

func TestAJobIsSeenWholeAtItsCommit(t *testing.T) {
	ctx, first := t.Context(), fresh(t)
	job, err := first.Job(ctx, "run")
	require.NoError(t, err)
	u := create[int32](t, job, "u", zarr.Spec{Shape: dims(2), Chunks: dims(2)})
	require.NoError(t, u.Write(ctx, span(0, 1), []int32{1}))
	require.NoError(t, first.Close(ctx))

	store := open(t, first.Location())
	job, err = store.Job(ctx, "run")
	require.NoError(t, err)
	writer := job.Writer()
	require.NoError(t, errors.Join(writer.Add(ctx, u.PutValue(span(1, 2), 2)), writer.Close(ctx)))
	assert.Equal(t, []int32{1, 2}, readAll[int32](t, job, "u"))
	_, err = store.Describe(ctx, "u")
	require.ErrorIs(t, err, fault.NotFound)
	require.NoError(t, job.Commit(ctx))
	assert.Equal(t, []int32{1, 2}, readAll[int32](t, store, "u"))
	assert.ErrorIs(t, job.Abort(ctx), fault.NotFound)
}

// Under the race detector, this also shows that nothing reads the buffer after Write has returned.
func TestACanceledWriteIsWholeOrAbsentAndNeverLate(t *testing.T) {
	const cells = 700_000
	ctx, store, random := t.Context(), fresh(t), rand.New(rand.NewPCG(3, 4))
	u := create[int64](t, store, "u", zarr.Spec{Shape: dims(cells), Chunks: dims(cells / 2), Compressor: "none"})
	buffer := make([]int64, cells)
	for round := int64(1); round <= 30; round++ {
		for i := range buffer {
			buffer[i] = round
		}
		brief, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(1<<random.IntN(25))))
		if err := u.Write(brief, span(0, cells), buffer); err != nil {
			require.ErrorIs(t, err, fault.Canceled)
		}
		cancel()
		clear(buffer)
		require.NoError(t, u.Write(ctx, span(0, 1), dims(-round)))
		require.NoError(t, u.ReadInto(ctx, span(0, cells), buffer))
		require.Equal(t, -round, buffer[0])
		require.Len(t, slices.Compact(buffer[1:]), 1)
	}
}
