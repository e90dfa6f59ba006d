package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/manifest"
)

// idleInterval is how often the journal is looked at, to see whether it has fallen idle.
const idleInterval = 100 * time.Millisecond

// every calls do at an interval, until the engine closes or its journal stops.
func (e *Engine) every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.journal.Failed():
			return
		case <-ticker.C:
			do()
		}
	}
}

// compactWhenIdle compacts once no write has come for a while.
func (e *Engine) compactWhenIdle(ctx context.Context) {
	idle := e.options.Idle
	if idle == 0 {
		return
	}
	retry := backoff.NewExponentialBackOff()
	records, due := e.journal.Records(), time.Now().Add(idle)
	e.every(ctx, idleInterval, func() {
		// In this order, work that has just come is never taken for old.
		done := !e.journal.HasWork() && e.plain.IsCurrent()
		if now := e.journal.Records(); now != records {
			records, due = now, time.Now().Add(idle)
		}
		if done || e.compactor.IsPlanned() || time.Now().Before(due.Add(e.spoolGrace())) {
			return
		}
		if result, err := e.Compact(ctx, nil, nil); err == nil {
			slog.Info("compacted", "version", result.Version, "writes", result.Writes, "keys", result.ChangedKeys, "seconds", result.Seconds)
			if lost := result.DamagedVersions; len(lost) > 0 {
				slog.Warn("another tool overwrote the only copy of some chunks", "versions", manifest.SpellVersions(lost))
			}
			retry.Reset()
		} else if ctx.Err() == nil {
			slog.Error("compaction failed; the writes are kept", "cause", err)
			due = time.Now().Add(idle + retry.NextBackOff())
		}
	})
}
