package engine

import (
	"context"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/history"
)

// ErrDetached is why the journal stops after [Engine.Detach].
var ErrDetached = fault.Unavailable.Errorf("the store was detached from its journal")

// Detach leaves only the plain view, complete and verified. The engine must then be closed.
func (e *Engine) Detach(ctx context.Context) (version uint64, _ error) {
	err := e.whenComplete(ctx, func() error {
		if jobs := e.journal.Jobs(); len(jobs) > 0 {
			return fault.Because(fault.JobOpen, fault.Details{"job": jobs[0].Name}, fault.Conflict.Errorf("job %q is open, and would be lost", jobs[0].Name))
		}
		if err := e.rejectedSpools(); err != nil {
			return err
		}
		head, check := e.Head(), history.NewVerifier(e.history)
		if err := check.Version(ctx, head, true); err != nil {
			return err
		}
		if problems := check.Report.Problems; len(problems) > 0 {
			return fault.Because(fault.HistoryDamaged, nil,
				fault.Damaged.Errorf("the journal is kept, since it has %d problems, such as: %s", len(problems), problems[0]))
		}
		version = head.Version
		if err := e.claim.Confirm(ctx); err != nil {
			return err
		}
		e.journal.Stop(ErrDetached)
		return e.store.RemoveJournal(context.WithoutCancel(ctx))
	})
	return version, err
}
