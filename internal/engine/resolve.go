package engine

import (
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// resolve compacts, and ends every conflict in favour of one side.
func (c *compaction) resolve(ctx context.Context, keep api.CompactRequest_Resolution) error {
	keepsEdits := keep == api.CompactRequest_RESOLUTION_KEEP_EDITS
	if !keepsEdits && keep != api.CompactRequest_RESOLUTION_KEEP_WRITES {
		return fault.Invalid.Errorf("resolution %d is none that this journald knows", keep)
	}
	if _, err := c.plain.NoteRemoval(ctx); err != nil {
		return err
	}
	// The jobs of a removed store end here, since that is a write, which could not take effect while writes are paused.
	removed, err := c.plain.WasRemoved(ctx)
	if err == nil && removed && keepsEdits {
		err = c.journal.AbortJobs(ctx, c.journal.Jobs())
	}
	if err == nil {
		err = c.inTurn(ctx, func() error { return c.whilePaused(func() error { return c.commitResolved(ctx, keep) }) })
	}
	if err == nil && keepsEdits {
		err = c.inbox.DiscardRejected(ctx)
	}
	return err
}

func (c *compaction) commitResolved(ctx context.Context, keep api.CompactRequest_Resolution) error {
	if err := c.plain.Publish(ctx, keep); err != nil {
		return err
	}
	found, err := c.takeIn(ctx, "")
	if err != nil || !c.journal.HasWork() && !found.HasConflicts() {
		return err
	}
	amended := &manifest.Draft{}
	if keep == api.CompactRequest_RESOLUTION_KEEP_EDITS {
		c.how.Dropped = found.KeepEdits(c.journal.Catalog())
		c.how.Amend = func(draft *manifest.Draft) error {
			amended = draft
			return found.RecordContested(ctx, draft)
		}
	} else if err := c.keepWrites(ctx, found); err != nil {
		return err
	}
	cut, err := c.journal.Cut()
	if err != nil {
		return err
	}
	if err := c.commit(ctx, cut, 0); err != nil {
		return err
	}
	if err := errors.Join(c.plain.ForgetConflicts(ctx), c.oweChecksums(ctx, amended)); err != nil {
		return err
	}
	return c.plain.Publish(ctx, keep)
}

func (c *compaction) keepWrites(ctx context.Context, found *plainview.Findings) error {
	bases, documents, err := found.KeepWrites(ctx)
	if err != nil {
		return err
	}
	c.how.Documents = documents
	return c.commitEdits(ctx, bases)
}
