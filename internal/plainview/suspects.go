package plainview

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// keysPerLook is how many of a commit's keys are looked at together.
const keysPerLook = 4096

// fewestForListing is how many of an array's keys are looked at one by one in any case.
const fewestForListing = 1024

// fewKeys take fewer NFS requests one by one than the folders above them would take together.
const fewKeys = 3

// EditedPaths returns the paths to [Keeper.Find] edits below, if any of some keys, or anything below some
// paths, may have been edited. It costs a stat for each key, and a listing for each path.
func (k *Keeper) EditedPaths(ctx context.Context, documents *catalog.Catalog, keys, paths []string) ([]string, error) {
	if len(keys) > fewKeys || len(paths) > 0 {
		ctx = storage.AsOfNow(ctx)
	}
	paths = catalog.Outermost(paths)
	var edited, suspects []string
	found := make([]bool, len(paths))
	err := parallel.Times(ctx, k.medium.lookers(len(paths)+1), len(paths)+1, func(ctx context.Context, i int) (err error) {
		if i < len(paths) {
			found[i], err = k.hasSuspect(ctx, paths[i])
		} else {
			suspects, err = k.suspects(ctx, keys)
		}
		return err
	})
	for i, path := range paths {
		if found[i] {
			edited = append(edited, path)
		}
	}
	for _, key := range suspects {
		edited = append(edited, ScopeOf(documents, key))
	}
	return edited, err
}

// EditedUnder is [Keeper.EditedPaths] for all that a view's waiting changes touch, and the metadata that
// they are merged by. It also counts the keys that change.
func (k *Keeper) EditedUnder(ctx context.Context, view *merge.View) (edited []string, changed uint64, _ error) {
	if removed, err := k.NoteRemoval(ctx); err != nil || removed || len(k.Conflicts()) > 0 {
		return []string{""}, 0, err
	}
	changed, err := k.eachBatchUnder(ctx, view, func(keys, paths []string) error {
		found, err := k.editedBeforeCommit(ctx, view.Catalog, keys, paths)
		edited = catalog.Outermost(append(edited, found...))
		return err
	})
	return edited, changed, err
}

// editedBeforeCommit is [Keeper.EditedPaths] that lists each unpublished node, in place of the keys in it.
func (k *Keeper) editedBeforeCommit(ctx context.Context, documents *catalog.Catalog, keys, paths []string) ([]string, error) {
	keys, paths, nodes := k.SplitUnpublished(ctx, documents, keys, paths)
	return k.EditedPaths(storage.AsOfNow(ctx), documents, keys, slices.Concat(paths, nodes))
}

// eachBatchUnder gives look the keys and the paths of [Keeper.EditedUnder], and counts the keys that change.
func (k *Keeper) eachBatchUnder(ctx context.Context, view *merge.View, look func(keys, paths []string) error) (changed uint64, _ error) {
	batch, paths, arrays := append(view.Catalog.Rewritten(), view.Base.OutdatedDocuments...), view.ClearedPaths(), map[string]int{}
	check := func() error {
		err := look(batch, paths)
		batch, paths = batch[:0], nil
		return err
	}
	changed = uint64(len(batch))
	for key, err := range view.ChangedKeys(ctx) {
		if err == nil && len(batch) >= keysPerLook {
			err = check()
		}
		if err != nil {
			return 0, err
		}
		sources, err := view.SourceKeys(ctx, key)
		if err != nil {
			return 0, err
		}
		changed, batch = changed+1, append(batch, sources...)
		array := view.Catalog.ArrayAbove(key)
		if array == nil {
			batch = append(batch, key)
			continue
		}
		count := arrays[array.Key]
		if count == 0 {
			batch = append(batch, array.Key)
		}
		if count < 0 || k.isClearByListing(ctx, array.Path, count) {
			arrays[array.Key] = -1
		} else {
			arrays[array.Key], batch = count+1, append(batch, key)
		}
	}
	return changed, check()
}

// isClearByListing reports whether a listing shows that nothing in an array was edited. It tries that whenever the
// number of the array's changed keys has doubled, if the plain view should have fewer.
func (k *Keeper) isClearByListing(ctx context.Context, path string, changed int) bool {
	if changed < fewestForListing || changed&(changed-1) != 0 || !k.hasFewerEntries(ctx, path, changed) {
		return false
	}
	found, err := k.hasSuspect(storage.AsOfNow(ctx), path)
	return !found && err == nil
}

// ComeOrGone returns the keys and the paths directly in a group that are in the plain view or among
// the known names, but not in both.
func (k *Keeper) ComeOrGone(ctx context.Context, path string, known []string) (keys, paths []string, _ error) {
	names, err := k.store.Plain().Children(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	counts := map[string]int{}
	for _, name := range slices.Concat(names, known) {
		counts[name]++
	}
	for name, count := range counts {
		if child, isFolder := strings.CutSuffix(catalog.Prefix(path)+name, "/"); count == 1 && isFolder {
			paths = append(paths, child)
		} else if count == 1 {
			keys = append(keys, child)
		}
	}
	return keys, paths, nil
}

// suspects returns the keys whose plain files are not as the journal left them, and not known conflicts.
func (k *Keeper) suspects(ctx context.Context, keys []string) (suspects []string, _ error) {
	published := k.Published()
	look, err := k.medium.lookAt(ctx, keys)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = parallel.Each(ctx, k.medium.lookers(len(keys)), parallel.Over(slices.Values(keys)), func(ctx context.Context, key string) error {
		now, err := look(ctx, key)
		if err != nil {
			return err
		}
		suspect, err := k.isSuspect(ctx, key, now, published)
		if suspect {
			mu.Lock()
			defer mu.Unlock()
			suspects = append(suspects, key)
		}
		return err
	})
	return suspects, err
}

// hasSuspect lists the plain view below a path, until it finds a suspect.
func (k *Keeper) hasSuspect(ctx context.Context, path string) (bool, error) {
	published, found := k.Published(), errors.New("found")
	err := parallel.Each(ctx, k.store.Traits().Parallel, differences(ctx, k.head(), path), func(ctx context.Context, e *edit) error {
		if suspect, err := k.isSuspect(ctx, e.key, e.now, published); !suspect {
			return err
		}
		return found
	})
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}

// isSuspect is given the version that was published before the look. While a later one is being
// published, a key is as the one has it or as the other does.
func (k *Keeper) isSuspect(ctx context.Context, key string, now *storage.Info, published *manifest.Snapshot) (bool, error) {
	var entries [2]*stored.Entry
	for i, version := range slices.Compact([]*manifest.Snapshot{published, k.head()}) {
		var err error
		if entries[i], err = version.Entry(ctx, key); err != nil || manifest.Stamped(entries[i].GetObject(), now) {
			return false, err
		}
	}
	if k.conflicts.knows(key, now) {
		return false, nil
	}
	for _, entry := range entries {
		if entry.GetObject() != nil {
			if edited, err := k.isEdit(ctx, &edit{key: key, entry: entry, now: now}); err != nil || !edited {
				return false, err
			}
		}
	}
	return true, nil
}
