package merge

import (
	"context"
	"iter"

	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// ChangedKeys yields, in order, the keys other than documents that the waiting changes may touch.
func (v *View) ChangedKeys(ctx context.Context) iter.Seq2[string, error] {
	return sorted.Union(v.withStaleKeys(ctx, v.waitingOrInherited(ctx, ""), "", ""), func(yield func(string, error) bool) {
		for _, path := range v.ClearedPaths() {
			for key, err := range v.StoredKeys(ctx, catalog.Prefix(path), "") {
				if !yield(key, err) {
					return
				}
			}
		}
	})
}

// ClearedPaths returns the outermost paths that are waiting to be deleted or shrunk.
func (v *View) ClearedPaths() []string {
	var paths []string
	for clearing := range v.Catalog.Clearings() {
		paths = append(paths, clearing.Path)
	}
	return catalog.Outermost(paths)
}
