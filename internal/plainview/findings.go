package plainview

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
)

// Findings are the edits below some paths. To take them in, [Findings.Judge] them unless they are empty,
// commit a draft with [Findings.RecordClean], and then [Findings.Conclude].
type Findings struct {
	keeper  *Keeper
	paths   []string
	edits   []*edit
	stamp   string // of the journal
	copied  bool   // the store was copied since the last version
	removed bool   // the plain view's folder was found missing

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
	if f.stamp, err = k.history.JournalStamp(ctx); err != nil {
		return nil, err
	}
	if f.removed, err = k.WasRemoved(ctx); err != nil {
		return nil, err
	}
	if f.copied = f.stamp != k.head().JournalStamp; f.copied || f.removed {
		f.paths = []string{""}
	}
	if f.edits, err = k.findEdits(ctx, f.copied, f.paths); err != nil {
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
	draft.JournalStamp = f.stamp
	return record(ctx, f.keeper.history, draft, parallel.Over(slices.Values(f.clean)), f.replaced)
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
