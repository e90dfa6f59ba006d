package compactor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
)

// Restore commits a version with the contents of an earlier one, without copying its data.
// Writes must be paused, with none waiting.
func (c *Compactor) Restore(ctx context.Context, old *manifest.Snapshot, message string) error {
	draft := c.Head().Next("restore", cmp.Or(message, fmt.Sprintf("back to version %d", old.Version)))
	draft.WriteKeys, draft.OutdatedDocuments = old.WriteKeys, old.OutdatedDocuments
	err := parallel.Each(ctx, c.store.Traits().Parallel, manifest.Changes(ctx, c.Head(), old), func(ctx context.Context, ch manifest.EntryChange) error {
		return c.restoreKey(ctx, draft, old, ch)
	})
	if err != nil {
		return err
	}
	draft.AddedBytes = 0
	return c.Swap(ctx, draft)
}

func (c *Compactor) restoreKey(ctx context.Context, draft *manifest.Draft, old *manifest.Snapshot, ch manifest.EntryChange) (err error) {
	switch object := ch.New.GetObject(); {
	case object == nil:
	case manifest.SameObject(ch.Old, ch.New):
		ch.New.Object = ch.Old.Object // with the stamp that the plain file has
	case manifest.IsDocument(ch.Key):
		ch.New.Object, err = c.history.PutObject(ctx, bytes.NewReader(ch.New.Document))
	default:
		err = old.CheckKept(ctx, ch.Key, object)
	}
	if err != nil {
		return err
	}
	return draft.SetEntry(ctx, ch.Key, ch.Old, ch.New)
}
