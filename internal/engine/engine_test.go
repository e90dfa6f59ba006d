package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// running is an engine without a server.
type running struct {
	*Engine
	t      *testing.T
	writes uint64
}

func start(t *testing.T, disk *simfs.FS, options Options) *running {
	return startIn(t, disk, "/data.zarr", options)
}

func startIn(t *testing.T, disk vfs.FS, location string, options Options) *running {
	store := must(storage.OpenFolder(disk, location))(t)
	require.NoError(t, plainview.Prepare(t.Context(), store, disk))
	claim := must(owner.Claim(t.Context(), store, owner.Options{FS: disk, Force: true, Lease: time.Hour}))(t)
	options.Journal.FS = disk
	return &running{Engine: must(Open(t.Context(), store, claim, options))(t), t: t}
}

func (r *running) leave() {
	require.NoError(r.t, errors.Join(r.Close(), r.claim.Release(context.Background())))
}

func (r *running) put(key string, data []byte) error {
	return r.apply(&api.Op{Kind: &api.Op_PutKey{PutKey: &api.PutKey{Key: key}}}, data)
}

func (r *running) apply(op *api.Op, data []byte) error {
	r.writes, op.DataSize = r.writes+1, uint64(len(data))
	request := &api.WriteRequest{Session: fmt.Appendf(nil, "%16d", r.claim.Epoch()), Counter: r.writes, Ops: []*api.Op{op}, Data: data}
	return must(must(r.Write(r.t.Context(), request))(r.t).Wait())(r.t).Outcome.Err()
}

func (r *running) compact() uint64 { return must(r.Compact(r.t.Context(), nil, nil))(r.t).Version }

// holdFirst pauses the first operation of a kind below a folder of the journal, and returns once work has reached it.
func holdFirst(disk *simfs.FS, kind simfs.Kind, folder string, work func()) (release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var taken atomic.Bool
	disk.SetHook(func(op simfs.Op) error {
		if op.Kind == kind && strings.HasPrefix(op.Path, "/data.zarr.journal/"+folder+"/") && !taken.Swap(true) {
			close(reached)
			<-released
		}
		return nil
	})
	var done sync.WaitGroup
	done.Go(work)
	<-reached
	return func() {
		close(released)
		done.Wait()
	}
}

func TestVerificationAndCompactionDoNotWaitForEachOther(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	r := start(t, disk, Options{})
	defer r.leave()
	verify := func() {
		report, err := r.Verify(t.Context())
		assert.NoError(t, err)
		assert.Empty(t, report.GetProblems())
	}
	require.NoError(t, r.put("a", []byte("1")))
	r.compact()

	release := holdFirst(disk, simfs.Open, manifest.ObjectsFolder, verify)
	require.NoError(t, r.put("a", []byte("2")))
	require.EqualValues(t, 2, r.compact())
	must(r.Collect(t.Context(), &api.CollectRequest{}))(t)
	release()

	require.NoError(t, r.put("a", []byte("3")))
	release = holdFirst(disk, simfs.Create, manifest.ObjectsFolder, func() { r.compact() })
	verify()
	require.NoError(t, r.Ingest(t.Context()))
	require.NoError(t, r.put("b", []byte("4")))
	release()
}

func TestOpeningAndAnOrdinaryCommitCostTheSameInAnyStore(t *testing.T) {
	looks := func(keys int) (count int64) {
		disk := simfs.New(simfs.Options{})
		r := start(t, disk, Options{})
		for i := range keys {
			require.NoError(t, r.put(fmt.Sprint("a/", i), []byte("data")))
		}
		r.compact()
		r.leave()
		disk.SetHook(func(op simfs.Op) error {
			if strings.HasPrefix(op.Path, "/data.zarr/") {
				atomic.AddInt64(&count, 1)
			}
			return nil
		})
		r = start(t, disk, Options{})
		require.NoError(t, r.NoticeNode(t.Context(), ""))
		require.NoError(t, r.put("a/0", []byte("more")))
		r.compact()
		r.leave()
		return count
	}
	require.Equal(t, looks(2), looks(300))
}

func TestOnlyADisorderlyEndCostsAFence(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	manifests := func() int { return len(must(disk.ReadDir("/data.zarr.journal/manifests"))(t)) }
	for range 3 {
		r := start(t, disk, Options{})
		require.NoError(t, r.put("a", []byte("waiting")))
		r.leave()
	}
	require.Equal(t, 1, manifests())
	killed := start(t, disk, Options{})
	r := start(t, disk, Options{})
	require.Equal(t, 2, manifests())
	require.EqualValues(t, 1, r.compact())
	killed.leave()
	r.leave()
}

func TestWritersWaitForRoomOrAreRefusedWithTheReason(t *testing.T) {
	const size = 1 << 20
	for name, c := range map[string]struct {
		capacity, limit int64
		refused         fault.Reason
	}{
		"a log limit that a compaction relieves": {limit: 3 * size},
		"a log limit below one write":            {limit: size / 2, refused: fault.LogLimit},
		"a disk with no room to compact":         {capacity: spareSpace + size, refused: fault.DiskFull},
	} {
		r := start(t, simfs.New(simfs.Options{Capacity: c.capacity}), Options{MaxLogBytes: c.limit})
		for range 8 {
			err := r.put("a", make([]byte, size))
			reason, _ := fault.ReasonOf(err)
			require.Equal(t, c.refused, reason, "%s: %v", name, err)
			require.Equal(t, c.refused == "", err == nil, name)
			require.LessOrEqual(t, r.Journal().LogBytes(), int64(3*size), name)
		}
		r.leave()
	}
}

// Without links, the objects that writes have stored take their space again when they are published.
func TestWholeChunksLeaveRoomToPublishThem(t *testing.T) {
	const chunk, chunks = 256 << 10, 32
	for links, fits := range map[bool]int{true: chunks / 2, false: chunks / 4} {
		disk := simfs.New(simfs.Options{Capacity: spareSpace + chunks*chunk, NoHardLinks: !links})
		r := start(t, disk, Options{Journal: journal.Options{EagerEncoding: true}})
		spec := zarr.Spec{Shape: []int64{chunks * chunk}, Chunks: []int64{chunk}, DataType: "uint8", Compressor: "none"}
		require.NoError(t, r.putDocument(zarr.V3Document, must(spec.Documents())(t)[zarr.V3Document]))
		written := 0
		for ; written < chunks; written++ {
			cells := &api.PutCells{Selection: &api.Selection{Start: []int64{int64(written) * chunk}, Count: []int64{chunk}}}
			if err := r.apply(&api.Op{Kind: &api.Op_PutCells{PutCells: cells}}, bytes.Repeat([]byte{1}, chunk)); err != nil {
				require.ErrorIs(t, err, fault.NoSpace)
				break
			}
		}
		r.compact()
		require.Greater(t, written, fits)
		require.GreaterOrEqual(t, must(disk.Free("/"))(t), int64(spareSpace-2*chunk), "with links: %v", links)
		r.leave()
	}
}

func TestAWriterThatNeverPausesHasItsFinishedChunksCompacted(t *testing.T) {
	for name, c := range map[string]struct {
		chunkMiB, writtenMiB, limit int64
		due                         bool
	}{
		"a short log":                     {chunkMiB: 1, writtenMiB: 8},
		"a long log of finished chunks":   {chunkMiB: 1, writtenMiB: longLog >> 20, due: true},
		"a long log of unfinished chunks": {chunkMiB: 2, writtenMiB: longLog >> 20},
		"half the log's limit":            {chunkMiB: 2, writtenMiB: 9, limit: 16 << 20, due: true},
	} {
		r := startIn(t, vfs.OS, filepath.Join(t.TempDir(), "data.zarr"), Options{Idle: time.Hour, MaxLogBytes: c.limit})
		documents := must(zarr.Spec{Shape: []int64{1 << 40}, Chunks: []int64{c.chunkMiB << 20}, DataType: "uint8"}.Documents())(t)
		create := &api.PutDocument{Key: zarr.V3Document, Document: documents[zarr.V3Document], Mode: api.PutDocument_MODE_CREATE}
		require.NoError(t, r.apply(&api.Op{Kind: &api.Op_PutDocument{PutDocument: create}}, nil))
		data := make([]byte, 1<<20)
		for chunk := range c.writtenMiB {
			box := &api.Selection{Start: []int64{chunk * c.chunkMiB << 20}, Count: []int64{1 << 20}}
			require.NoError(t, r.apply(&api.Op{Kind: &api.Op_PutCells{PutCells: &api.PutCells{Selection: box}}}, data))
		}
		if c.due {
			require.Eventually(t, func() bool { return r.Head().Version > 0 }, time.Minute, 10*time.Millisecond, name)
		} else {
			require.False(t, r.isDueBesideWriters(), name)
			require.Zero(t, r.Head().Version, name)
		}
		r.leave()
	}
}
