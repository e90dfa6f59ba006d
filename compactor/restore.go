package compactor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Restore commits a version with the contents of an earlier one. It copies only the objects that are derived.
// Writes must be paused, with none waiting.
func (c *Compactor) Restore(ctx context.Context, old *manifest.Snapshot, message string) error {
	draft := c.Head().Next("restore", cmp.Or(message, fmt.Sprintf("back to version %d", old.Version)))
	draft.WriteKeys, draft.OutdatedDocuments, draft.OutdatedLevels = old.WriteKeys, old.OutdatedDocuments, old.OutdatedLevels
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
		ch.New.Object, err = c.revive(ctx, old, ch.Key, object)
	}
	if err != nil {
		return err
	}
	return draft.SetEntry(ctx, ch.Key, ch.Old, ch.New)
}

// revive returns an old version's object as the next version can have it: with a file of its own.
func (c *Compactor) revive(ctx context.Context, old *manifest.Snapshot, key string, object *stored.Object) (whole *stored.Object, _ error) {
	holder, err := c.Head().HolderOf(ctx, object)
	if err != nil {
		return nil, err
	}
	if holder == nil {
		return object, old.CheckKept(ctx, key, object)
	}
	err = old.UseObject(ctx, key, object, func(contents io.WriterTo) (err error) {
		whole, err = c.history.PutObject(ctx, contents)
		whole.FirstVersion, whole.Slicings = c.Head().Version+1, object.Slicings
		return err
	})
	return whole, err
}
