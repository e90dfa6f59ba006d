package plainview

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

// The newest version needs no space besides the plain view's, but for what a tag holds.

// Lendable returns the keys of the objects that a collection may delete, since their plain keys stand in for them.
func (k *Keeper) Lendable(ctx context.Context) (map[string]bool, error) {
	if !k.IsCurrent() {
		return nil, nil
	}
	return k.medium.lendable(ctx)
}

// Reshare links the newest version's objects to their plain files again, where a deleted tag or a copy of
// the store has left two files.
func (k *Keeper) Reshare(ctx context.Context) error {
	if !k.IsCurrent() || !k.store.Traits().SharesFiles {
		return nil
	}
	err := parallel.Each(storage.AsOfNow(ctx), k.store.Traits().Parallel, k.untagged(ctx), func(ctx context.Context, row manifest.KeyedEntry) error {
		now, err := k.findPlain(ctx, row.Key)
		if err != nil {
			return err
		}
		// Only checksums vouch for a file once it has another stamp.
		object, err := k.history.WithChecksums(ctx, row.Value.Object)
		if err != nil || !manifest.IsChecked(object) {
			return err
		}
		if stamped, err := k.history.IsStamped(ctx, object, now); !stamped {
			return err
		}
		err = k.claim.Publisher().Reshare(ctx, manifest.ObjectKey(object), *now, func() error {
			read, err := manifest.ReadChecksums(ctx, k.store.Plain(), row.Key)
			if err == nil && !slices.Equal(read.GetChecksums(), object.Checksums) {
				return fault.Conflict
			}
			return err
		})
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fault.Conflict) {
			return nil // it is borrowed, or the plain file is not as it should be
		}
		return err
	})
	if errors.Is(err, errors.ErrUnsupported) || err != nil && fault.KindOf(err) == fault.NoSpace {
		return nil
	}
	return err
}

// untagged yields the newest version's entries with objects that no tag needs. A document is in its entry too.
func (k *Keeper) untagged(ctx context.Context) iter.Seq2[manifest.KeyedEntry, error] {
	return func(yield func(manifest.KeyedEntry, error) bool) {
		tagged, err := k.taggedFiles(ctx)
		if err != nil {
			yield(manifest.KeyedEntry{}, err)
			return
		}
		for row, err := range k.head().Entries(ctx, "") {
			object := row.Value.GetObject()
			if (err != nil || object != nil && (manifest.IsDocument(row.Key) || !tagged[manifest.ObjectKey(object)])) && !yield(row, err) {
				return
			}
		}
	}
}
