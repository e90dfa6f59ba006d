package engine

import (
	"errors"
	"fmt"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// awaitStandstill returns once no other goroutine of the process can go on.
func awaitStandstill() {
	counts := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}, {Name: "/sched/goroutines/not-in-go:goroutines"}}
	for still := 0; still < 3; still++ {
		time.Sleep(100 * time.Microsecond)
		if metrics.Read(counts); counts[0].Value.Uint64()+counts[1].Value.Uint64()+counts[2].Value.Uint64() > 1 {
			still = -1
		}
	}
}

// roundTrips counts how often some work waits for a bucket. It holds all requests until the process stands still,
// and then answers them together.
func roundTrips(bucket *simbucket.Bucket, work func()) (trips int) {
	var mu sync.Mutex
	var held chan struct{}
	bucket.SetHook(func(simbucket.Request) error {
		mu.Lock()
		if held == nil {
			held = make(chan struct{})
		}
		answered := held
		mu.Unlock()
		<-answered
		return nil
	})
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer bucket.SetHook(nil)
		work()
	}()
	for over := false; !over; {
		select {
		case <-done:
			over = true
		default:
		}
		awaitStandstill()
		mu.Lock()
		if held != nil {
			close(held)
			held, trips = nil, trips+1
		}
		mu.Unlock()
	}
	return trips
}

func startInBucket(t *testing.T, bucket *simbucket.Bucket) *running {
	store, disk := bucket.Open("data.zarr"), simfs.New(simfs.Options{})
	ctx, opened := storage.ShareReads(t.Context())
	defer opened()
	claim := must(Take(ctx, store, owner.Options{FS: disk, LogDir: "/log", Lease: time.Hour}))(t)
	r := &running{Engine: must(Open(ctx, store, claim, Options{Journal: journal.Options{FS: disk}}))(t), t: t}
	require.NoError(t, r.Greet(t.Context()))
	return r
}

// compactAndLeave does what a server does for its last client.
func (r *running) compactAndLeave() {
	ctx := r.t.Context()
	must(r.CompactToLeave(ctx, nil, nil))(r.t)
	require.NoError(r.t, errors.Join(r.Close(), r.claim.Release(storage.UnfencedAt(ctx, r.claim.Confirmed())), r.AwaitPublished(ctx)))
}

func (r *running) putDocument(key string, document []byte) error {
	return r.apply(&api.Op{Kind: &api.Op_PutDocument{PutDocument: &api.PutDocument{Key: key, Document: document, Mode: api.PutDocument_MODE_CREATE}}}, nil)
}

func (r *running) createArray(path string) {
	documents := must(zarr.Spec{Shape: []int64{8}, Chunks: []int64{4}, DataType: "uint8"}.Documents())(r.t)
	require.NoError(r.t, r.NoticeNode(r.t.Context(), path))
	require.NoError(r.t, r.putDocument(path+"/"+zarr.V3Document, documents[zarr.V3Document]))
}

func (r *running) putCell(path string, at int64) {
	cells := &api.PutCells{Array: &api.ArrayRef{Path: path}, Selection: &api.Selection{Start: []int64{at}, Count: []int64{1}}}
	require.NoError(r.t, r.apply(&api.Op{Kind: &api.Op_PutCells{PutCells: cells}}, []byte{1}))
}

const group = `{"zarr_format": 3, "node_type": "group"}`

func TestAShortRunInABucketWaitsForFewRoundTrips(t *testing.T) {
	type trips struct{ open, work, leave int }
	runs := []struct {
		name string
		work func(*running)
		want trips
	}{
		{"create 30 arrays", func(r *running) {
			require.NoError(t, r.putDocument(zarr.V3Document, []byte(group)))
			for i := range 30 {
				r.createArray(fmt.Sprint("v", i))
				r.putCell(fmt.Sprint("v", i), 0)
			}
		}, trips{4, 1, 6}},
		{"write to a new chunk", func(r *running) { r.putCell("v0", 7) }, trips{4, 1, 5}},
		{"write to a stored chunk", func(r *running) { r.putCell("v0", 1) }, trips{4, 1, 5}},
		{"write to it again", func(r *running) { r.putCell("v0", 2) }, trips{4, 1, 5}},
	}
	// On a busy machine, the owner's timers can add a round trip to any one attempt.
	fewest := make([]trips, len(runs))
	for attempt := range 3 {
		bucket := simbucket.New(simbucket.Options{})
		for i, run := range runs {
			var r *running
			got := trips{roundTrips(bucket, func() { r = startInBucket(t, bucket) }), roundTrips(bucket, func() { run.work(r) }), roundTrips(bucket, r.compactAndLeave)}
			if best := fewest[i]; attempt > 0 {
				got = trips{min(got.open, best.open), min(got.work, best.work), min(got.leave, best.leave)}
			}
			fewest[i] = got
		}
		names := must(bucket.Open("data.zarr").Journal().Children(t.Context(), ""))(t)
		assert.Equal(t, []string{"chunks/", "format", "manifests/", "owner/", "published", "tables/"}, names)
	}
	for i, run := range runs {
		assert.Equal(t, run.want, fewest[i], run.name)
	}
}

func TestRegionsThatShareAChunkFetchItOnce(t *testing.T) {
	ctx, bucket := t.Context(), simbucket.New(simbucket.Options{})
	r := startInBucket(t, bucket)
	defer r.leave()
	r.createArray("u")
	r.putCell("u", 2)
	r.putCell("u", 5)
	view := must(merge.Pin(ctx, must(r.history.Load(ctx, must(r.Compact(ctx, nil, nil))(t).Version))(t)))(t)
	var regions []zarr.Region
	var cells []*zarr.Block
	for _, at := range []int64{5, 0, 7, 2, 4, 3} {
		regions, cells = append(regions, zarr.Box([]int64{at}, []int64{1})), append(cells, zarr.NewBlock([]int64{1}, 1))
	}
	var fetches atomic.Int64
	bucket.SetHook(func(request simbucket.Request) error {
		if request.Kind == simbucket.Get && strings.Contains(request.Key, "/chunks/") {
			fetches.Add(1)
		}
		return nil
	})
	require.NoError(t, view.ReadRegions(ctx, must(view.Readable(&api.ArrayRef{Path: "u"}))(t), regions, cells))
	assert.EqualValues(t, 2, fetches.Load())
	for i, want := range []byte{1, 0, 0, 1, 0, 0} {
		assert.Equal(t, []byte{want}, cells[i].Data, "region %d", i)
	}
}

func TestAnotherToolsNodeInThePlaceOfAnUnpublishedOneIsKept(t *testing.T) {
	bucket := simbucket.New(simbucket.Options{})
	r := startInBucket(t, bucket)
	defer r.leave()
	// What was there before the creation is seen at once.
	bucket.Write("data.zarr/g/earlier", []byte("edit"))
	require.NoError(t, r.putDocument("g/"+zarr.V3Document, []byte(group)))
	assert.NotNil(t, must(r.Head().Entry(t.Context(), "g/earlier"))(t))

	r.createArray("u")
	bucket.Write("data.zarr/u/c/0", []byte("edit"))
	r.putCell("u", 0)
	_, err := r.Compact(t.Context(), nil, nil)
	require.ErrorIs(t, err, fault.Conflict)
	assert.Equal(t, "edit", string(must(r.store.Plain().ReadAll(t.Context(), "u/c/0"))(t)))
	assert.Empty(t, must(r.store.Journal().Children(t.Context(), "chunks"))(t), "the objects of the commit that was given up")
}
