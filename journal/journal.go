// Package journal makes writes durable and orders them, without touching a chunk.
//
// A write is checked, cut along its array's units, and appended to the log as one or more frames
// (see segment.go for the bytes). One fsync then serves every write that is waiting. An index in
// Pebble maps (key, unit, sequence number) to a tile in the log; scanning it is the compactor's plan.
//
// The invariants:
//   - Nothing is acknowledged, and no [View] shows anything, before it is synced and the fence has held.
//   - The record that ends a write carries what checking it decided, so a replay decides nothing.
//   - The index is scratch: it is rebuilt from the frames' headers at each start.
//   - A segment is deleted only after a version holds it, and no open job or view needs it.
//   - After a failed fsync or fence, every call fails with fault.Unavailable. Open it again.
//
// A Journal is safe for concurrent use.
package journal

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// Options says where the log is, and connects the journal to its owner.
type Options struct {
	FS   vfs.FS
	Dir  string
	Mode fs.FileMode // of segments
	// Epoch must be higher than that of all earlier owners, and they must be fenced.
	Epoch uint64
	// Fence fails once a successor may have read the log.
	Fence func() error
	// MayBeEmpty says that the last owner left nothing uncommitted, so its log need not be here.
	MayBeEmpty bool
	// Salvage drops the log from its first damage on, instead of refusing to open.
	Salvage bool
	// SegmentSize replaces [DefaultSegmentSize].
	SegmentSize int64
	// MaxSessions is how many sessions are remembered. Zero means 65,536.
	MaxSessions int
	// EagerEncoding encodes the whole chunks of even the smallest write, so that tests need no large ones.
	EagerEncoding bool
	// PooledData says that the data of requests comes from the buffer pool. Where the journal keeps some, and so
	// will give it back, it sets the request's to nil.
	PooledData bool

	// Synced is told of each fsync, and Acknowledged of each write's size, latency and outcome.
	Synced       func(took time.Duration)
	Acknowledged func(bytes int, took time.Duration, code uint32)
}

// state is the journal after some record. It is immutable.
type state struct {
	records uint64 // how many were logged since the start
	seq     uint64 // of the last step that took effect
	spools  SpoolsTaken
	totals  Totals

	catalog *catalog.Catalog
	base    *manifest.Snapshot

	segment *activeSegment
	end     int64
	earlier int64 // bytes in the segments before it
}

// Totals counts writes and their data.
type Totals struct {
	Writes, Bytes uint64
	// Spooled is how many of the writes are in the inbox.
	Spooled uint64
}

func (t *Totals) add(w *write) { t.Writes, t.Bytes = t.Writes+1, t.Bytes+w.bytes }

func (t Totals) minus(o Totals) Totals {
	return Totals{t.Writes - o.Writes, t.Bytes - o.Bytes, t.Spooled - o.Spooled}
}

// Journal is the log of one store, in the hands of its owner.
type Journal struct {
	options Options
	files   *Files
	index   *index
	encoder *Encoder
	early   earlyObjects

	// gate is held by each write while it takes its place, and exclusively by Pause.
	gate sync.RWMutex
	// mu orders records. It guards the fields from here to tip.
	mu        sync.Mutex
	closed    []*stored.SegmentRef // in order
	spooled   []spentFile          // the files of spools that took effect
	ended     []endedObject
	sessions  *sessions
	documents loggedDocuments
	// inHand is the spool that is being logged, so that its frames are not read again.
	inHand      *Spool
	spooledJobs map[uint64]*stored.JobStart
	written     written
	labels      map[string]knownLabels // by path
	partials    map[uint64]*write      // the writes whose last frames have not come
	jobs        map[uint64]*job
	overlays    uint64 // made so far
	abandoned   int64  // bytes of the log that will never take effect
	tip         atomic.Pointer[state]

	// syncMu guards what readers and waiting writers need, and is never held during I/O.
	syncMu  sync.Mutex
	synced  *sync.Cond
	syncing bool
	durable *state
	views   map[*View]struct{}
	spent   []spentFile
	failure error
	failed  chan struct{}
}

// Open recovers the log past a version, and starts a segment of its own.
func Open(ctx context.Context, base *manifest.Snapshot, options Options) (*Journal, error) {
	var documents *catalog.Catalog
	var sessions *sessions
	err := parallel.Together(
		func() (err error) { documents, err = catalog.Load(ctx, base); return err },
		func() (err error) { sessions, err = loadSessions(ctx, base, options.MaxSessions); return err })
	if err != nil {
		return nil, err
	}
	j := &Journal{
		options: options, sessions: sessions, files: NewFiles(base.History().Store(), options.FS, options.Dir), failed: make(chan struct{}),
		partials: map[uint64]*write{}, jobs: map[uint64]*job{},
		views: map[*View]struct{}{}, spooledJobs: map[uint64]*stored.JobStart{}, written: loadWritten(base.Checkpoint),
	}
	j.encoder, j.early.held = NewEncoder(options.EagerEncoding), map[string]int64{}
	j.encoder.reductions = merge.NewReductions()
	if j.files.store.Traits().LogFolder != "" { // A writer does not wait for a bucket.
		j.encoder.put = j.putObject
	}
	maps.Copy(j.spooledJobs, base.Checkpoint.GetSpooledJobs())
	j.synced = sync.NewCond(&j.syncMu)
	j.tip.Store(&state{seq: base.Checkpoint.GetSeq(), spools: spoolsHeldBy(base), catalog: documents, base: base})
	if j.index, err = openIndex(indexFolders(options, j.files.store.Traits())); err != nil {
		return nil, err
	}
	j.index.failed = j.Stop
	if err := j.recover(ctx); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	j.durable = j.tip.Load()
	return j, nil
}

// Close releases the journal's files. Every view and stream must be closed first.
func (j *Journal) Close() error {
	_ = j.fail(errors.New("it was closed"))
	j.CloseFiles()
	return j.index.close()
}

// CloseFiles closes the files of a journal that has stopped. NFS cannot remove a folder in which one is open.
func (j *Journal) CloseFiles() {
	if segment := j.tip.Load().segment; segment != nil {
		_ = segment.file.Close() // All that was acknowledged is synced.
	}
	j.files.Close()
	j.files.AwaitFreed()
}

// Failed is closed once the journal has stopped for good. [Journal.Err] then says why.
func (j *Journal) Failed() <-chan struct{} { return j.failed }

// Err returns why the journal stopped, or nil.
func (j *Journal) Err() error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	return j.failure
}

// Stop makes every later call fail, for a reason that only a new start can mend.
func (j *Journal) Stop(cause error) { _ = j.fail(cause) }

func (j *Journal) fail(cause error) error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if j.failure == nil {
		j.failure = fault.Unavailable.Errorf("the journal has stopped: %w", cause)
		close(j.failed)
		j.synced.Broadcast()
	}
	return j.failure
}

// checkFence makes sure that what this process knows is still the newest.
func (j *Journal) checkFence() error {
	if err := j.options.Fence(); err != nil {
		return j.fail(err)
	}
	return nil
}

// Waiting returns what is acknowledged and not yet in a version.
func (j *Journal) Waiting() Totals {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	return j.durable.totals
}

// LogBytes returns the size of the segments that are not spent.
func (j *Journal) LogBytes() int64 {
	tip := j.tip.Load()
	return tip.earlier + tip.end
}

// Catalog returns the newest metadata, durable or not.
func (j *Journal) Catalog() *catalog.Catalog { return j.tip.Load().catalog }

// Records returns a number that grows with every record.
func (j *Journal) Records() uint64 { return j.tip.Load().records }
