package owner

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Claimed is this process's ownership of a store. It is safe for concurrent use.
type Claimed struct {
	inherits          bool
	metadataCommitted atomic.Bool
	drained           atomic.Bool
	detached          atomic.Bool
	orderly           atomic.Bool
	followsOrderly    bool

	store     storage.Store
	unusedLog bool
	// unfit is why a claim that has created its record must be released at once.
	unfit error
	// confirmed is when the last look began that found no successor.
	confirmed atomic.Pointer[time.Time]
	record    Record
	log       logFolder
	fence     string
	publisher storage.Publisher

	lost     chan struct{}
	loseOnce sync.Once
	released atomic.Bool
	rests    rests

	// beatMu puts the heartbeats in order, and guards their count.
	beatMu sync.Mutex
	beats  uint64

	stopHeartbeat context.CancelFunc
	beating       sync.WaitGroup
}

// Epoch is higher than that of every earlier owner.
func (c *Claimed) Epoch() uint64 { return c.record.Epoch }

// Publisher changes the plain view until the claim ends.
func (c *Claimed) Publisher() storage.Publisher { return c.publisher }

// LogDir is the log's folder, which exists. Names in it that start with "fence-" are taken.
func (c *Claimed) LogDir() string { return c.log.path }

// SharesLog reports whether a successor on any host will have the log at hand.
func (c *Claimed) SharesLog() bool { return c.log.inside }

// Lost is closed once the claim is found replaced, or the journal removed or moved.
func (c *Claimed) Lost() <-chan struct{} { return c.lost }

// Check fails with fault.Unavailable if the claim has ended. If it succeeds, every successor will see
// all that was synced to the log before the call.
func (c *Claimed) Check() error {
	if err := c.CheckFence(); err != nil {
		return err
	}
	return c.wake()
}

// CheckFence is [Claimed.Check] for a caller that acknowledges and reads nothing, and so need not end a rest.
func (c *Claimed) CheckFence() error {
	select {
	case <-c.lost:
		return c.lose()
	default:
	}
	intact, err := c.log.fenceIntact(c.fence)
	switch {
	case c.released.Load():
		return fault.Unavailable.Errorf("this process has released the journal of %s", c.record.Store)
	case err == nil && !intact:
		return c.lose()
	}
	return err
}

// Confirm fails with fault.Unavailable if the claim has ended, or the store has a later epoch.
func (c *Claimed) Confirm(ctx context.Context) error {
	if err := c.CheckFence(); err != nil {
		return err
	}
	began := time.Now()
	err := c.checkRecord(ctx)
	if err == nil && !storage.SharesReads(ctx) {
		c.confirmed.Store(&began)
	}
	return err
}

// Confirmed returns the latest time at which [Claimed.Confirm] has shown this process to be the owner.
func (c *Claimed) Confirmed() (when time.Time) {
	if last := c.confirmed.Load(); last != nil {
		when = *last
	}
	return when
}

func (c *Claimed) checkRecord(ctx context.Context) error {
	isNewest := func() error {
		later, err := succeeded(ctx, c.store, c.record.Epoch)
		if later {
			return c.lose()
		}
		return err
	}
	if c.log.inside { // The fence file has shown that the journal is still this one.
		return isNewest()
	}
	return parallel.Together(isNewest, func() error {
		record, err := readRecord(ctx, c.store, c.record.Epoch)
		if err == nil && (record == nil || record.ID != c.record.ID) {
			return c.lose()
		}
		return err
	})
}

func (c *Claimed) lose() error {
	c.loseOnce.Do(func() { close(c.lost) })
	return fault.Unavailable.Errorf("another process has taken over the journal of %s, or it was removed or moved", c.record.Store)
}

func (c *Claimed) startHeartbeat() {
	ctx, stop := context.WithCancel(context.Background())
	c.stopHeartbeat = stop
	// A beat that fails costs at worst a takeover, which is safe. One that was cancelled could land after the release.
	uncancelled := context.WithoutCancel(ctx)
	c.every(ctx, c.record.Lease/beatsPerLease, func(quiet bool) { _ = c.beat(uncancelled, quiet && c.isDrained()) })
	if !c.log.inside {
		c.every(ctx, quietBeforeRest, func(quiet bool) {
			if quiet {
				_ = c.Rest(uncancelled)
			}
		})
	}
}

// every calls do at an interval while the claim lasts, and tells it whether the journal went unused in that interval.
func (c *Claimed) every(ctx context.Context, interval time.Duration, do func(quiet bool)) {
	c.beating.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			uses := c.rests.uses.Load()
			select {
			case <-ctx.Done():
				return
			case <-c.lost:
				return
			case <-ticker.C:
				do(c.rests.uses.Load() == uses)
			}
		}
	})
}

func (c *Claimed) beat(ctx context.Context, idle bool) error {
	c.beatMu.Lock()
	defer c.beatMu.Unlock()
	if err := c.Confirm(ctx); err != nil {
		return err
	}
	c.beats++
	return c.write(ctx, heartbeat{Count: c.beats, Rest: c.rests.number(), Idle: idle})
}

func (c *Claimed) write(ctx context.Context, beat heartbeat) error {
	data, err := json.Marshal(beat)
	if err != nil {
		return err
	}
	return c.store.Replace(ctx, heartbeatKey(c.record.Epoch), append(data, '\n'), storage.Readers)
}

// Record returns the claim's record, which must not be changed.
func (c *Claimed) Record() *Record { return &c.record }

// Inherits reports whether the last owner may have left writes in the log, which must then be there.
func (c *Claimed) Inherits() bool { return c.inherits && !c.unusedLog }

// MarkDrained has Release say that the log holds nothing that is not committed, so that the next owner may use another.
func (c *Claimed) MarkDrained() { c.drained.Store(true) }

// MarkOrderly has Release say that no commit of this owner is under way, or can still land.
func (c *Claimed) MarkOrderly() { c.orderly.Store(true) }

// FollowsOrderly reports whether there was no earlier owner, or the last one released the store after MarkOrderly.
func (c *Claimed) FollowsOrderly() bool { return c.followsOrderly }

// MarkDetached has Release remove the log, since this owner has removed the journal.
func (c *Claimed) MarkDetached() { c.detached.Store(!c.log.inside) }

// MarkMetadataCommitted has Release say that no change to metadata is waiting. See [Tenure].
func (c *Claimed) MarkMetadataCommitted() { c.metadataCommitted.Store(true) }

// Release ends the claim, so that the next claimant need not wait. It does nothing if the claim has already ended.
// Under [storage.UnfencedAt] it may take that for granted.
func (c *Claimed) Release(ctx context.Context) error {
	c.Abandon()
	c.beating.Wait()
	c.beatMu.Lock()
	defer c.beatMu.Unlock()
	err := c.CheckFence()
	if err == nil && !storage.IsTrusted(ctx, time.Time{}) {
		err = c.checkRecord(ctx)
	}
	if c.released.Swap(true) {
		return nil
	}
	if errors.Is(err, fault.Unavailable) {
		if c.detached.Load() {
			return c.log.remove(c.fence)
		}
		return nil
	}
	if err != nil {
		return err
	}
	last := heartbeat{Released: true, Drained: c.drained.Load(), Orderly: c.orderly.Load(), MetadataCommitted: c.metadataCommitted.Load()}
	fence, sayLast := func() error { return c.store.Fence(ctx, c.record.name()) }, func() error { return c.write(ctx, last) }
	if c.store.Traits().Medium == storage.InBucket {
		err = parallel.Together(fence, sayLast)
	} else {
		err = errors.Join(fence(), sayLast())
	}
	if err != nil || !c.drained.Load() && !c.log.inside {
		return err
	}
	if c.log.private {
		// A successor that came before that heartbeat has its fence file in this folder. One that comes later leaves it alone.
		if claims, err := c.log.claims(); err != nil || !slices.Equal(claims, []string{c.record.name()}) {
			return err
		}
	}
	return c.log.remove(c.fence)
}

// Abandon stops the heartbeat without a word, as a crash would.
func (c *Claimed) Abandon() { c.stopHeartbeat() }
