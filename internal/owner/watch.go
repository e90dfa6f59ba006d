package owner

import (
	"context"
	"time"

	"github.com/zarrjournal/zarrjournal/storage"
)

// Watch follows a store's owner from one look to the next, and so learns whether its heartbeat moves.
// The zero value is ready, for one goroutine.
type Watch struct {
	last tenure
	// since is when the heartbeat was first seen as it is now.
	since          time.Time
	alive, overdue bool
}

// Find is [Find] that remembers what it saw.
func (w *Watch) Find(ctx context.Context, store storage.Store) (*Record, error) {
	// The clock is read before the look, in case this process is paused after it.
	overdue := w.last.record != nil && time.Since(w.since) >= w.last.allowedSilence()
	now, err := newest(ctx, store)
	if err != nil {
		return nil, err
	}
	sameOwner := now.record != nil && w.last.record != nil && now.record.ID == w.last.record.ID
	if w.overdue = overdue && sameOwner && now.beat == w.last.beat; !sameOwner || now.beat != w.last.beat {
		w.since, w.alive = time.Now(), sameOwner
	}
	w.last = now
	if now.record == nil || now.beat.Released || probe(ctx, store, now.record, 0) == gone {
		return nil, nil
	}
	return now.record, now.record.addAnswer(ctx, store)
}

// Alive reports whether the heartbeat of the owner that was last found has been seen to move.
func (w *Watch) Alive() bool { return w.alive && !w.overdue }

// Overdue returns the epoch of the owner that was last found if it has been silent for too long, and else zero.
func (w *Watch) Overdue() uint64 {
	if w.overdue {
		return w.last.epoch
	}
	return 0
}

// allowedSilence is the lease. It is less for an idle owner that was going to leave anyway, which loses nothing by a takeover.
func (t tenure) allowedSilence() time.Duration {
	if t.beat.Idle && t.record.Transient {
		return t.record.Lease / beatsPerLease * 3 / 2
	}
	return t.record.Lease
}

// Find returns the store's owner. It returns nil, without waiting, if there has been none, if it has
// released the store, if it was on this host and is gone, or if its record is damaged. An owner that
// it returns may still be dead: only a [Watch] or [Claim] finds that out.
func Find(ctx context.Context, store storage.Store) (*Record, error) {
	return new(Watch).Find(ctx, store)
}
