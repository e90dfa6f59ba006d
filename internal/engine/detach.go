package engine

import (
	"context"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/history"
)

// A spooler whose write came too late has this long to find that out. Afterwards it reports the outcome as unknown.
const (
	lateComerLooks    = 50
	lateComerInterval = 10 * time.Millisecond
)

// ErrDetached is why the journal stops after [Engine.Detach].
var ErrDetached = fault.Unavailable.Errorf("the store was detached from its journal")

// Detach leaves only the plain view, complete and verified. The engine must then be closed.
func (e *Engine) Detach(ctx context.Context) (version uint64, _ error) {
	// Spoolers go on during this compaction, and wait only for the last one.
	err := e.Ingest(ctx)
	if err == nil {
		err = e.inTurn(ctx, func() error { return e.compactAll(ctx) })
	}
	if err == nil {
		err = e.inbox.Shut(ctx)
	}
	if err != nil {
		return 0, err
	}
	defer e.inbox.Unshut()
	err = e.whenComplete(ctx, func() error {
		if err := e.checkDetachable(ctx); err != nil {
			return err
		}
		for looks := 0; looks < lateComerLooks && e.inbox.HasLateComers(ctx); looks++ {
			time.Sleep(lateComerInterval)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		version = e.Head().Version
		remove, err := e.claim.Retire(context.WithoutCancel(ctx))
		if err != nil {
			e.journal.Stop(err)
			return err
		}
		e.journal.Stop(ErrDetached)
		e.journal.CloseFiles()
		return remove()
	})
	return version, err
}

// checkDetachable fails unless the plain view holds all that anybody was promised.
func (e *Engine) checkDetachable(ctx context.Context) error {
	if jobs := e.journal.KeptJobs(); len(jobs) > 0 {
		return fault.Because(fault.JobOpen, fault.Details{"job": jobs[0].Name}, fault.Conflict.Errorf("job %q is open, and would be lost", jobs[0].Name))
	}
	if err := e.rejectedSpools(); err != nil {
		return err
	}
	check := history.NewVerifier(e.history)
	if err := check.Version(ctx, e.Head(), true); err != nil {
		return err
	}
	if problems := check.Report.Problems; len(problems) > 0 {
		return fault.Because(fault.HistoryDamaged, nil,
			fault.Damaged.Errorf("the journal is kept, since it has %d problems, such as: %s", len(problems), problems[0]))
	}
	return nil
}
