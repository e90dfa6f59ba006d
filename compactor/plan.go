package compactor

import (
	"context"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/view/merge"
)

// planBatch is how many keys are checked at once.
const planBatch = 4096

func cutPaths(view *merge.View) []string {
	var paths []string
	for cuts := range view.Catalog.Cuts() {
		paths = append(paths, cuts.Path)
	}
	return outermost(paths)
}

// plan counts the keys that a view changes, and returns the paths where other tools have edited
// those, or the metadata that they are merged by.
func (m *commit) plan(ctx context.Context, view *merge.View) ([]string, error) {
	scopes := map[string]bool{}
	if removed, err := noteRemoval(ctx, m.store, m.options.Journal.FS); err != nil || removed || len(m.conflicts.keys()) > 0 {
		return []string{""}, err
	}
	edited, err := editedPaths(ctx, view.Base, cutPaths(view))
	if err != nil {
		return nil, err
	}
	for _, path := range edited {
		scopes[path] = true
	}
	batch, arrays := view.Catalog.Rewritten(), map[string]bool{}
	check := func() error {
		suspects, err := m.suspects(ctx, batch)
		for _, key := range suspects {
			scopes[scopeOf(view.Catalog, key)] = true
		}
		batch = batch[:0]
		return err
	}
	m.total = uint64(len(batch))
	for key, err := range changedKeys(ctx, view) {
		if err == nil && len(batch) >= planBatch {
			err = check()
		}
		if err != nil {
			return nil, err
		}
		m.total, batch = m.total+1, append(batch, key)
		if array := view.Catalog.ArrayAbove(key); array != nil && !arrays[array.Key] {
			arrays[array.Key], batch = true, append(batch, array.Key)
		}
	}
	err = check()
	return slices.Sorted(maps.Keys(scopes)), err
}
