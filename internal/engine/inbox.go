package engine

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// inboxInterval is how often the inbox is looked at, for spoolers that cannot reach the owner.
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

func (e *Engine) openInbox(ctx context.Context) (err error) {
	e.inbox, err = spool.Open(ctx, spool.Options{
		Journal: e.journal, Head: e.Head(), Epoch: e.claim.Epoch(), Prepare: e.noticeSpooled,
	})
	return err
}

// Greet does what a new client would expect of a new owner: it looks at the root of the plain view, and in the inbox.
// A bucket's first client is spared that, since the owner has looked only just before, and each read looks for itself.
func (e *Engine) Greet(ctx context.Context) error {
	if !e.greeted.Swap(true) && e.store.Traits().Medium == storage.InBucket {
		return e.TakeSpools(ctx)
	}
	// A conflict must not keep out the client that would resolve it.
	if err := e.NoticeNode(ctx, ""); err != nil && !errors.Is(err, fault.Conflict) {
		return err
	}
	return e.Ingest(ctx)
}

// noticeSpooled is noticeTouched for a spool. That was acknowledged and cannot be refused, so where it meets
// a conflict it waits in the log with the other writes, in its place in the order.
func (e *Engine) noticeSpooled(ctx context.Context, batches iter.Seq2[journal.Touched, error]) error {
	for touched, err := range batches {
		if err == nil {
			err = e.noticeTouched(ctx, touched)
		}
		if reason, _ := fault.ReasonOf(err); err != nil && reason != fault.EditConflict {
			return err
		}
	}
	return nil
}

// Ingest gives the spools in the inbox their places in the order, and answers the spoolers that wait for the owner.
func (e *Engine) Ingest(ctx context.Context) error { return e.inbox.Poll(ctx) }

// TakeSpools makes every spool that was acknowledged before the call readable. It costs nothing unless spoolers are at work.
func (e *Engine) TakeSpools(ctx context.Context) error { return e.inbox.CatchUp(ctx) }

// rejectedSpools fails while spools that were left out are kept.
func (e *Engine) rejectedSpools() error {
	rejected := e.inbox.Rejected()
	if len(rejected) == 0 {
		return nil
	}
	return fault.Because(fault.SpoolsRejected, nil, fault.Conflict.Errorf(
		"all else is compacted, but spools that no longer fit, or are damaged, were left out and kept (%d in all): %s", len(rejected), fault.Text(rejected[0])))
}

// collectInbox deletes what is left of merged spools, and returns the files that killed tasks have left.
func (e *Engine) collectInbox(ctx context.Context, dryRun bool) ([]storage.Info, error) {
	if !dryRun {
		if err := e.inbox.Collect(ctx); err != nil {
			return nil, err
		}
	}
	return e.inbox.Orphans(ctx)
}

// hidesMetadata reports whether changes to metadata are waiting that a spooler cannot find in the inbox.
func (e *Engine) hidesMetadata() bool {
	waiting := e.journal.Waiting()
	inFormat1 := e.journal.SpoolsTaken().Format1Number > e.Head().Checkpoint.GetFormat1Spools()
	return e.journal.ChangesMetadata() && (waiting.Writes != waiting.Spooled || inFormat1)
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
