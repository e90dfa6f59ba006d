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

// edit is a plain key that is not as its entry has it.
type edit struct {
	key   string
	entry *stored.Entry // nil for a new key
	now   *storage.Info // nil for a deleted one
	// rewritten marks metadata with the same bytes as before, of a node that has lost all its data.
	rewritten bool
}

// differences lists the plain view below a path, and yields the keys whose sizes or stamps are not a version's.
// They are edits only if their contents differ too: see [Keeper.isEdit].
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

// findEdits returns the edits below some paths, in order.
func (k *Keeper) findEdits(ctx context.Context, paths []string) ([]*edit, error) {
	ctx, head, published := storage.AsOfNow(ctx), k.head(), k.Published()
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
			if edited, err := k.isEdit(ctx, e); err != nil || !edited {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			edits = append(edits, e)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(edits, func(a, b *edit) int { return strings.Compare(a.key, b.key) })
	return edits, nil
}

// HasPlainMetadata reports whether a version's documents are as in the plain view, and no group there
// has gained a node. It costs a look for each document.
func HasPlainMetadata(ctx context.Context, version *manifest.Snapshot) (bool, error) {
	store, differs := version.History().Store(), errors.New("differs")
	err := parallel.Each(ctx, store.Traits().Parallel, version.DocumentTable().Scan(ctx, "", ""), func(ctx context.Context, row manifest.KeyedEntry) error {
		now, err := storage.Find(ctx, store.Plain(), row.Key)
		if err != nil {
			return err
		}
		if stamped, err := version.History().IsStamped(ctx, row.Value.Object, now); !stamped {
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
