package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/manifest"
)

const (
	// idleInterval is how often the journal is looked at, to see whether a compaction is due.
	idleInterval = 100 * time.Millisecond
	// longLog is how many waiting bytes are worth a compaction beside the writers.
	longLog = 512 << 20
)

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

// isDueBesideWriters reports whether to compact although writes keep coming. A long log is compacted once
// the chunks that it touches are nearly finished, so that few are encoded twice. A log that is halfway to
// where writers would have to wait is compacted in any case.
func (e *Engine) isDueBesideWriters() bool {
	waiting, logBytes := e.journal.Waiting(), e.journal.LogBytes()
	bytes := int64(waiting.Bytes)
	// Spools may be meant for a compaction in parts, and open jobs keep their part of the log.
	if waiting.Spooled > 0 || 2*bytes < logBytes {
		return false
	}
	return bytes >= longLog && e.touchedBytes.Load() <= bytes+bytes/4 || e.budget.isHalfSpent(logBytes, e.journal.ObjectBytes())
}

// compactWhenDue compacts once no write has come for a while, or the log has grown long.
func (e *Engine) compactWhenDue(ctx context.Context) {
	idle := e.options.Idle
	if idle == 0 {
		return
	}
	retry := backoff.NewExponentialBackOff()
	records, due := e.journal.Records(), time.Now().Add(idle)
	var notBefore time.Time
	e.every(ctx, idleInterval, func() {
		// In this order, work that has just come is never taken for old.
		done := !e.journal.HasWork() && len(e.Head().OutdatedLevels) == 0 && e.plain.IsCurrent()
		if now := e.journal.Records(); now != records {
			records, due = now, time.Now().Add(idle)
		}
		if done || e.compactor.IsPlanned() || time.Now().Before(notBefore) || time.Now().Before(due.Add(e.spoolGrace())) && !e.isDueBesideWriters() {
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
			notBefore = time.Now().Add(idle + retry.NextBackOff())
		}
	})
}
