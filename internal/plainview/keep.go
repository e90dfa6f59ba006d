package plainview

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// KeepBorrowed gives an object a lasting copy in the journal, if its only one is its plain key.
// It does nothing if that key no longer holds it.
func (k *Keeper) KeepBorrowed(ctx context.Context, key string, object *stored.Object) error {
	lasting, err := k.history.LastingKey(ctx, object)
	if err != nil {
		return err
	}
	if kept, err := storage.Find(ctx, k.store.Journal(), lasting); err != nil || kept != nil && kept.Size == object.Size {
		return err
	} else if kept != nil {
		// Another tool wrote through the link, so the file serves nobody.
		if err := k.store.Delete(ctx, lasting); err != nil {
			return err
		}
	}
	now, err := k.findPlain(ctx, key)
	if err != nil {
		return err
	}
	if intact, err := k.holds(ctx, object, now); err != nil || !intact {
		return err
	}
	return k.store.Keep(ctx, *now, lasting)
}

// Separate makes a version share no file with the plain view, so that it survives whatever is done there.
// It fails if the version has lost a chunk already. done is called for each object, with its size.
func (k *Keeper) Separate(ctx context.Context, version *manifest.Snapshot, done func(bytes int64)) error {
	err := parallel.Each(ctx, k.store.Traits().Parallel, version.ObjectTable().Scan(ctx, "", ""), func(ctx context.Context, row manifest.KeyedEntry) error {
		object := row.Value.Object
		if object == nil {
			return nil
		}
		defer done(object.Size)
		return k.separate(ctx, version, row.Key, object)
	})
	if err == nil {
		err = k.store.Sync(ctx)
	}
	if err != nil {
		return err
	}
	return k.history.SaveLearned(ctx)
}

func (k *Keeper) separate(ctx context.Context, version *manifest.Snapshot, key string, object *stored.Object) error {
	if holder, err := k.head().HolderOf(ctx, object); err != nil {
		return err
	} else if holder != nil {
		return k.separateHolder(ctx, version, key, object)
	}
	if err := k.KeepBorrowed(ctx, key, object); err != nil {
		return err
	}
	copied, err := k.store.Unshare(ctx, manifest.ObjectKey(object))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	known, err := k.history.WithChecksums(ctx, object)
	if err != nil {
		return err
	}
	// A file can change while it is copied. And without checksums, a copy of the store could not vouch for it.
	if copied > 0 || !manifest.IsChecked(known) && k.store.Traits().SharesFiles {
		_, err := version.CheckObject(ctx, key, known, true)
		return err
	}
	return version.CheckKept(ctx, key, known)
}

// taggedVersions reports whether a version with a tag may have the object of a key's entry. It loads those
// versions when first called. Nil stands for none.
type taggedVersions func(key string, entry *stored.Entry) (bool, error)

func (k *Keeper) taggedVersions(ctx context.Context) taggedVersions {
	if !k.store.Traits().SharesFiles {
		return nil
	}
	if k.head().HasEverRekeyed() { // A tag may have the object under any key.
		load := sync.OnceValues(func() (map[string]bool, error) { return k.taggedFiles(ctx) })
		return func(_ string, entry *stored.Entry) (bool, error) {
			files, err := load()
			return files[manifest.ObjectKey(entry.Object)], err
		}
	}
	load := sync.OnceValues(func() (versions []*manifest.Snapshot, _ error) {
		tags, err := k.history.Tags(ctx)
		for _, number := range slices.Compact(slices.Sorted(maps.Values(tags))) {
			version, loadErr := k.history.Load(ctx, number)
			versions, err = append(versions, version), cmp.Or(err, loadErr)
		}
		return versions, err
	})
	return func(key string, entry *stored.Entry) (bool, error) {
		versions, err := load()
		return err == nil && slices.ContainsFunc(versions, func(version *manifest.Snapshot) bool {
			tagged, err := version.Entry(ctx, key)
			return err != nil || manifest.SameObject(tagged, entry) || entry.Object.Rank > 0 // The tag may have one derived from it.
		}), err
	}
}

// taggedFiles returns the keys of the files that the versions with tags need.
func (k *Keeper) taggedFiles(ctx context.Context) (map[string]bool, error) {
	reach := manifest.NewReach()
	tags, err := k.history.Tags(ctx)
	for _, number := range tags {
		err = cmp.Or(err, reach.AddVersion(ctx, k.history, number))
	}
	return reach.Files, err
}

// hold reports whether any of the versions may have an entry's object. In doubt it says yes, which only costs a copy.
func (tagged taggedVersions) hold(key string, entry *stored.Entry) bool {
	if tagged == nil || manifest.IsDocument(key) {
		return false
	}
	held, err := tagged(key, entry)
	return held || err != nil
}
