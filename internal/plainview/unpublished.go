package plainview

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A node is *unpublished* while its creation is waiting, and no version has a key below it. Other tools cannot see
// it, so they cannot edit it: they can only create their own in its place, which is a conflict. In a bucket each
// look is a round trip. So there the owner lists the node's place once when it is created, and once more when it
// is compacted, and does not look at each key that is read or written below it.

// nodeFinder finds the outermost node above a key that has no key in any version, and that isNew chooses.
type nodeFinder struct {
	*Keeper
	isNew func(documentKey string) bool
	known map[string]bool
}

func (f nodeFinder) above(ctx context.Context, key string) (path string, found bool) {
	for folder := range catalog.Folders(key) {
		if _, seen := f.known[folder]; !seen {
			f.known[folder] = slices.ContainsFunc([]string{zarr.V3Document, zarr.V2Array, zarr.V2Group}, func(name string) bool {
				return f.isNew(catalog.Prefix(folder) + name)
			}) && f.hasFewerEntries(ctx, folder, 1)
		}
		if f.known[folder] {
			return folder, true
		}
	}
	return "", false
}

// hasFewerEntries reports whether the published version has fewer than so many keys below a path. It says no in doubt,
// and the look at each key then reports the failure.
func (k *Keeper) hasFewerEntries(ctx context.Context, path string, limit int) bool {
	for _, err := range k.Published().Entries(ctx, catalog.Prefix(path)) {
		if limit--; limit == 0 || err != nil {
			return false
		}
	}
	return true
}

// split returns the keys and the paths that are not in such a node, and the nodes that the others are in.
func (f nodeFinder) split(ctx context.Context, keys, paths []string) (otherKeys, otherPaths, nodes []string) {
	if f.store.Traits().Medium != storage.InBucket || !f.IsCurrent() || len(f.Conflicts()) > 0 {
		return keys, paths, nil
	}
	f.known = map[string]bool{}
	for _, key := range keys {
		if _, found := f.above(ctx, key); !found {
			otherKeys = append(otherKeys, key)
		}
	}
	for _, path := range paths {
		if _, found := f.above(ctx, catalog.Prefix(path)+zarr.V3Document); !found {
			otherPaths = append(otherPaths, path)
		}
	}
	for path, found := range f.known {
		if found {
			nodes = append(nodes, path)
		}
	}
	return otherKeys, otherPaths, nodes
}

// SplitUnpublished returns the keys and the paths that lie outside all unpublished nodes of a bucket, and the nodes
// that the others lie in.
func (k *Keeper) SplitUnpublished(ctx context.Context, documents *catalog.Catalog, keys, paths []string) (otherKeys, otherPaths, nodes []string) {
	return nodeFinder{Keeper: k, isNew: func(key string) bool { return documents.IsChanged(key) && documents.Get(key) != nil }}.split(ctx, keys, paths)
}

// WidenToNewNodes replaces some of the keys that a write is about to change by the nodes that it will leave unpublished.
func (k *Keeper) WidenToNewNodes(ctx context.Context, keys, paths []string) (otherKeys, widerPaths []string) {
	written := map[string]bool{}
	for _, key := range keys {
		if _, name := catalog.Split(key); isNodeDocument(name) {
			written[key] = true
		}
	}
	if len(written) == 0 {
		return keys, paths
	}
	keys, paths, nodes := nodeFinder{Keeper: k, isNew: func(key string) bool { return written[key] }}.split(ctx, keys, paths)
	return keys, slices.Concat(paths, nodes)
}
