package owner

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Claimed is this process's ownership of a store. It is safe for concurrent use.
type Claimed struct {
	inherits bool
	settled  atomic.Bool
	drained  atomic.Bool

	store     storage.Store
	record    Record
	log       logFolder
	fence     string
	publisher storage.Publisher

	lost     chan struct{}
	loseOnce sync.Once
	released atomic.Bool

	stopHeartbeat context.CancelFunc
	beating       sync.WaitGroup
}

// Epoch is higher than that of every earlier owner.
func (c *Claimed) Epoch() uint64 { return c.record.Epoch }

// Publisher changes the plain view until the claim ends.
func (c *Claimed) Publisher() storage.Publisher { return c.publisher }

// LogDir is the log's folder, which exists. Names in it that start with "fence-" are taken.
func (c *Claimed) LogDir() string { return c.log.path }

// Lost is closed once the claim is found replaced, or the journal removed or moved.
func (c *Claimed) Lost() <-chan struct{} { return c.lost }

// Check fails with fault.Unavailable if the claim has ended. If it succeeds, every successor will see
// all that was synced to the log before the call.
func (c *Claimed) Check() error {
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

// Confirm is Check that also asks the store whether a later epoch exists.
func (c *Claimed) Confirm(ctx context.Context) error {
	if err := c.Check(); err != nil {
		return err
	}
	return c.checkRecord(ctx)
}

func (c *Claimed) checkRecord(ctx context.Context) error {
	later, err := succeeded(ctx, c.store, c.record.Epoch)
	if err != nil {
		return err
	}
	if later {
		return c.lose()
	}
	if c.log.inside { // the fence file has shown that the journal is still this one
		return nil
	}
	record, err := readRecord(ctx, c.store, c.record.Epoch)
	if err == nil && (record == nil || record.ID != c.record.ID) {
		return c.lose()
	}
	return err
}

func (c *Claimed) lose() error {
	c.loseOnce.Do(func() { close(c.lost) })
	return fault.Unavailable.Errorf("another process has taken over the journal of %s, or it was removed or moved", c.record.Store)
}

func (c *Claimed) startHeartbeat() {
	ctx, stop := context.WithCancel(context.Background())
	c.stopHeartbeat = stop
	c.beating.Go(func() {
		ticker := time.NewTicker(c.record.Lease / beatsPerLease)
		defer ticker.Stop()
		for count := uint64(1); ; count++ {
			select {
			case <-ctx.Done():
				return
			case <-c.lost:
				return
			case <-ticker.C:
			}
			// A beat that fails costs at worst a takeover, which is safe.
			if c.Confirm(ctx) == nil {
				_ = c.write(ctx, heartbeat{Count: count})
			}
		}
	})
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
func (c *Claimed) Inherits() bool { return c.inherits }

// MarkDrained has Release say that the log holds nothing that is not committed, so that the next owner may use another.
func (c *Claimed) MarkDrained() { c.drained.Store(true) }

// MarkSettled has Release say that no change to metadata is waiting. See [Settled].
func (c *Claimed) MarkSettled() { c.settled.Store(true) }

// Release ends the claim, so that the next claimant need not wait. It does nothing if the claim has already ended.
func (c *Claimed) Release(ctx context.Context) error {
	c.Abandon()
	c.beating.Wait()
	err := c.Confirm(ctx)
	if c.released.Swap(true) || errors.Is(err, fault.Unavailable) {
		return nil
	}
	if err != nil {
		return err
	}
	err = errors.Join(c.store.Fence(ctx, c.record.name()), c.write(ctx, heartbeat{Released: true, Drained: c.drained.Load(), Settled: c.settled.Load()}))
	if err == nil && (c.drained.Load() || c.log.inside) {
		return vfs.RemoveAll(c.log.fs, c.fence)
	}
	return err
}

// Abandon stops the heartbeat without a word, as a crash would.
func (c *Claimed) Abandon() { c.stopHeartbeat() }
