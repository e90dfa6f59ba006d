package plainview

import (
	"context"
	"errors"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// leave readies the journal for a plain key to lose its object. It deletes the object's file if no version
// needs that any more, and otherwise makes sure that there is one.
func (p *publication) leave(ctx context.Context, ch change) error {
	old := ch.Old.Object
	if manifest.IsDocument(ch.Key) {
		// A document is in its entry too. In a bucket, its copy costs less than a request to delete it.
		if !p.store.Traits().SharesFiles || !manifest.IsChecked(old) {
			return nil
		}
		return p.store.Delete(ctx, manifest.ObjectKey(old))
	}
	holder, err := p.to.HolderOf(ctx, old)
	if err != nil {
		return err
	}
	if holder != nil {
		remove := func(ctx context.Context) error { return p.store.Delete(ctx, manifest.ObjectKey(old)) }
		if p.forecast != nil {
			return p.forecast.deletions.Go(ch.Key, 0, remove)
		}
		return remove(ctx)
	}
	if p.forecast.isKept(old) {
		return nil
	}
	return p.KeepBorrowed(ctx, ch.Key, old)
}

// separateHolder is separate for a derived object, whose holder may be a plain file.
func (k *Keeper) separateHolder(ctx context.Context, version *manifest.Snapshot, key string, object *stored.Object) error {
	holder, err := k.head().NeedsHolder(ctx, object)
	if holder == nil {
		return err
	}
	copied, err := k.store.Unshare(ctx, manifest.ObjectKey(holder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	kept, err := storage.Find(ctx, k.store.Journal(), manifest.ObjectKey(holder))
	if err == nil && (copied > 0 || !manifest.Stamped(holder, kept)) {
		_, err = version.CheckObject(ctx, key, object, false)
	}
	return err
}
