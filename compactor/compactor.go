// Package compactor turns the journal's writes into versions, and versions into plain Zarr.
//
// A commit goes in this order, and each step can be repeated after a crash:
//
//  1. cut the log, and look for other tools' edits to what the cut changes;
//  2. merge each changed key into a new object, and write the tables;
//  3. sync, and create the next manifest (the only commit point);
//  4. delete the spent segments;
//  5. publish the changed keys to the plain view, sync, and record that.
//
// A plain key whose stamp and contents differ from its entry was edited by another tool. The edit
// becomes a version of its own, unless writes are waiting for that key: then both are kept, and
// commits fail with fault.Conflict until one is told which to keep.
//
// A Compactor is safe for concurrent use. All that makes a version takes turns; writers never wait for that.
package compactor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Options tune an owner. The zero value compacts only when asked to, or when short of space.
type Options struct {
	// Idle is how long after the last write a compaction starts by itself.
	Idle time.Duration
	// MaxLogBytes bounds the log. Zero leaves that to the disk.
	MaxLogBytes int64
	// Compacted is told of each compaction that had something to do.
	Compacted func(*api.Compaction, error)
	// Journal has the log's own options. Those that connect it to the owner are filled in.
	Journal journal.Options
}

// Compactor is the owner's side of a store.
type Compactor struct {
	store   storage.Store
	claim   *owner.Claimed
	history *manifest.History
	journal *journal.Journal
	options Options

	// turn is held by whoever makes a version, publishes or collects. It guards paused.
	turn      *semaphore.Weighted
	paused    bool
	head      atomic.Pointer[manifest.Snapshot]
	published atomic.Pointer[manifest.Snapshot]
	// attempted is the last version whose publishing may have begun.
	attempted atomic.Pointer[manifest.Snapshot]
	conflicts conflicts
	room      room
	lastError atomic.Pointer[error]
	// planned says that other machines may be merging, so that nothing is to start by itself.
	planned atomic.Bool

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open takes up a store that [Prepare] has readied and the caller has claimed. It adopts the store
// or recovers its log, finishes any publishing, and takes in other tools' edits.
func Open(ctx context.Context, store storage.Store, claim *owner.Claimed, options Options) (*Compactor, error) {
	history, err := manifest.Open(ctx, store)
	if err != nil {
		return nil, err
	}
	c := &Compactor{store: store, claim: claim, history: history, options: options, turn: semaphore.NewWeighted(1)}
	log := &c.options.Journal
	log.FS, log.Dir, log.Epoch, log.Fence = cmp.Or(log.FS, vfs.OS), claim.LogDir(), claim.Epoch(), claim.Check
	log.MayBeEmpty, log.Admit, log.Notice = !claim.Inherits(), c.admit, c.beforeWrite
	_, log.Mode = storage.Modes(store)
	if limit := options.MaxLogBytes; limit > 0 {
		// An open job or a stalled write keeps whole segments, which must leave room for the others.
		log.SegmentSize = min(limit/8+1, journal.DefaultSegmentSize)
	}

	adopted, err := c.loadOrAdopt(ctx)
	if err != nil {
		return nil, err
	}
	if c.journal, err = journal.Open(ctx, c.head.Load(), *log); err != nil {
		return nil, err
	}
	if !adopted {
		if err := c.catchUp(ctx); err != nil {
			return nil, errors.Join(err, c.journal.Close())
		}
	}
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.background.Go(func() { c.watch(ctx) })
	return c, nil
}

func (c *Compactor) loadOrAdopt(ctx context.Context) (adopted bool, _ error) {
	// A predecessor may have died between its swap and the sync of it.
	if err := c.store.Sync(ctx); err != nil {
		return false, err
	}
	head, err := c.history.Head(ctx)
	if adopted = errors.Is(err, fault.NotFound); adopted {
		head, err = c.adopt(ctx)
	} else if err == nil && head.Epoch >= c.claim.Epoch() {
		err = cmp.Or(c.claim.Confirm(ctx), fault.Damaged.Errorf("%s lacks the owner of version %d: restore it", c.store.Journal().Name("owner"), head.Version))
	}
	if err != nil {
		return false, err
	}
	c.head.Store(head)
	c.attempted.Store(head)
	number, err := c.history.Published(ctx)
	if errors.Is(err, fault.Damaged) {
		slog.Warn("every key will be published again", "cause", err)
		err = c.history.SetPublished(ctx, 0)
	}
	if err != nil {
		return false, err
	}
	published := head
	if number != head.Version {
		// If the record is so old that its version was collected, every key is looked at.
		if published, err = c.history.Load(ctx, number); errors.Is(err, fault.NotFound) {
			published, err = c.history.Empty(), nil
		}
	}
	c.published.Store(published)
	return adopted, err
}

// catchUp does what came to be due while there was no owner. What stands in the way of
// publishing is left for a compaction to report, so that the store can still be read and mended.
func (c *Compactor) catchUp(ctx context.Context) error {
	if err := c.publish(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED); errors.Is(err, fault.Unavailable) {
		return err
	} else if err != nil {
		c.lastError.Store(&err)
		slog.Warn("the plain view is not complete", "cause", err)
	}
	if _, err := c.takeIn(ctx, ""); err != nil {
		return err
	}
	if _, err := loadPlan(ctx, c.history); !errors.Is(err, fault.NotFound) {
		c.planned.Store(true)
	}
	return c.Ingest(ctx)
}

// Ingest gives the spools in the inbox their places in the order. Those behind a conflict wait for its end.
func (c *Compactor) Ingest(ctx context.Context) error {
	if err := c.journal.Ingest(ctx); !errors.Is(err, fault.Conflict) {
		return err
	}
	return nil
}

// Close stops compacting and closes the journal. It does not release the claim.
func (c *Compactor) Close() error {
	c.stop()
	c.background.Wait()
	if c.journal.Err() == nil && !c.hidesMetadata() {
		c.claim.MarkSettled()
	}
	// Spools can be taken from the inbox again, so a log with nothing else need not be at hand.
	if waiting := c.journal.Waiting(); c.journal.Err() == nil && waiting.Writes == waiting.Spooled && len(c.journal.Jobs()) == 0 {
		c.claim.MarkDrained()
	}
	return c.journal.Close()
}

// hidesMetadata reports whether changes to metadata are waiting that a spooler cannot find in the inbox.
func (c *Compactor) hidesMetadata() bool {
	waiting := c.journal.Waiting()
	return c.journal.ChangesMetadata() && waiting.Writes != waiting.Spooled
}

// Journal returns the journal, for writes and live reads.
func (c *Compactor) Journal() *journal.Journal { return c.journal }

// Head returns the newest version.
func (c *Compactor) Head() *manifest.Snapshot { return c.head.Load() }

// History returns the store's versions.
func (c *Compactor) History() *manifest.History { return c.history }

// Status reports what is waiting.
func (c *Compactor) Status() *api.StatusResponse {
	// In this order, a commit under way cannot make the plain view look complete.
	waiting, head, published := c.journal.Waiting(), c.head.Load(), c.published.Load()
	status := &api.StatusResponse{
		Version: head.Version, Published: published.Version, Epoch: c.claim.Epoch(),
		WaitingWrites: waiting.Writes, WaitingBytes: waiting.Bytes, LogBytes: uint64(c.journal.LogBytes()),
		Complete: waiting.Writes == 0 && head == published, Jobs: c.journal.Jobs(), Conflicts: c.conflicts.keys(),
		WaitingMetadata: c.hidesMetadata(),
	}
	for _, spool := range c.journal.Rejected() {
		status.Complete, status.Conflicts = false, append(status.Conflicts, spool)
	}
	if err := c.lastError.Load(); err != nil && *err != nil {
		status.CompactionError = (*err).Error()
	}
	return status
}

// inTurn runs do once nobody else is making a version.
func (c *Compactor) inTurn(ctx context.Context, do func() error) error {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.turn.Release(1)
	if err := c.journal.Err(); err != nil {
		return err
	}
	return do()
}

// whilePaused runs do while no write takes effect. The caller has the turn.
func (c *Compactor) whilePaused(do func() error) error {
	if c.paused {
		return do()
	}
	resume, err := c.journal.Pause()
	if err != nil {
		return err
	}
	defer resume()
	c.paused = true
	defer func() { c.paused = false }()
	return do()
}

// swap commits a draft, which holds the cut unless that is nil, and puts the journal on it.
func (c *Compactor) swap(ctx context.Context, draft *manifest.Draft, cut *journal.Cut) error {
	version, err := draft.Commit(ctx, c.claim.Confirm)
	if errors.Is(err, manifest.ErrUncertain) || errors.Is(err, fault.Unavailable) {
		c.journal.Stop(err) // only recovery can tell which version is the newest
		return errors.Join(c.journal.Err(), err)
	}
	if err != nil {
		return err
	}
	c.head.Store(version)
	if err := c.journal.Rebase(ctx, version, cut); err != nil {
		return errors.Join(err, manifest.ErrUncertain)
	}
	return nil
}

// swapUnseen commits a draft that the plain view already holds, as far as it held the last version.
func (c *Compactor) swapUnseen(ctx context.Context, draft *manifest.Draft) error {
	complete := c.head.Load() == c.published.Load()
	if err := c.swap(ctx, draft, nil); err != nil || !complete {
		return err
	}
	return c.setPublished(ctx, c.head.Load())
}
