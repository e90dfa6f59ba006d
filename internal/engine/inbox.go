package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
)

const (
	// inboxInterval is how often the inbox is looked at, for writers that cannot reach the owner.
	inboxInterval = time.Second
	// An idle owner waits a second longer for so many spooled bytes. With over maxExitGrace of them, it does not compact to exit.
	spoolBytesPerSecond = 4 << 20
	maxExitGrace        = time.Minute
)

func (e *Engine) watchInbox(ctx context.Context) {
	e.every(ctx, inboxInterval, func() {
		if err := e.Ingest(ctx); err != nil && ctx.Err() == nil {
			slog.Error("the inbox cannot be read", "cause", err)
		}
	})
}

// Ingest gives the spools in the inbox their places in the order. Those behind a conflict wait for its end.
func (e *Engine) Ingest(ctx context.Context) error {
	if err := e.ingestAll(ctx); !errors.Is(err, fault.Conflict) {
		return err
	}
	return nil
}

// ingestAll is [Engine.Ingest] that fails at a conflict.
func (e *Engine) ingestAll(ctx context.Context) error { return e.journal.Ingest(ctx, e.noticeTouched) }

func (e *Engine) rejectedSpools() error {
	rejected := e.journal.Rejected()
	if len(rejected) == 0 {
		return nil
	}
	return fault.Because(fault.SpoolsRejected, nil,
		fault.Conflict.Errorf("all else is compacted, but spools that no longer fit were left out and kept (%d in all): %s", len(rejected), rejected[0]))
}

// hidesMetadata reports whether changes to metadata are waiting that a spooler cannot find in the inbox.
func (e *Engine) hidesMetadata() bool {
	waiting := e.journal.Waiting()
	return e.journal.ChangesMetadata() && waiting.Writes != waiting.Spooled
}

// spoolGrace is how much longer than usual an idle owner leaves what is waiting, in case it is planned.
func (e *Engine) spoolGrace() time.Duration {
	waiting := e.journal.Waiting()
	if waiting.Spooled == 0 {
		return 0
	}
	spooled := max(int64(waiting.Bytes)-e.journal.LogBytes(), 0)
	return time.Duration(spooled/spoolBytesPerSecond) * time.Second
}

// AwaitsParts reports whether what is waiting is planned, or is so much in spools that it ought to be.
// An owner that exits leaves that to a later compaction.
func (e *Engine) AwaitsParts() bool { return e.compactor.IsPlanned() || e.spoolGrace() > maxExitGrace }
