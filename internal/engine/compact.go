package engine

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	maxMessageSize = 64 << 10
	// cutAttempts is how often a compaction starts again because another tool has edited what it changes.
	cutAttempts = 3
)

// Progress is told how many keys of how many are done. Calls may overlap.
type Progress func(done, total uint64)

// counter returns a function that reports one more key of about so many as done.
func (p Progress) counter(total uint64) func() {
	var count atomic.Uint64
	return func() {
		if done := count.Add(1); p != nil {
			p(done, max(done, total))
		}
	}
}

// compaction is one call's work. It runs in the engine's turn.
type compaction struct {
	*Engine
	how      compactor.Commit
	progress Progress
	result   *api.Compaction
	// began says that there was something to commit.
	began bool
	// leaving is set by [Engine.CompactToLeave].
	leaving bool
}

// Compact commits and publishes every write that was acknowledged before the call. progress may be nil.
// If it fails, the writes are still waiting or still to be published, and it can be called again.
func (e *Engine) Compact(ctx context.Context, request *api.CompactRequest, progress Progress) (*api.Compaction, error) {
	return e.compact(ctx, request, progress, false)
}

func (e *Engine) compact(ctx context.Context, request *api.CompactRequest, progress Progress, leaving bool) (*api.Compaction, error) {
	if err := checkMessage(request.GetMessage()); err != nil {
		return nil, err
	}
	began := time.Now()
	c := &compaction{Engine: e, how: compactor.Commit{Message: request.GetMessage()}, progress: progress, result: &api.Compaction{}, leaving: leaving}
	err := c.serve(ctx, request)
	if err == nil {
		err = e.inbox.Compacted(ctx)
	}
	if ctx.Err() == nil {
		e.lastError.Store(&err)
	}
	c.result.Version, c.result.Seconds = e.Head().Version, time.Since(began).Seconds()
	if err == nil {
		c.result.DamagedVersions = e.plain.TakeLosses()
		e.tidying.Do(func() { e.claim.TidyPredecessors(ctx) })
	}
	if e.options.Compacted != nil && (err != nil || c.began) {
		e.options.Compacted(c.result, err)
	}
	return c.result, err
}

func checkMessage(message string) error {
	if len(message) > maxMessageSize {
		return fault.Invalid.Errorf("a message of %d bytes is past the limit of %d", len(message), maxMessageSize)
	}
	return nil
}

func (c *compaction) serve(ctx context.Context, request *api.CompactRequest) error {
	if !c.inbox.IsQuiet() {
		if err := c.Ingest(ctx); err != nil {
			return err
		}
	}
	notice := c.noticeLateRequests
	if request.GetLookForEdits() {
		notice = c.NoticeAll
	}
	if err := notice(ctx); err != nil {
		return err
	}
	if keep := request.GetResolution(); keep != api.CompactRequest_RESOLUTION_UNSPECIFIED {
		if err := c.resolve(ctx, keep); err != nil {
			return err
		}
		// This takes what has come meanwhile, and reports the spools that are still left out.
		return (&compaction{Engine: c.Engine}).serve(ctx, nil)
	}
	return c.inTurn(ctx, func() (err error) {
		switch request.GetPhase() {
		case api.CompactRequest_PHASE_PLAN:
			return c.plan(ctx)
		case api.CompactRequest_PHASE_COMMIT:
			c.how.Ahead, err = c.compactor.PartResults(ctx)
		}
		if err == nil {
			err = c.run(ctx)
		}
		if err == nil {
			err = c.compactor.DropPlan(ctx)
		}
		return cmp.Or(err, c.rejectedSpools())
	})
}

// compactAll compacts in a turn that the caller has.
func (e *Engine) compactAll(ctx context.Context) error { return (&compaction{Engine: e}).run(ctx) }

// publish makes the plain view hold the newest version, and fails at a key that was edited meanwhile.
func (e *Engine) publish(ctx context.Context) error {
	return e.plain.Publish(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED)
}

func (c *compaction) run(ctx context.Context) error {
	if err := c.publish(ctx); err != nil || !c.compactor.HasWork() {
		return err
	}
	if done, err := c.runOverlapped(ctx); done || err != nil {
		return err
	}
	cut, keys, err := c.uncontestedCut(ctx)
	if err != nil {
		return err
	}
	if err := c.commit(ctx, cut, keys); err != nil {
		return err
	}
	return c.publish(storage.UnfencedAt(ctx, c.claim.Confirmed()))
}

func (c *compaction) commit(ctx context.Context, cut *journal.Cut, keys uint64) error {
	c.began, c.how.Merged, c.how.Keep = true, c.progress.counter(keys), c.plain.KeepBorrowed
	touched := c.touchedBytes.Load()
	result, err := c.compactor.Commit(ctx, cut, c.how)
	if err == nil {
		c.touchedBytes.Add(-touched)
		c.result = result
	}
	return err
}

// plan replaces the store's plan with one for all that is waiting.
func (c *compaction) plan(ctx context.Context) error {
	if err := errors.Join(c.compactor.DropPlan(ctx), c.publish(ctx)); err != nil {
		return err
	}
	cut, keys, err := c.uncontestedCut(ctx)
	if err != nil {
		return err
	}
	defer cut.Close()
	result, err := c.compactor.Plan(ctx, cut, keys, c.claim.LogDir() == c.store.Traits().LogFolder)
	if err == nil {
		c.result = result
	}
	return err
}

// uncontestedCut cuts the log, once no other tool's edit lies under what that changes. It also counts the changed keys.
func (e *Engine) uncontestedCut(ctx context.Context) (_ *journal.Cut, keys uint64, _ error) {
	for attempt := 1; ; attempt++ {
		cut, err := e.journal.Cut()
		if err != nil {
			return nil, 0, err
		}
		edited, keys, err := e.plain.EditedUnder(ctx, &cut.View.View)
		if err == nil && len(edited) == 0 {
			return cut, keys, nil
		}
		cut.Close()
		if err != nil {
			return nil, 0, err
		}
		switch found, err := e.takeIn(ctx, edited...); {
		case err != nil:
			return nil, 0, err
		case found.HasConflicts():
			return nil, 0, e.plain.ConflictError()
		case attempt == cutAttempts:
			return nil, 0, fault.Conflict.Errorf("another tool keeps changing %q: let it finish, and compact again", "/"+edited[0])
		}
	}
}
