package compactor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// CommitEdits is [Compactor.Swap] for a draft with other tools' edits.
func (c *Compactor) CommitEdits(ctx context.Context, draft *manifest.Draft) error {
	if c.journal.Catalog().HasLevels() || len(c.Head().OutdatedLevels) > 0 {
		if err := c.outdateLevels(ctx, draft, nil, nil); err != nil {
			return err
		}
	}
	return c.Swap(ctx, draft)
}

// outdateLevels records in a draft where its pyramids are not current, for the next commit to rebuild. If the draft
// holds a cut, whose levels were left as they were, view is that cut's, and dropped is [Commit.Dropped].
//
// Another tool's edits are kept as they are, in a version that depends on nothing but the files. A chunk
// that cannot be decoded, or that the tool is still writing, must not stand in the way of that.
func (c *Compactor) outdateLevels(ctx context.Context, draft *manifest.Draft, view *merge.View, dropped func(key string) bool) error {
	before, err := merge.Pin(ctx, c.Head())
	if err != nil {
		return err
	}
	declared := []*catalog.Catalog{before.Catalog}
	if view != nil { // An array whose move or shift was dropped is still as it was before.
		declared = []*catalog.Catalog{view.Catalog, before.Catalog}
	}
	levels, err := keepDeclarations(ctx, draft, declared)
	if err != nil || len(levels) == 0 {
		draft.OutdatedLevels = nil
		return err
	}
	after, err := preview(ctx, draft)
	if err != nil {
		return err
	}
	for i, level := range levels {
		levels[i], _ = after.Catalog.ArrayAt(level.Path)
	}
	outdated, err := after.Outdating(ctx, before, levels, dropped)
	if err != nil {
		return err
	}
	for _, level := range levels {
		earlier := c.Head().OutdatedLevels[level.Path]
		var unbuilt []*api.Selection
		if view != nil {
			stale, err := view.Stale(ctx, sameArray(level, view.Catalog))
			if unbuilt = catalog.SelectionsOf(stale); err != nil {
				return err
			}
		}
		if now := outdated[level.Path]; earlier != nil || len(unbuilt) > 0 {
			outdated[level.Path] = &stored.OutdatedLevel{
				Stale:       merge.Joined(slices.Concat(earlier.GetStale(), now.GetStale(), unbuilt)),
				Overwritten: merge.Joined(slices.Concat(earlier.GetOverwritten(), now.GetOverwritten())),
			}
		}
	}
	draft.OutdatedLevels = maps.Clone(outdated)
	return nil
}

// preview returns the view of a draft as it is stored, with no level outdated.
func preview(ctx context.Context, draft *manifest.Draft) (*merge.View, error) {
	version, err := draft.Preview(ctx)
	if err != nil {
		return nil, err
	}
	version.OutdatedLevels = nil
	return merge.Pin(ctx, version)
}

// sameArray returns an array as the first of some catalogs has it that has its generation at its path, or nil.
func sameArray(array *catalog.Array, among ...*catalog.Catalog) *catalog.Array {
	for _, documents := range among {
		if same, _ := documents.ArrayAt(array.Path); same != nil && same.Generation == array.Generation {
			return same
		}
	}
	return nil
}

// keepDeclarations returns the declared levels that are still that in a draft, and sees to it that their entries say so.
// An array is a level no longer once another tool has replaced it, or has made its source another kind of array.
func keepDeclarations(ctx context.Context, draft *manifest.Draft, declared []*catalog.Catalog) (kept []*catalog.Array, _ error) {
	paths := map[string]bool{}
	for _, documents := range declared {
		for _, level := range documents.LevelsAround("") {
			paths[level.Path] = true
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	after, err := preview(ctx, draft)
	if err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		now, _ := after.Catalog.ArrayAt(path)
		if now == nil {
			continue
		}
		var declaration *stored.Level
		if level := sameArray(now, declared...); level != nil && level.Level != nil {
			if source, _ := after.Catalog.ArrayAt(level.SourcePath()); source.CanMake(now) {
				declaration, kept = level.Level, append(kept, level)
			}
		}
		if (now.Level == nil) != (declaration == nil) {
			if err := declare(ctx, draft, after.Base, now, declaration); err != nil {
				return nil, err
			}
		}
	}
	return kept, nil
}

// declare sets or clears the declaration in the entry that an array has in a version.
func declare(ctx context.Context, draft *manifest.Draft, version *manifest.Snapshot, array *catalog.Array, declaration *stored.Level) error {
	entry, err := version.Entry(ctx, array.Key)
	if err != nil {
		return err
	}
	entry.Level = declaration
	return draft.SetEntry(ctx, array.Key, entry, entry)
}

// RemovePyramid commits a version in which the levels above an array are ordinary arrays, unless it has none.
// It returns their paths. Writes must be paused, with none waiting.
func (c *Compactor) RemovePyramid(ctx context.Context, path string) (levels []string, _ error) {
	documents := c.journal.Catalog()
	source, err := documents.Resolve(&api.ArrayRef{Path: path})
	if err != nil {
		return nil, err
	}
	if err := documents.CheckNotLevel(source); err != nil {
		return nil, fmt.Errorf("%v: %w", source, err)
	}
	draft := c.Head().Next("compact", fmt.Sprintf("remove the pyramid of %v", source))
	for _, level := range documents.LevelsOf(source) {
		if err := declare(ctx, draft, c.Head(), level, nil); err != nil {
			return nil, err
		}
		levels = append(levels, level.Path)
	}
	if len(levels) == 0 {
		return nil, nil
	}
	return levels, c.Swap(ctx, draft)
}
