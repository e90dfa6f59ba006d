package owner

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	defaultLease  = 10 * time.Second
	minLease      = time.Millisecond
	maxLease      = 24 * time.Hour
	beatsPerLease = 5
	looksPerLease = 40
	// quietBeforeRest is how long a drained log must go unused before its owner rests.
	quietBeforeRest = 500 * time.Millisecond
)

// Options describe a claimant.
type Options struct {
	// Endpoint is where the claimant already listens.
	Endpoint Endpoint
	// FS holds the log's folder. The default is vfs.OS.
	FS vfs.FS
	// LogDir is the log's folder. The default is "log" in the journal's folder or, for an object store,
	// a folder under the user's state folder.
	LogDir string
	// Lease is how long the heartbeat must stand still before another process takes over. The default is 10 s.
	Lease time.Duration
	// Transient and Messages are as in [Record].
	Transient bool
	Messages  string
	// Watched says that the caller follows the owner with a [Watch], so Claim need not: it takes any that may be
	// alive for alive, but for the one whose epoch is Overdue.
	Watched bool
	Overdue uint64
	// Force takes over without waiting. That is safe, since the lease only decides when.
	Force bool
	// AbandonLog gives up the previous owner's undrained log, by its "host:dir" name.
	AbandonLog string
	// NewJournal, if set, stores the format of a journal in a bucket that has none. It runs beside the claim's own requests.
	NewJournal func(context.Context) error
}

// Claim makes this process the owner of a bucket, or of a folder whose Init was called. It fails with a *HeldError as
// soon as the present owner is seen alive, or another claimant wins. It takes over at once from an
// owner that is known to be gone, and otherwise once the heartbeat has stood still for its lease.
func Claim(ctx context.Context, store storage.Store, options Options) (*Claimed, error) {
	options.Lease = cmp.Or(options.Lease, defaultLease)
	if options.Lease < minLease || options.Lease > maxLease {
		return nil, fault.Invalid.Errorf("a lease of %s is not between %s and %s", options.Lease, minLease, maxLease)
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	last, err := newest(ctx, store)
	if err == nil && last.epoch > 0 && last.epoch != options.Overdue && !options.Force {
		err = awaitVacancy(storage.Afresh(ctx), store, &last, options)
	}
	if err == nil && last.isDetached() {
		err = takeOverRemoval(storage.Afresh(ctx), store, last.record)
	}
	if err != nil {
		return nil, err
	}
	log, err := chooseLogFolder(store, options, last)
	if err != nil {
		return nil, err
	}
	if err = log.checkAtHand(store, last, options.AbandonLog); errors.Is(err, fault.Conflict) {
		if drained, failure := endRest(ctx, store, last); drained || failure != nil {
			last.beat.Drained, err = drained, failure
		}
	}
	if err != nil {
		return nil, orHeld(ctx, store, last.epoch, "", err)
	}
	claim := &Claimed{store: store, log: log, lost: make(chan struct{}), record: Record{
		Epoch: last.epoch + 1, ID: rand.Text(), Host: host, PID: os.Getpid(), Place: here(), Store: store.Location(), Messages: options.Messages,
		LogDir: log.recorded(), Lease: options.Lease, Transient: options.Transient, Endpoint: options.Endpoint,
	}}
	claim.inherits = last.epoch > 0 && !last.beat.Drained && options.AbandonLog == ""
	claim.followsOrderly = last.epoch == 0 || last.beat.Released && last.beat.Orderly
	claim.fence = log.fencePath(claim.record.name())
	if err := claim.win(ctx, last.record, options.NewJournal); err != nil {
		return nil, orHeld(ctx, store, last.epoch, claim.record.ID, err)
	}
	claim.startHeartbeat()
	if err = claim.fenceOthers(ctx); err == nil && (last.epoch == 0 || last.isDetached()) {
		err = log.setAsideSegments()
	}
	if err == nil && claim.inherits && log.private {
		err = claim.checkNotDrained(ctx, last.epoch)
	}
	if err != nil {
		_ = claim.Release(storage.Afresh(context.WithoutCancel(ctx)))
		return nil, orHeld(ctx, store, last.epoch, claim.record.ID, err)
	}
	if last.record != nil {
		removeDeadSocket(ctx, last.record)
	}
	return claim, nil
}

// checkNotDrained gives up a claim whose predecessor has left meanwhile, and may be removing the folder of its log.
func (c *Claimed) checkNotDrained(ctx context.Context, epoch uint64) error {
	beat, err := readHeartbeat(ctx, c.store, epoch)
	if err != nil || !beat.Drained {
		return err
	}
	c.MarkDrained()
	return fault.Unavailable.Errorf("the last owner of %s left while this process was taking over: try again", c.record.Store)
}

// orHeld returns a *HeldError if another claimant has come after epoch, since that explains any failure.
func orHeld(ctx context.Context, store storage.Store, epoch uint64, ownID string, failure error) error {
	last, err := newest(storage.Afresh(ctx), store)
	if err == nil && last.epoch > epoch && last.record != nil && last.record.ID != ownID {
		return &HeldError{last.record}
	}
	return failure
}

// awaitVacancy returns nil once the last owner has left, is gone, or has been silent for its lease.
func awaitVacancy(ctx context.Context, store storage.Store, last *tenure, options Options) error {
	lease := options.Lease
	holder := &Record{Epoch: last.epoch, Host: "an unknown host", Store: store.Location()}
	if last.record != nil {
		holder, lease = last.record, last.record.Lease
	}
	if options.Watched && last.record != nil && !last.beat.Released && probe(ctx, store, holder, 0) != gone {
		return &HeldError{holder}
	}
	interval := lease / looksPerLease
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for start := time.Now(); !last.beat.Released; {
		switch probe(ctx, store, holder, interval) {
		case alive:
			return &HeldError{holder}
		case gone:
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		expired := time.Since(start) >= lease // The clock is read first, in case this process is paused after the look.
		beat, err := readHeartbeat(ctx, store, last.epoch)
		if err != nil {
			return err
		}
		if beat != last.beat && !beat.Released {
			return &HeldError{holder}
		}
		last.beat = beat
		if later, err := succeeded(ctx, store, last.epoch); err != nil || later || expired {
			return err // If another claimant came first, this one fails when it creates its record.
		}
	}
	return nil
}

// win sets up the claim's own fences and then creates its record.
func (c *Claimed) win(ctx context.Context, previous *Record, newJournal func(context.Context) error) error {
	data, err := json.MarshalIndent(&c.record, "", "  ")
	if err != nil {
		return err
	}
	if err = c.log.createFence(c.store, c.record.name()); err == nil {
		err = c.noteUnusedLog()
	}
	if err == nil && c.store.Traits().Medium == storage.InBucket {
		err = c.winBucket(ctx, data, previous, newJournal)
	} else if err == nil {
		if err = c.stage(ctx); err == nil {
			err = c.create(ctx, c.record.Epoch, data, previous)
		}
	}
	if err == nil {
		return nil
	}
	// What this fails to clear, the next owner does. A record that may exist needs its fence file, to find the log by.
	_ = c.store.Fence(context.WithoutCancel(ctx), c.record.name())
	if !errors.Is(err, fault.OutcomeUnknown) {
		_ = c.log.fs.Remove(c.fence)
		c.log.removeIfEmpty()
	}
	return err
}

func (c *Claimed) stage(ctx context.Context) (err error) {
	c.publisher, err = c.store.Stage(ctx, c.record.name())
	return err
}

// fenceOthers stops every other claim up to this epoch, and makes durable what they left half done.
func (c *Claimed) fenceOthers(ctx context.Context) error {
	if c.unfit != nil {
		c.drained.Store(!c.inherits)
		_ = c.store.Fence(context.WithoutCancel(ctx), c.record.name()) // A release that comes too late would leave the stage.
		return c.unfit
	}
	err := c.eachRival(c.log.claims, c.log.breakFence)
	if err == nil {
		err = c.eachRival(
			func() ([]string, error) { return c.store.Stages(ctx) },
			func(name string) error { return c.store.Fence(ctx, name) })
	}
	if err == nil {
		err = c.store.Sync(ctx)
	}
	if err != nil {
		return err
	}
	return c.Check()
}

func (c *Claimed) eachRival(list func() ([]string, error), fence func(name string) error) error {
	names, err := list()
	for _, name := range names {
		if epoch, ok := epochOf(name); err == nil && ok && epoch <= c.record.Epoch && name != c.record.name() {
			err = fence(name)
		}
	}
	return err
}
