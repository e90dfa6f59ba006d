package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// fewBytes is the most that a compaction merges before it knows that no edit is in its way.
const fewBytes = 256 << 20

var errEdited = errors.New("another tool has edited what the commit changes")

// runOverlapped is a small compaction in a bucket, in four round trips, or five if it reads stored chunks:
//
//  1. store the objects and the tables, confirm the claim, and look for edits;
//  2. create the manifest;
//  3. confirm the claim;
//  4. copy the objects to the plain view.
//
// It reports false, having changed nothing, if the compaction is large or meets an edit.
func (c *compaction) runOverlapped(ctx context.Context) (done bool, _ error) {
	if c.store.Traits().Medium != storage.InBucket || c.journal.Waiting().Bytes > fewBytes || c.how.Ahead != nil {
		return false, nil
	}
	cut, err := c.journal.Cut()
	if err != nil {
		return false, err
	}
	forecast, err := c.plain.Forecast(ctx, &cut.View.View)
	if forecast == nil {
		cut.Close()
		return false, err
	}
	committing, behind := storage.WorkBehind(ctx)
	err = behind.Go("", 0, func(ctx context.Context) error {
		edited, err := forecast.Look(ctx)
		if edited && err == nil {
			return errEdited
		}
		return err
	})
	if err != nil {
		cut.Close()
		return false, err
	}
	// The commit syncs before it creates its manifest, and so fails with the look.
	err = c.commit(committing, cut, forecast.Changed)
	late := behind.Wait()
	if errors.Is(late, errEdited) && c.journal.Err() == nil {
		c.began = false
		return false, nil
	}
	if err = cmp.Or(err, late); err != nil {
		return true, err
	}
	return true, forecast.Publish(storage.UnfencedAt(ctx, c.claim.Confirmed()), c.leaving)
}

// CompactToLeave is [Engine.Compact] for an owner that expects to be closed next. It must call [Engine.AwaitPublished] at last.
func (e *Engine) CompactToLeave(ctx context.Context, request *api.CompactRequest, progress Progress) (*api.Compaction, error) {
	return e.compact(ctx, request, progress, true)
}

// AwaitPublished returns once the journal records what [Engine.CompactToLeave] has published.
func (e *Engine) AwaitPublished(ctx context.Context) error { return e.plain.AwaitRecord(ctx) }
