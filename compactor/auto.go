package compactor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/dustin/go-humanize"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// spareSpace is left free besides what the waiting writes may take as chunks.
	spareSpace = 16 << 20
	// The disk is asked for its free space after this many bytes or this long, which on NFS is a request.
	spaceBytes    = 16 << 20
	spaceInterval = time.Second
	// inboxInterval is how often the inbox is looked at, for writers that cannot reach the owner.
	inboxInterval = time.Second
	// backgroundTick is how often the watcher looks at the journal.
	backgroundTick = 100 * time.Millisecond
)

// room estimates the free space of the log's disk.
type room struct {
	mu      sync.Mutex
	free    int64
	used    int64 // since free was measured
	checked time.Time
}

func (c *Compactor) freeSpace(using int64, afresh bool) (int64, error) {
	r := &c.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if afresh || r.used > spaceBytes || time.Since(r.checked) > spaceInterval {
		free, err := c.options.Journal.FS.Free(c.claim.LogDir())
		if err != nil {
			return 0, err
		}
		r.free, r.used, r.checked = free, 0, time.Now()
	}
	r.used += using
	return r.free - r.used, nil
}

// checkRoom fails if, with more bytes, the log would pass its limit or leave no room to compact it.
func (c *Compactor) checkRoom(bytes int64, afresh bool) error {
	size := c.journal.LogBytes() + bytes
	if limit := c.options.MaxLogBytes; limit > 0 && size > limit {
		return fault.NoSpace.Errorf("the log would take %s, past --max-journal-size %s: raise that, write less at once, or end open jobs with `zj job`",
			humanize.IBytes(uint64(size)), humanize.IBytes(uint64(limit)))
	}
	free, err := c.freeSpace(bytes, afresh)
	if err != nil {
		return err
	}
	needed := int64(spareSpace)
	if c.store.Traits().Medium == storage.InFolder {
		needed += size
	}
	if free < needed {
		return fault.NoSpace.Errorf("the disk of %s is full: it would have %s left, and compacting needs %s; free some space, or run `zj gc`",
			c.claim.LogDir(), humanize.IBytes(uint64(max(free, 0))), humanize.IBytes(uint64(needed)))
	}
	return nil
}

// admit holds a writer back until a compaction has made room, and refuses it if that does not help.
func (c *Compactor) admit(ctx context.Context, bytes int64) error {
	if c.checkRoom(bytes, false) == nil {
		return nil
	}
	return c.inTurn(ctx, func() error {
		for {
			c.journal.Files().AwaitFreed()
			full := c.checkRoom(bytes, true)
			if full == nil || !c.journal.HasWork() {
				return full
			}
			if err := c.compactAll(ctx); errors.Is(err, fault.Unavailable) || ctx.Err() != nil {
				return err
			} else if err != nil {
				return fault.NoSpace.Errorf("%w; compacting to make room failed: %s", full, err.Error())
			}
		}
	})
}

// watch compacts when the journal has been idle, and stops the journal once the claim is lost.
func (c *Compactor) watch(ctx context.Context) {
	ticker := time.NewTicker(backgroundTick)
	defer ticker.Stop()
	retry := backoff.NewExponentialBackOff()
	records, due, polled := c.journal.Records(), time.Now().Add(c.options.Idle), time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.claim.Lost():
			c.journal.Stop(errors.New("another process has taken over the store, or its journal was moved"))
			return
		case <-ticker.C:
		}
		if time.Since(polled) >= inboxInterval {
			if err := c.Ingest(ctx); err != nil && ctx.Err() == nil {
				slog.Error("the inbox cannot be read", "cause", err)
			}
			polled = time.Now()
		}
		// In this order, work that has just come is never taken for old.
		done := !c.journal.HasWork() && c.head.Load() == c.published.Load()
		if now := c.journal.Records(); now != records {
			records, due = now, time.Now().Add(c.options.Idle)
		}
		if c.options.Idle == 0 || c.planned.Load() || time.Now().Before(due.Add(c.spoolGrace())) || done {
			continue
		}
		if result, err := c.Compact(ctx, nil, nil); err == nil {
			slog.Info("compacted", "version", result.Version, "writes", result.Writes, "keys", result.ChangedKeys, "seconds", result.Seconds)
			retry.Reset()
		} else if ctx.Err() == nil {
			slog.Error("compaction failed; the writes are kept", "cause", err)
			due = time.Now().Add(c.options.Idle + retry.NextBackOff())
		}
	}
}
