package plainview

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// KeepEdits returns which keys a commit must leave out, so that the contested ones stay as the plain view has them.
// waiting is the metadata with the waiting changes. The commit must also call [Findings.RecordContested].
func (f *Findings) KeepEdits(waiting *catalog.Catalog) (dropped func(key string) bool) {
	contested, resized := map[string]bool{}, map[string]bool{}
	for _, e := range f.contested {
		contested[e.key] = true
		// A change to an array's shape cannot be dropped without the writes that count on it.
		before, _ := catalog.NewDocument(e.key, e.entry.GetDocument(), 0).Array()
		if after, _ := waiting.Get(e.key).Array(); before != nil && after != nil && !slices.Equal(before.Shape, after.Shape) {
			resized[after.Path] = true
		}
	}
	return func(key string) bool {
		_, inNode := pathAbove(f.nodes, key)
		_, inResized := pathAbove(resized, key)
		return inNode || inResized || contested[key]
	}
}

// RecordContested puts the edits that meet waiting writes in a draft.
func (f *Findings) RecordContested(ctx context.Context, draft *manifest.Draft) error {
	return f.record(ctx, draft, f.contested)
}

// KeepWrites returns the edited chunks as clean findings, to become the base of the writes that wait for them.
// A replaced node and edited metadata cannot be that, and go back to how the journal has them: the chunks at
// once, and the documents when a commit writes them again.
func (f *Findings) KeepWrites(ctx context.Context) (_ *Findings, documents []string, _ error) {
	k := f.keeper
	var bases, undone []*edit
	for _, e := range f.contested {
		switch _, inNode := pathAbove(f.nodes, e.key); {
		case manifest.IsDocument(e.key) && e.entry != nil:
			documents = append(documents, e.key)
		case inNode || manifest.IsDocument(e.key):
			undone = append(undone, e)
		default:
			bases = append(bases, e)
		}
	}
	head := k.head()
	err := parallel.Each(ctx, k.store.Traits().Parallel, parallel.Over(slices.Values(undone)), func(ctx context.Context, e *edit) error {
		return head.CheckKept(ctx, e.key, e.entry.GetObject())
	})
	tagged := k.taggedVersions(ctx)
	for _, deletions := range []bool{true, false} {
		for _, e := range undone {
			if err == nil && deletions == (e.entry.GetObject() == nil) {
				err = k.place(ctx, e.key, e.entry, e.now, tagged)
			}
		}
	}
	return &Findings{keeper: k, clean: bases, documents: f.documents}, documents, err
}
