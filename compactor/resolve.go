package compactor

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// resolve compacts, and settles every conflict one way. Writes are paused.
func (m *commit) resolve(ctx context.Context, keep api.CompactRequest_Resolution) error {
	if keep != api.CompactRequest_RESOLUTION_KEEP_WRITES && keep != api.CompactRequest_RESOLUTION_KEEP_EDITS {
		return fault.Invalid.Errorf("resolution %d is none that this journald knows", keep)
	}
	if _, err := noteRemoval(ctx, m.store, m.options.Journal.FS); err != nil {
		return err
	}
	if err := m.publish(ctx, keep); err != nil {
		return err
	}
	v, err := m.takeIn(ctx, "")
	if err != nil || !m.journal.HasWork() && !v.hasConflicts() {
		return err
	}
	if keep == api.CompactRequest_RESOLUTION_KEEP_EDITS {
		m.keepEdits(ctx, v)
	} else if err := m.keepWrites(ctx, v); err != nil {
		return err
	}
	cut, err := m.journal.Cut()
	if err != nil {
		return err
	}
	if err := m.commitCut(ctx, cut); err != nil {
		return err
	}
	m.conflicts.replace([]string{""}, &verdict{})
	if err := m.forgetRemoval(ctx); err != nil {
		return err
	}
	return m.publish(ctx, keep)
}

// abortRemovedJobs aborts the open jobs if the store was removed under them. Writes are not paused.
func (m *commit) abortRemovedJobs(ctx context.Context) error {
	if _, err := noteRemoval(ctx, m.store, m.options.Journal.FS); err != nil {
		return err
	}
	if _, err := m.store.Journal().Stat(ctx, removedKey); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return m.journal.AbortJobs(ctx)
}

// keepEdits has the commit take the contested keys as they are in the plain view.
func (m *commit) keepEdits(ctx context.Context, v *verdict) {
	contested, resized := map[string]bool{}, map[string]bool{}
	for _, e := range v.contested {
		contested[e.key] = true
		// A change to an array's shape cannot be dropped without the writes that count on it.
		before, _ := catalog.NewDocument(e.key, e.entry.GetDocument(), 0).Array()
		if after, _ := m.journal.Catalog().Get(e.key).Array(); before != nil && after != nil && !slices.Equal(before.Shape, after.Shape) {
			resized[after.Path] = true
		}
	}
	m.dropped = func(key string) bool {
		_, inNode := pathAbove(v.nodes, key)
		_, inResized := pathAbove(resized, key)
		return inNode || inResized || contested[key]
	}
	m.amend = func(draft *manifest.Draft) error {
		return m.record(ctx, draft, parallel.Over(slices.Values(v.contested)), v.replaced)
	}
}

// keepWrites makes an edited chunk the base of the writes that wait for it. A replaced node and edited
// metadata cannot be that, and go back to how the journal has them.
func (m *commit) keepWrites(ctx context.Context, v *verdict) error {
	var bases, undone []*edit
	for _, e := range v.contested {
		switch _, inNode := pathAbove(v.nodes, e.key); {
		case manifest.IsDocument(e.key) && e.entry != nil:
			m.documents = append(m.documents, e.key)
		case inNode || manifest.IsDocument(e.key):
			undone = append(undone, e)
		default:
			bases = append(bases, e)
		}
	}
	head := m.head.Load()
	err := parallel.Each(ctx, m.store.Traits().Parallel, parallel.Over(slices.Values(undone)), func(ctx context.Context, e *edit) error {
		return m.checkKept(ctx, head, e.key, e.entry.GetObject())
	})
	for _, deletions := range []bool{true, false} {
		for _, e := range undone {
			if err == nil && deletions == (e.entry.GetObject() == nil) {
				err = m.place(ctx, e.key, e.entry, e.now)
			}
		}
	}
	if err != nil {
		return err
	}
	return m.commitEdits(ctx, bases, nil, head.JournalStamp)
}
