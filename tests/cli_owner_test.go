package tests_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/tests/internal/child"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// killOwnerAtEnd ends the detached journald that a test has had zj start.
func killOwnerAtEnd(t *testing.T, store string) {
	t.Cleanup(func() {
		files, err := storage.Open(context.Background(), store)
		require.NoError(t, err)
		assert.Eventually(t, func() bool {
			record, err := owner.Find(context.Background(), files)
			if record != nil {
				_ = syscall.Kill(record.PID, syscall.SIGKILL)
			}
			return record == nil && err == nil
		}, time.Minute, 200*time.Millisecond)
	})
}

func TestConnectStartsOneDetachedJournald(t *testing.T) {
	store := newStore(t)
	killOwnerAtEnd(t, store)
	refuses(t, fault.Unavailable, "start journald", "zj", "connect", store)
	assert.NoDirExists(t, store)

	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	var processes []*child.Process
	for range 6 {
		connect := command("zj", "connect", filepath.Base(store), "--start")
		connect.Dir, connect.ExtraFiles = filepath.Dir(store), []*os.File{writer}
		processes = append(processes, child.Start(t, connect))
	}
	require.NoError(t, writer.Close())
	for _, p := range processes {
		assert.Equal(t, processes[0].Exits(0).Stdout, p.Exits(0).Stdout)
	}
	var found map[string]string
	require.NoError(t, json.Unmarshal([]byte(processes[0].Wait().Stdout), &found))
	assert.Equal(t, store, found["location"])
	assert.Regexp(t, "^unix:/", found["target"])
	assert.NotEmpty(t, found["token"])

	require.NoError(t, reader.SetReadDeadline(time.Now().Add(30*time.Second)))
	_, err = reader.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF, "journald holds a descriptor of its starter")
}

func TestConnectReplacesAPausedOwner(t *testing.T) {
	store := newRowStore(t)
	killOwnerAtEnd(t, store)
	paused := startJournald(t, store, "--lease", "1s")
	before := mustRun(t, "zj", "connect", store)
	paused.Signal(syscall.SIGSTOP)
	assert.NotEqual(t, before, mustRun(t, "zj", "connect", store, "--start"))
	assert.Equal(t, make([]int32, 6), readRow(t, store))
}

func TestConnectSaysWhyJournaldFailed(t *testing.T) {
	store := newRowStore(t)
	require.NoError(t, os.WriteFile(store+".journal/format", []byte("zarrjournal format 99\n"), 0o600))
	refuses(t, fault.Unsupported, "format 99", "zj", "connect", store, "--start")
}

func TestWritesApplyOnceThroughKilledJournalds(t *testing.T) {
	const small, large = 7, 1_200_000 // the large runs take several frames
	ctx, location := t.Context(), newStore(t)
	journald := startJournald(t, location)
	store, err := client.Connect(ctx, location)
	require.NoError(t, err)
	defer store.Close(ctx)
	u, err := client.CreateArray[int64](ctx, store, "u", zarr.Spec{Shape: []int64{0}, Chunks: []int64{100_000}})
	require.NoError(t, err)

	var stop atomic.Bool
	var group errgroup.Group
	var runs [3]atomic.Int64
	pipeline := store.Writer()
	for worker, length := range []int{small, small, large} {
		group.Go(func() (err error) {
			for err == nil && !stop.Load() {
				values := slices.Repeat([]int64{runs[worker].Load()*3 + int64(worker)}, length)
				if worker == 0 {
					if err = pipeline.Add(ctx, client.Append(u.Rows(0, values))); err == nil && runs[0].Load()%50 == 0 {
						err = pipeline.Flush(ctx)
					}
				} else {
					_, err = u.Append(ctx, 0, values)
				}
				runs[worker].Add(1)
			}
			return err
		})
	}
	for range 4 {
		before := runs[1].Load()
		require.Eventually(t, func() bool { return runs[1].Load() > before+2 }, time.Minute, time.Millisecond)
		journald.End(syscall.SIGKILL)
		journald = startJournald(t, location)
	}
	stop.Store(true)
	require.NoError(t, group.Wait())
	require.NoError(t, pipeline.Close(ctx))

	require.NoError(t, u.Refresh(ctx))
	require.Equal(t, []int64{(runs[0].Load()+runs[1].Load())*small + runs[2].Load()*large}, u.Shape())
	values, err := u.Read(ctx, zarr.Whole(u.Shape()))
	require.NoError(t, err)
	var next [3]int64
	for len(values) > 0 {
		worker := values[0] % 3
		length := []int{small, small, large}[worker]
		require.True(t, slices.Equal(slices.Repeat([]int64{next[worker]*3 + worker}, length), values[:length]), "run %d of worker %d", next[worker], worker)
		values, next[worker] = values[length:], next[worker]+1
	}
}

func TestAWriteCutShortIsSentAgainWhole(t *testing.T) {
	const part = 1 << 20
	ctx, location := t.Context(), newStore(t)
	journald := startJournald(t, location)
	store, err := zarrjournal.Open(ctx, location)
	require.NoError(t, err)
	defer store.Close(ctx)
	u, err := client.CreateArray[int32](ctx, store, "u", zarr.Spec{Shape: []int64{6 * part}, Chunks: []int64{part}})
	require.NoError(t, err)

	passes := 0
	_, err = store.Apply(ctx, client.Stream(func(yield func(client.Op, error) bool) {
		passes++
		for i := range int64(6) {
			if passes == 1 && i == 4 {
				journald.End(syscall.SIGKILL)
			}
			if !yield(u.Put(zarr.Box([]int64{i * part}, []int64{part}), slices.Repeat([]int32{int32(i + 1)}, part)), nil) {
				return
			}
		}
	}))
	require.NoError(t, err)
	assert.Equal(t, 2, passes)
	assert.True(t, store.IsOwner())
	values, err := u.Read(ctx, zarr.Region{Start: []int64{0}, Count: []int64{6}, Step: []int64{part}})
	require.NoError(t, err)
	assert.Equal(t, []int32{1, 2, 3, 4, 5, 6}, values)
}

func TestAPausedJournaldHoldsNeitherCallerNorBuffer(t *testing.T) {
	const cells = 4 << 20
	ctx, location := t.Context(), newStore(t)
	journald := startJournald(t, location)
	store, err := client.Connect(ctx, location, client.Patience(time.Second), client.WithoutCompaction())
	require.NoError(t, err)
	defer store.Close(ctx)
	u, err := client.CreateArray[int32](ctx, store, "u", zarr.Spec{Shape: []int64{cells}, Chunks: []int64{1 << 20}})
	require.NoError(t, err)

	journald.Signal(syscall.SIGSTOP)
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	buffer := slices.Repeat([]int32{1}, cells)
	require.ErrorIs(t, u.Write(brief, zarr.Whole(u.Shape()), buffer), context.DeadlineExceeded)
	clear(buffer)
	journald.Signal(syscall.SIGCONT)

	first := zarr.Whole([]int64{1})
	require.NoError(t, u.Write(ctx, first, []int32{2}))
	missing, err := u.Missing(ctx)
	require.NoError(t, err)
	assert.Equal(t, []zarr.Region{zarr.Box([]int64{1}, []int64{cells - 1})}, missing)

	journald.End(syscall.SIGKILL)
	err = u.Write(ctx, first, []int32{3})
	require.ErrorIs(t, err, fault.Unavailable)
	assert.ErrorContains(t, err, "start journald")
}

func TestTheDemoChecksEveryCell(t *testing.T) {
	assert.Contains(t, succeeds(t, child.Go("run", "../examples/demo")), "all 16777216 cells are right")
}
