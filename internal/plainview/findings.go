package plainview

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// Findings are the edits below some paths. To take them in, [Findings.Judge] them unless they are empty,
// commit a draft with [Findings.RecordClean], and then [Findings.Conclude].
type Findings struct {
	keeper *Keeper
	paths  []string
	edits  []*edit
	// documents is the metadata that the edits were judged by.
	documents *catalog.Catalog
	removed   bool // the plain view's folder was found missing

	// clean are the edits that meet no waiting write.
	clean []*edit
	// contested are the edits to a key that writes are waiting for, and all edits below nodes.
	contested []*edit
	// nodes are the paths that one side replaced, shrank or removed while the other changed something below.
	nodes map[string]bool
	// replaced are the paths where another tool did so, whether or not writes are waiting.
	replaced map[string]bool
}

// Find lists the plain view below some paths, and returns what other tools have changed there.
func (k *Keeper) Find(ctx context.Context, paths ...string) (f *Findings, err error) {
	f = &Findings{keeper: k, paths: paths}
	if f.removed, err = k.WasRemoved(ctx); err != nil {
		return nil, err
	}
	if f.removed {
		f.paths = []string{""}
	}
	if f.edits, err = k.findEdits(ctx, f.paths); err != nil {
		return nil, err
	}
	f.edits, err = k.medium.revertLate(ctx, f.edits)
	return f, err
}

// IsEmpty reports whether nothing has changed.
func (f *Findings) IsEmpty() bool { return len(f.edits) == 0 && !f.removed }

// HasClean reports whether any edit meets no waiting write.
func (f *Findings) HasClean() bool { return len(f.clean) > 0 }

// HasConflicts reports whether any edit meets a waiting write.
func (f *Findings) HasConflicts() bool { return len(f.contested)+len(f.nodes) > 0 }

// HasContestedNodes reports whether any conflict concerns a whole node.
func (f *Findings) HasContestedNodes() bool { return len(f.nodes) > 0 }

// RecordClean puts the edits that meet no waiting write in a draft. It copies no data.
func (f *Findings) RecordClean(ctx context.Context, draft *manifest.Draft) error {
	return f.record(ctx, draft, f.clean)
}

func (f *Findings) record(ctx context.Context, draft *manifest.Draft, edits []*edit) error {
	if err := record(ctx, f.keeper.history, draft, parallel.Over(slices.Values(edits)), f.replaced); err != nil {
		return err
	}
	// Consolidated metadata that the other tool did not rewrite no longer shows what is below it.
	var edited []string
	for _, e := range edits {
		if manifest.IsDocument(e.key) {
			edited = append(edited, e.key)
		}
	}
	slices.Sort(edited)
	outdated := slices.DeleteFunc(append(f.documents.ConsolidatedAbove(edited), draft.OutdatedDocuments...), func(key string) bool {
		_, rewritten := slices.BinarySearch(edited, key)
		return rewritten
	})
	draft.OutdatedDocuments = slices.Compact(slices.Sorted(slices.Values(outdated)))
	return f.keeper.noteLosses(ctx, draft, edits)
}

// Conclude remembers the conflicts, in place of any that were known below the same paths.
func (f *Findings) Conclude(ctx context.Context) error {
	f.keeper.conflicts.replace(f.paths, f)
	if f.removed && len(f.nodes) == 0 {
		return f.keeper.forgetRemoval(ctx)
	}
	return nil
}

// ForgetConflicts is for when a commit has resolved all of them.
func (k *Keeper) ForgetConflicts(ctx context.Context) error {
	k.conflicts.replace([]string{""}, &Findings{})
	return k.forgetRemoval(ctx)
}
