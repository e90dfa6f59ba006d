package engine

import (
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// whenComplete runs do once the newest version holds every write and every edit, and while it stays so.
func (e *Engine) whenComplete(ctx context.Context, do func() error) error {
	if err := e.Ingest(ctx); err != nil {
		return err
	}
	return e.inTurn(ctx, func() error {
		// The first compaction does most of the work, while writers go on.
		if err := e.compactAll(ctx); err != nil {
			return err
		}
		return e.whilePaused(func() error {
			if _, err := e.takeIn(ctx, ""); err != nil {
				return err
			}
			if err := e.compactAll(ctx); err != nil {
				return err
			}
			return do()
		})
	})
}

// Restore commits a version with the contents of an earlier one.
// What was waiting is compacted first, and so stays in the history.
func (e *Engine) Restore(ctx context.Context, request *api.RestoreRequest) (restored uint64, _ error) {
	if err := checkMessage(request.Message); err != nil {
		return 0, err
	}
	number, err := e.history.Resolve(ctx, request.Version)
	if err == nil {
		_, err = e.history.Load(ctx, number)
	}
	if err != nil {
		return 0, err
	}
	err = e.whenComplete(ctx, func() error {
		old, err := e.history.Load(ctx, number) // again, now that nobody can collect it
		if err == nil {
			err = e.compactor.Restore(ctx, old, request.Message)
		}
		if err != nil {
			return err
		}
		restored = e.Head().Version
		if len(old.OutdatedLevels) > 0 {
			return e.compactAll(ctx)
		}
		return e.publish(ctx)
	})
	return restored, err
}

// Collect deletes the versions that are neither tagged, recent, nor needed for publishing or an open
// read, and every file that no other version refers to. Writers go on meanwhile.
func (e *Engine) Collect(ctx context.Context, request *api.CollectRequest) (report *api.CollectResponse, _ error) {
	leftovers, err := e.collectInbox(ctx, request.DryRun)
	if err != nil {
		return nil, err
	}
	err = e.inTurn(ctx, func() (err error) {
		report, err = e.compactor.Collect(ctx, compactor.Collection{
			CollectRequest: request, Published: e.plain.Published().Version, Lendable: e.plain.Lendable, Leftovers: leftovers,
		})
		if err != nil || request.DryRun {
			return err
		}
		if err := errors.Join(e.plain.Reshare(ctx), e.claim.ShrinkPredecessors(ctx)); err != nil {
			return err
		}
		return e.store.Sync(ctx)
	})
	return report, err
}
