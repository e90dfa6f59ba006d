package plainview

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// edit is a plain key whose stamp is not its entry's.
type edit struct {
	key   string
	entry *stored.Entry // nil for a new key
	now   *storage.Info // nil for a deleted one
	// same is set if only the stamp differs: it is the entry's object with the new stamp.
	same *stored.Object
}

// differences lists the plain view below a path, and yields the keys that are not as a version has them.
func differences(ctx context.Context, version *manifest.Snapshot, path string) iter.Seq2[*edit, error] {
	plain := version.History().Store().Plain()
	return func(yield func(*edit, error) bool) {
		for pair, err := range sorted.Join(version.Entries(ctx, catalog.Prefix(path)), func(row manifest.KeyedEntry) string { return row.Key }, plain.List(ctx, path), func(info storage.Info) string { return info.Key }) {
			e := edit{key: pair.Key, entry: pair.A.Value}
			if pair.InB {
				e.now = &pair.B
			}
			if err == nil && (manifest.Stamped(e.entry.GetObject(), e.now) || storage.CheckKey(e.key) != nil) {
				continue
			}
			if !yield(&e, err) {
				return
			}
		}
	}
}

// editedPaths returns the paths below which the plain view is not as a version has it.
func editedPaths(ctx context.Context, version *manifest.Snapshot, paths []string) (edited []string, _ error) {
	for _, path := range paths {
		for _, err := range differences(ctx, version, path) {
			if err != nil {
				return nil, err
			}
			edited = append(edited, path)
			break
		}
	}
	return edited, nil
}

// findEdits returns the edits below some paths, in order.
func (k *Keeper) findEdits(ctx context.Context, copied bool, paths []string) ([]*edit, error) {
	head, published := k.head(), k.Published()
	var mu sync.Mutex
	var edits []*edit
	for _, path := range catalog.Outermost(paths) {
		err := parallel.Each(ctx, k.store.Traits().Parallel, differences(ctx, head, path), func(ctx context.Context, e *edit) error {
			if head != published {
				// A key that is still to be published is for the publisher to judge.
				if old, err := published.Entry(ctx, e.key); err != nil || !manifest.SameObject(old, e.entry) {
					return err
				}
			}
			var err error
			e.same, err = restamped(ctx, k.history, e.entry, e.now, copied)
			mu.Lock()
			defer mu.Unlock()
			edits = append(edits, e)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(edits, func(a, b *edit) int { return strings.Compare(a.key, b.key) })
	return edits, nil
}

// restamped returns an entry's object with a plain file's stamp if the file has its contents, or else nil.
// copied says that the store was copied, which changes every stamp.
func restamped(ctx context.Context, history *manifest.History, entry *stored.Entry, now *storage.Info, copied bool) (*stored.Object, error) {
	if entry.GetObject() == nil || now == nil || entry.Object.Size != now.Size {
		return nil, nil
	}
	known, err := history.WithChecksums(ctx, entry.Object)
	if err == nil && !manifest.IsChecked(known) && copied {
		known, err = manifest.ReadChecksums(ctx, history.Store().Journal(), manifest.ObjectKey(known))
	}
	if err != nil || known == nil || !manifest.IsChecked(known) {
		return nil, err
	}
	found, err := manifest.ReadChecksums(ctx, history.Store().Plain(), now.Key)
	if err != nil || found == nil || found.Size != known.Size || !slices.Equal(found.Checksums, known.Checksums) {
		return nil, err
	}
	found.Id = entry.Object.Id
	return found, nil
}

// holds reports whether a plain key has an entry's contents.
func holds(ctx context.Context, history *manifest.History, entry *stored.Entry, now *storage.Info) (bool, error) {
	if manifest.Stamped(entry.GetObject(), now) {
		return true, nil
	}
	same, err := restamped(ctx, history, entry, now, false)
	return same != nil, err
}

// HasPlainMetadata reports whether a version's documents are as in the plain view, and no group there
// has gained a node. It costs a look for each document.
func HasPlainMetadata(ctx context.Context, version *manifest.Snapshot) (bool, error) {
	store, differs := version.History().Store(), errors.New("differs")
	err := parallel.Each(ctx, store.Traits().Parallel, version.DocumentTable().Scan(ctx, "", ""), func(ctx context.Context, row manifest.KeyedEntry) error {
		now, err := storage.Find(ctx, store.Plain(), row.Key)
		if err != nil || !manifest.Stamped(row.Value.GetObject(), now) {
			return cmp.Or(err, differs)
		}
		path, name := catalog.Split(row.Key)
		if row.Value.Generation != 0 || name != zarr.V3Document && name != zarr.V2Group {
			return nil
		}
		children, err := store.Plain().Children(ctx, path)
		for _, child := range children {
			known := !strings.HasSuffix(child, "/")
			for _, err := range version.Entries(ctx, catalog.Prefix(catalog.Prefix(path)+strings.TrimSuffix(child, "/"))) {
				if known = true; err != nil {
					return err
				}
				break
			}
			if !known {
				return differs
			}
		}
		return err
	})
	if errors.Is(err, differs) {
		return false, nil
	}
	return err == nil && version.Documents != nil, err
}
