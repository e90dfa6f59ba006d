package compactor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The last bundles of a plan hold whole branches of pyramids, so that the parts build the finer levels too.
// The commit builds the few chunks above those.

// branchBundles deals the branches of a forest into bundles of about some size.
func (p planner) branchBundles(ctx context.Context, f *forest, size int, yield func(*stored.Bundle, error) bool) {
	bundle, pieces := &stored.Bundle{SpoolFiles: map[uint64]string{}}, 0
	flush := func() bool {
		full := bundle
		slices.SortFunc(full.Keys, func(a, b *stored.Bundle_Key) int { return cmp.Compare(a.Key, b.Key) })
		bundle, pieces = &stored.Bundle{SpoolFiles: map[uint64]string{}}, 0
		return len(full.Keys) == 0 || yield(full, nil)
	}
	pending := f.roots()
	for slices.Reverse(pending); len(pending) > 0; {
		b := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		whole, added, err := p.bundleOf(ctx, b, size)
		switch {
		case err != nil:
			yield(nil, err)
			return
		case whole == nil:
			pending = append(pending, b.finer...)
			continue
		}
		maps.Copy(bundle.SpoolFiles, whole.SpoolFiles)
		bundle.Keys, pieces = append(bundle.Keys, whole.Keys...), pieces+added
		if (len(bundle.Keys) >= size || pieces >= maxBundlePieces) && !flush() {
			return
		}
	}
	flush()
}

// bundleOf returns nil if a branch is to be divided: it is too large, or only the committer can build some of it.
func (p planner) bundleOf(ctx context.Context, b *branch, size int) (_ *stored.Bundle, pieces int, _ error) {
	var keys []string
	isTall := slices.ContainsFunc(b.finer, func(finer *branch) bool { return len(finer.finer) > 0 })
	for finer := range depthFirst([]*branch{b}) {
		if keys = append(keys, finer.key); isTall && len(keys) > size || finer != b && finer.straddles {
			return nil, 0, nil
		}
	}
	bundle := &stored.Bundle{SpoolFiles: map[uint64]string{}}
	for i, key := range keys {
		added, err := p.addToBundle(bundle, key)
		if pieces += added; err != nil || len(bundle.Keys) == i || isTall && pieces > maxBundlePieces {
			return nil, 0, err
		}
		stale, err := p.view.StaleIn(ctx, key)
		if source := p.view.Catalog.SourceOf(p.view.Catalog.ArrayAbove(key)); err != nil || source != nil && p.view.Catalog.Inherits(source.Key) {
			return nil, 0, err
		}
		bundle.Keys[i].Stale = catalog.SelectionsOf(stale)
	}
	return bundle, pieces, nil
}

// withBranches returns a part's view for a bundle.
func withBranches(view *merge.View, bundle *stored.Bundle) *merge.View {
	stale := map[string][]zarr.Region{}
	for _, key := range bundle.Keys {
		for _, box := range key.Stale {
			stale[key.Key] = append(stale[key.Key], catalog.RegionOf(box))
		}
	}
	return view.WithStale(stale).Keeping(merge.NewReductions())
}

// eachKey calls build with the place of each key in a bundle. A bundle holds either branches or no chunk of a pyramid.
func (b *builder) eachKey(ctx context.Context, bundle *stored.Bundle, build func(ctx context.Context, i int) error) error {
	pyramids, places := &forest{view: b.view}, map[string]int{}
	for i, key := range bundle.Keys {
		if places[key.Key] = i; !pyramids.claim(key.Key) {
			return parallel.Times(ctx, b.workers, len(bundle.Keys), build)
		}
	}
	return pyramids.each(ctx, b.workers, func(ctx context.Context, key string) error { return build(ctx, places[key]) })
}

// builtBranches returns, by key, what the parts made of the branches in the store's plan.
func (c *Compactor) builtBranches(ctx context.Context) (map[string]*stored.Merged_Key, error) {
	plan, err := loadPlan(ctx, c.history)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	built := map[string]*stored.Merged_Key{}
	return built, parallel.Times(ctx, c.store.Traits().Parallel, int(plan.BranchBundles), func(ctx context.Context, i int) error {
		merged := &stored.Merged{}
		err := readPlanFile(ctx, c.history, bundleKey(plan, "done", plan.Bundles-1-uint64(i)), merged)
		mu.Lock()
		defer mu.Unlock()
		for _, key := range merged.Keys {
			built[key.Key] = key
		}
		return err
	})
}
