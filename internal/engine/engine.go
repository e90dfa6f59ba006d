// Package engine is a store's running owner. It holds the claim, the journal, the compactor and the plain
// view's keeper, none of which calls it back, and it decides when each of them works.
//
// A compaction goes in this order, and each step can be repeated after a crash:
//
//  1. cut the log, and look for other tools' edits to what the cut changes;
//  2. commit the cut as a version;
//  3. publish that version to the plain view.
//
// Whatever makes a version, publishes or collects has the turn. Writers need it only when the log is full
// or another tool has edited what they write. The inbox, compaction and verification run side by side.
// The inbox may wait for the turn, so whoever has the turn does not call the inbox.
//
// An Engine is safe for concurrent use.
package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Options tune an owner. The zero value compacts only when asked to, or when short of space.
type Options struct {
	// Idle is how long after the last write a compaction starts by itself. Unless it is zero, one also
	// starts beside writers that never pause.
	Idle time.Duration
	// MaxLogBytes bounds the log. Zero leaves that to the disk.
	MaxLogBytes int64
	// Compacted is told of each compaction that had something to do.
	Compacted func(*api.Compaction, error)
	// Journal has the log's own options. Those that connect it to the claim are filled in.
	Journal journal.Options
}

// Engine is the owner's side of a store.
type Engine struct {
	store     storage.Store
	claim     *owner.Claimed
	history   *manifest.History
	journal   *journal.Journal
	inbox     *spool.Inbox
	compactor *compactor.Compactor
	plain     *plainview.Keeper
	budget    *budget
	options   Options

	// turn guards paused.
	turn   *semaphore.Weighted
	paused bool
	// verifying lets one verification run at a time.
	verifying *semaphore.Weighted
	backlog   backlog
	// touchedBytes is about how much the next compaction has to encode.
	touchedBytes atomic.Int64
	lastError    atomic.Pointer[error]
	// greeted says that a client has come.
	greeted atomic.Bool

	tidying sync.Once

	stop  context.CancelFunc
	loops sync.WaitGroup
}

// Open takes up a store that [Take] has claimed. It adopts the store
// or recovers its log, and finishes any publishing. It does not list the plain view.
func Open(ctx context.Context, store storage.Store, claim *owner.Claimed, options Options) (*Engine, error) {
	history, err := manifest.OpenAsOwner(ctx, store, claim)
	if err != nil {
		return nil, err
	}
	e := &Engine{store: store, claim: claim, history: history, options: options, turn: semaphore.NewWeighted(1), verifying: semaphore.NewWeighted(1)}
	e.backlog.wake = make(chan struct{}, 1)
	log := &e.options.Journal
	log.FS, log.Dir, log.Epoch, log.Fence = cmp.Or(log.FS, vfs.OS), claim.LogDir(), claim.Epoch(), claim.Check
	log.MayBeEmpty = !claim.Inherits()
	_, log.Mode = storage.Modes(store)
	if limit := options.MaxLogBytes; limit > 0 {
		// An open job or a stalled write keeps whole segments, which must leave room for the others.
		log.SegmentSize = min(limit/8+1, journal.DefaultSegmentSize)
	}
	e.budget = newBudget(store, *log, options.MaxLogBytes)
	head, adopted, err := e.loadOrAdopt(ctx)
	if err != nil {
		return nil, err
	}
	if e.journal, err = journal.Open(ctx, head, *log); err != nil {
		return nil, err
	}
	e.compactor = compactor.New(head, e.journal, claim, e.budget.building)
	err = parallel.Together(
		claim.UseLog,
		func() error { return e.openInbox(ctx) },
		func() (err error) { e.plain, err = plainview.Open(ctx, e.compactor.Head, claim, log.FS); return err },
		func() error { e.compactor.FindPlan(ctx); return nil },
		func() error { return history.LoadLendings(ctx) },
		func() error { head.LoadRoots(ctx); return nil })
	if err == nil && !adopted {
		err = e.catchUp(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, e.journal.Close())
	}
	ctx, e.stop = context.WithCancel(storage.Afresh(context.WithoutCancel(ctx)))
	for _, loop := range []func(context.Context){e.watchClaim, e.watchInbox, e.compactWhenDue, e.learnChecksums} {
		e.loops.Go(func() { loop(ctx) })
	}
	return e, nil
}

func (e *Engine) loadOrAdopt(ctx context.Context) (_ *manifest.Snapshot, adopted bool, _ error) {
	// A predecessor may have died between its swap and the sync of it.
	if err := e.store.Sync(ctx); err != nil {
		return nil, false, err
	}
	var stamp string
	var err error
	if e.store.Traits().SharesFiles {
		stamp, err = e.history.JournalStamp(ctx)
	}
	// Format 2 only adds to format 1, so this one step migrates a journal.
	if err == nil && e.history.Format() < manifest.Format {
		err = manifest.WriteFormat(ctx, e.store)
	}
	if err == nil && !e.claim.FollowsOrderly() {
		err = e.history.FencePredecessors(ctx)
	}
	if err != nil {
		return nil, false, err
	}
	switch head, err := e.history.Head(ctx); {
	case errors.Is(err, fault.NotFound):
		head, err = e.adopt(ctx)
		return head, true, err
	case err != nil:
		return nil, false, err
	case head.Epoch >= e.claim.Epoch():
		return nil, false, cmp.Or(e.claim.Confirm(ctx),
			fault.Damaged.Errorf("%s lacks the owner of version %d: restore it", e.store.Journal().Name("owner"), head.Version))
	default:
		return head, false, e.resumeChecksums(ctx, head, stamp)
	}
}

// adopt makes the plain view, as it is, the first version.
func (e *Engine) adopt(ctx context.Context) (_ *manifest.Snapshot, err error) {
	draft := e.history.Empty().Next("adopt", "")
	if err := plainview.Adopt(ctx, e.history, draft); err != nil {
		return nil, err
	}
	if draft.Checkpoint, err = journal.Begin(e.options.Journal); err != nil {
		return nil, err
	}
	head, err := draft.Commit(ctx)
	if err != nil {
		return nil, err
	}
	return head, e.oweChecksums(ctx, draft)
}

// catchUp does what came to be due while there was no owner. What stands in the way of
// publishing is left for a compaction to report, so that the store can still be read and mended.
func (e *Engine) catchUp(ctx context.Context) error {
	if err := e.publish(storage.Afresh(ctx)); errors.Is(err, fault.Unavailable) {
		return err
	} else if err != nil {
		e.lastError.Store(&err)
		slog.Warn("the plain view is not complete", "cause", err)
	}
	removed, err := e.plain.WasRemoved(ctx)
	if removed {
		_, err = e.takeIn(storage.Afresh(ctx), "")
	}
	if err != nil {
		return err
	}
	return e.Ingest(ctx)
}

// watchClaim stops the journal once the claim is lost.
func (e *Engine) watchClaim(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-e.claim.Lost():
		e.journal.Stop(errors.New("another process has taken over the store, or its journal was moved"))
	}
}

// Close ends the engine's own work and closes the journal. It does not release the claim.
func (e *Engine) Close() error {
	e.awaitChecksums()
	e.stop()
	e.loops.Wait()
	if e.journal.Err() == nil {
		_ = e.history.SaveLearned(context.Background()) // what is not saved is learned again
		e.claim.MarkOrderly()
	}
	if e.journal.Err() == nil && !e.hidesMetadata() {
		e.claim.MarkMetadataCommitted()
	}
	// Spools can be taken from the inbox again, so a log with nothing else need not be at hand.
	if waiting := e.journal.Waiting(); e.journal.Err() == nil && waiting.Writes == waiting.Spooled && len(e.journal.KeptJobs()) == 0 {
		e.claim.MarkDrained()
	}
	return e.journal.Close()
}

// Journal returns the journal, for live reads. Writes go through [Engine.Stream].
func (e *Engine) Journal() *journal.Journal { return e.journal }

// Head returns the newest version.
func (e *Engine) Head() *manifest.Snapshot { return e.compactor.Head() }

// History returns the store's versions.
func (e *Engine) History() *manifest.History { return e.history }

// inTurn runs do once nobody else has the turn.
func (e *Engine) inTurn(ctx context.Context, do func() error) error {
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.turn.Release(1)
	if err := e.journal.Err(); err != nil {
		return err
	}
	return do()
}

// whilePaused runs do while no write takes effect. The caller has the turn.
func (e *Engine) whilePaused(do func() error) error {
	if e.paused {
		return do()
	}
	resume, err := e.journal.Pause()
	if err != nil {
		return err
	}
	defer resume()
	e.paused = true
	defer func() { e.paused = false }()
	return do()
}
