package spool_test

import (
	"context"
	"crypto/rand"
	"io"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	location = "data.zarr"
	length   = 64
)

// site is a store of one array of bytes, on NFS or in a bucket. Each process has a host of its own.
type site struct {
	*testing.T
	disk   *simfs.FS
	bucket *simbucket.Bucket // nil on NFS
	// wrap, if set, comes between the next owners and the store.
	wrap func(storage.Store) storage.Store
	// watch, if set, is given the next owners' views of the disk and the bucket.
	watch func(*simfs.FS, *simbucket.Bucket)
	// forces says that the last owner is dead.
	forces bool
	// lastView is the view of the bucket that open made last.
	lastView *simbucket.Bucket

	engine *engine.Engine
	claim  *owner.Claimed
}

func eachMedium(t *testing.T, name string, test func(*site)) {
	t.Run(name+" on NFS", func(t *testing.T) { test(newSite(t, false)) })
	t.Run(name+" in a bucket", func(t *testing.T) { test(newSite(t, true)) })
}

func newSite(t *testing.T, inBucket bool) *site {
	s := &site{T: t, disk: simfs.New(simfs.Options{})}
	if inBucket {
		s.bucket = simbucket.New(simbucket.Options{})
	}
	t.Cleanup(s.leave)
	documents, err := zarr.Spec{Shape: []int64{length}, Chunks: []int64{length}, DataType: "uint8"}.Documents()
	require.NoError(t, err)
	create := &api.PutDocument{Key: zarr.V3Document, Document: documents[zarr.V3Document], Mode: api.PutDocument_MODE_CREATE}
	s.send(&api.WriteRequest{Ops: []*api.Op{{Kind: &api.Op_PutDocument{PutDocument: create}}}})
	require.NoError(t, s.compact())
	return s
}

func (s *site) open() storage.Store { return s.openOn(s.disk.NFSHost()) }

func (s *site) openOn(host *simfs.FS) storage.Store {
	if s.bucket != nil {
		s.lastView = s.bucket.View()
		return s.lastView.Open(location)
	}
	store, err := storage.OpenFolder(host, "/"+location)
	require.NoError(s, err)
	return store
}

// owner starts one if none is running.
func (s *site) owner() *engine.Engine {
	if s.engine != nil {
		return s.engine
	}
	host := s.disk.NFSHost()
	ctx, store, options := s.Context(), s.openOn(host), owner.Options{FS: host, Lease: time.Hour, Force: s.forces}
	if s.bucket != nil {
		options.LogDir = "/log"
	}
	if s.watch != nil {
		s.watch(host, s.lastView)
	}
	if s.wrap != nil {
		store = s.wrap(store)
	}
	err := plainview.Prepare(ctx, store, options.FS)
	if err == nil {
		s.claim, err = owner.Claim(ctx, store, options)
	}
	if err == nil {
		s.engine, err = engine.Open(ctx, store, s.claim, engine.Options{Journal: journal.Options{FS: options.FS}})
	}
	require.NoError(s, err)
	return s.engine
}

// leave ends the owner. In a bucket its log is lost, if it holds only spools.
func (s *site) leave() {
	if s.engine == nil {
		return
	}
	waiting := s.engine.Journal().Waiting()
	require.NoError(s, s.engine.Close())
	require.NoError(s, s.claim.Release(context.WithoutCancel(s.Context())))
	if s.engine = nil; s.bucket != nil && waiting.Writes == waiting.Spooled {
		s.disk = simfs.New(simfs.Options{})
	}
}

func putRequest(at int64, value byte) *api.WriteRequest {
	cells := &api.PutCells{Selection: &api.Selection{Start: []int64{at}, Count: []int64{1}}}
	return &api.WriteRequest{Ops: []*api.Op{{Kind: &api.Op_PutCells{PutCells: cells}, DataSize: 1}}, Data: []byte{value}}
}

func (s *site) send(request *api.WriteRequest) {
	request.Session, request.Counter = []byte(rand.Text()[:16]), 1
	pending, err := s.owner().Write(s.Context(), request)
	require.NoError(s, err)
	response, err := pending.Wait()
	require.NoError(s, err)
	require.NoError(s, response.Outcome.Err())
}

func (s *site) put(at int64, value byte) { s.send(putRequest(at, value)) }

func (s *site) read() []byte {
	require.NoError(s, s.owner().TakeSpools(s.Context()))
	view, err := s.owner().Journal().View()
	require.NoError(s, err)
	defer view.Close()
	cells := zarr.NewBlock([]int64{length}, 1)
	require.NoError(s, view.ReadInto(s.Context(), nil, &api.Selection{Start: []int64{0}, Count: cells.Shape}, cells))
	return cells.Data
}

func (s *site) compact() error {
	_, err := s.owner().Compact(s.Context(), nil, nil)
	return err
}

// files returns the keys of the inbox below the folders of one name.
func (s *site) files(folder string) (keys []string) {
	for file, err := range s.open().Journal().List(s.Context(), "inbox") {
		if require.NoError(s, err); strings.Contains(file.Key+"/", "/"+folder+"/") {
			keys = append(keys, file.Key)
		}
	}
	return keys
}

func (s *site) remove(key string) { require.NoError(s, s.open().Delete(s.Context(), key)) }

// checkReported checks that every owner names a loss, until that is resolved, and that the rest is merged.
func (s *site) checkReported(name string, rest []byte) {
	for range 2 {
		require.ErrorContains(s, s.compact(), name)
		status := s.owner().Status()
		assert.False(s, status.Complete)
		require.Len(s, status.Conflicts, 1)
		assert.NotContains(s, status.Conflicts[0], "--salvage-log", "a spool that is left out needs only to be discarded")
		report, err := s.owner().Verify(s.Context())
		require.NoError(s, err)
		require.Len(s, report.Problems, 1)
		assert.Contains(s, report.Problems[0], name)
		assert.Equal(s, rest, s.read()[:len(rest)])
		_, err = s.owner().Detach(s.Context())
		require.ErrorContains(s, err, name)
		s.leave()
	}
	_, err := s.owner().Compact(s.Context(), &api.CompactRequest{Resolution: api.CompactRequest_RESOLUTION_KEEP_EDITS}, nil)
	require.NoError(s, err)
	s.leave()
	assert.True(s, s.owner().Status().Complete)
}

// task is a spooler.
type task struct {
	*spool.Spooler
	site   *site
	store  storage.Store
	bucket *simbucket.Bucket
}

func (s *site) task() *task { return s.taskOn(s.open()) }

func (s *site) taskOn(store storage.Store) *task {
	t := &task{site: s, store: store, bucket: s.lastView}
	var err error
	t.Spooler, err = spool.NewSpooler(s.Context(), store, t)
	require.NoError(s, err)
	return t
}

func (t *task) Head(ctx context.Context) (*manifest.Snapshot, error) {
	history, err := manifest.Open(ctx, t.store)
	if err != nil {
		return nil, err
	}
	return history.Head(ctx)
}

func (t *task) Summon(ctx context.Context, done func() (bool, error)) error {
	for {
		if over, err := done(); over || err != nil {
			return err
		}
		if err := t.site.owner().Ingest(ctx); err != nil {
			return err
		}
	}
}

func (t *task) send(request *api.WriteRequest) *api.Outcome {
	return t.Stream().Add(t.site.Context(), request)
}
func (t *task) put(at int64, value byte) error { return t.send(putRequest(at, value)).Err() }
func (t *task) mustPut(at int64, value byte)   { require.NoError(t.site, t.put(at, value)) }

// takeUsage returns how many requests the task has sent to a bucket since the last call.
func (t *task) takeUsage() int {
	if t.bucket == nil {
		return 0
	}
	return t.bucket.TakeUsage().Total()
}

// counting counts each file of the journal that is stored, read, looked for or deleted, and each listing.
type counting struct {
	storage.Store
	count *atomic.Int64
}

type countingArea struct {
	storage.Area
	count *atomic.Int64
}

func (c counting) Journal() storage.Area { return countingArea{c.Store.Journal(), c.count} }

func (c counting) Put(ctx context.Context, key string, data io.WriterTo) (storage.Info, error) {
	c.count.Add(1)
	return c.Store.Put(ctx, key, data)
}

func (c counting) Create(ctx context.Context, key string, data []byte, access storage.Access) error {
	c.count.Add(1)
	return c.Store.Create(ctx, key, data, access)
}

func (c counting) Replace(ctx context.Context, key string, data []byte, access storage.Access) error {
	c.count.Add(1)
	return c.Store.Replace(ctx, key, data, access)
}

func (c counting) Delete(ctx context.Context, key string) error {
	c.count.Add(1)
	return c.Store.Delete(ctx, key)
}

func (c countingArea) Open(ctx context.Context, key string) (storage.File, error) {
	c.count.Add(1)
	return c.Area.Open(ctx, key)
}

func (c countingArea) ReadAll(ctx context.Context, key string) ([]byte, error) {
	c.count.Add(1)
	return c.Area.ReadAll(ctx, key)
}

func (c countingArea) Stat(ctx context.Context, key string) (storage.Info, error) {
	c.count.Add(1)
	return c.Area.Stat(ctx, key)
}

func (c countingArea) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	c.count.Add(1)
	return c.Area.List(ctx, folder)
}

func (c countingArea) Children(ctx context.Context, folder string) ([]string, error) {
	c.count.Add(1)
	return c.Area.Children(ctx, folder)
}
