package compactor

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// whenSettled runs do once the newest version holds every write and every edit, and while it stays so.
func (c *Compactor) whenSettled(ctx context.Context, do func() error) error {
	if err := c.journal.Ingest(ctx); err != nil {
		return err
	}
	return c.inTurn(ctx, func() error {
		// The first compaction does most of the work, while writers go on.
		if err := c.compactAll(ctx); err != nil {
			return err
		}
		return c.whilePaused(func() error {
			if err := c.compactAll(ctx); err != nil {
				return err
			}
			if _, err := c.takeIn(ctx, ""); err != nil {
				return err
			}
			return do()
		})
	})
}

// Restore commits a version with the contents of an earlier one, without copying its data.
// What was waiting is compacted first, and so stays in the history.
func (c *Compactor) Restore(ctx context.Context, request *api.RestoreRequest) (restored uint64, _ error) {
	if err := checkMessage(request.Message); err != nil {
		return 0, err
	}
	number, err := c.history.Resolve(ctx, request.Version)
	if err == nil {
		_, err = c.history.Load(ctx, number)
	}
	if err != nil {
		return 0, err
	}
	err = c.whenSettled(ctx, func() error {
		old, err := c.history.Load(ctx, number) // again, now that nobody can collect it
		if err != nil {
			return err
		}
		head := c.head.Load()
		draft := head.Next(c.claim.Epoch(), "restore", request.Message)
		if draft.Message == "" {
			draft.Message = fmt.Sprintf("back to version %d", number)
		}
		draft.WriteKeys = old.WriteKeys
		err = parallel.Each(ctx, c.store.Traits().Parallel, manifest.Changes(ctx, head, old), func(ctx context.Context, ch change) error {
			return c.restoreKey(ctx, draft, old, ch)
		})
		if draft.AddedBytes = 0; err == nil {
			err = c.swap(ctx, draft, nil)
		}
		if err != nil {
			return err
		}
		restored = draft.Version
		return c.publish(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED)
	})
	return restored, err
}

func (c *Compactor) restoreKey(ctx context.Context, draft *manifest.Draft, old *manifest.Snapshot, ch change) (err error) {
	switch object := ch.New.GetObject(); {
	case object == nil:
	case sameObject(ch.Old, ch.New):
		ch.New.Object = ch.Old.Object // with the stamp that the plain file has
	case manifest.IsDocument(ch.Key):
		ch.New.Object, err = c.history.PutObject(ctx, bytes.NewReader(ch.New.Document))
	default:
		err = c.checkKept(ctx, old, ch.Key, object)
	}
	if err != nil {
		return err
	}
	return draft.SetEntry(ctx, ch.Key, ch.Old, ch.New)
}

// checkKept fails unless an object is in the journal, fit to be published again.
func (c *Compactor) checkKept(ctx context.Context, version *manifest.Snapshot, key string, object *stored.Object) error {
	if object == nil {
		return nil
	}
	kept, err := stat(ctx, c.store.Journal(), manifest.ObjectKey(object))
	if err != nil || stamped(&stored.Entry{Object: object}, kept) {
		return err
	}
	if kept == nil {
		return fault.Damaged.Errorf("%s of version %d is gone: another tool replaced its only copy", key, version.Version)
	}
	return copyObject(ctx, version, key, object, func(contents io.WriterTo) error {
		_, err := contents.WriteTo(io.Discard)
		return err
	})
}

// copyObject gives use the checked contents of an object.
func copyObject(ctx context.Context, version *manifest.Snapshot, key string, object *stored.Object, use func(io.WriterTo) error) error {
	reader, err := version.OpenObject(ctx, key, object)
	if err == nil {
		defer reader.Close()
		err = use(reader)
	}
	if err != nil {
		return fmt.Errorf("%s of version %d: %w", key, version.Version, err)
	}
	return nil
}

// Tag names a version, or deletes a tag. "latest" is the newest version, without what is waiting.
func (c *Compactor) Tag(ctx context.Context, request *api.TagRequest) (version uint64, _ error) {
	err := c.inTurn(ctx, func() (err error) {
		if err := c.claim.Confirm(ctx); err != nil {
			return err
		}
		if request.Delete {
			return c.history.DeleteTag(ctx, request.Name)
		}
		if version, err = c.history.Resolve(ctx, request.Version); err != nil {
			return err
		}
		return c.history.SetTag(ctx, request.Name, version)
	})
	return version, err
}

// Detach leaves only the plain view, complete and verified. The compactor must then be closed.
func (c *Compactor) Detach(ctx context.Context) (version uint64, _ error) {
	err := c.whenSettled(ctx, func() error {
		if jobs := c.journal.Jobs(); len(jobs) > 0 {
			return fault.Conflict.Errorf("job %q is open, and would be lost: end it with `zj job commit` or `zj job abort`", jobs[0].Name)
		}
		if err := c.rejectedSpools(); err != nil {
			return err
		}
		head := c.head.Load()
		check := newVerifier(c.history)
		if err := check.version(ctx, head, true); err != nil {
			return err
		}
		if problems := check.report.Problems; len(problems) > 0 {
			return fault.Damaged.Errorf("the journal is kept, since `zj verify` finds %d problems, such as: %s", len(problems), problems[0])
		}
		version = head.Version
		if err := c.claim.Confirm(ctx); err != nil {
			return err
		}
		c.journal.Stop(ErrDetached)
		return c.store.RemoveJournal(context.WithoutCancel(ctx))
	})
	return version, err
}

// ErrDetached is why the journal stops after [Compactor.Detach].
var ErrDetached = fault.Unavailable.Errorf("the store was detached from its journal")
