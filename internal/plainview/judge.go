package plainview

import (
	"context"
	"errors"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Judge sorts the edits by whether they meet the writes that wait in a view. Writes must be paused.
func (f *Findings) Judge(ctx context.Context, view *merge.View, hasOpenJobs bool) error {
	f.documents = view.Catalog
	edits, err := f.judgeNodes(ctx, view, hasOpenJobs)
	if err != nil {
		return err
	}
	for _, e := range edits {
		_, contested := pathAbove(f.nodes, e.key)
		if !contested && !e.rewritten {
			if contested, err = isAwaited(view, e.key); err != nil {
				return err
			}
		}
		if contested {
			f.contested = append(f.contested, e)
		} else {
			f.clean = append(f.clean, e)
		}
	}
	return nil
}

// judgeNodes finds the nodes that either side replaced. It returns the edits, with one more for
// each record of coverage that a replaced array leaves behind.
func (f *Findings) judgeNodes(ctx context.Context, view *merge.View, hasOpenJobs bool) ([]*edit, error) {
	edits := f.edits
	f.nodes, f.replaced = map[string]bool{}, map[string]bool{}
	edited := map[string]*edit{}
	for _, e := range edits {
		edited[e.key] = e
	}
	disturbed := map[string]bool{}
	if f.removed {
		disturbed[""] = true
	}
	for _, e := range edits {
		path, _ := catalog.Split(e.key)
		replaced, shrunk, err := f.keeper.replaces(ctx, e, edited)
		if err != nil {
			return nil, err
		}
		if replaced || shrunk {
			disturbed[path] = true
		}
		if replaced && e.entry.GetGeneration() != 0 {
			f.replaced[path] = true
		}
		for folder := range catalog.Folders(e.key) {
			if !e.rewritten && view.Catalog.AwaitsClearing(folder) {
				f.nodes[folder] = true
				break
			}
		}
	}
	for path := range disturbed {
		busy, err := isBusy(view, path)
		if err != nil {
			return nil, err
		}
		// A script that is run again would rejoin its old job, and bring back what was removed.
		if busy || f.removed && path == "" && hasOpenJobs {
			f.nodes[path] = true
		}
	}
	f.contestRearranged(view.Catalog)
	for path := range f.replaced {
		for row, err := range view.Base.ObjectTable().Scan(ctx, catalog.Prefix(path), "") {
			if err != nil {
				return nil, err
			}
			if row.Value.Object == nil && edited[row.Key] == nil {
				edits = append(edits, &edit{key: row.Key, entry: row.Value})
			}
		}
	}
	return edits, nil
}

// replaces reports whether an edit to a node's metadata makes it another node, or shrinks its array.
func (k *Keeper) replaces(ctx context.Context, e *edit, edited map[string]*edit) (replaced, shrunk bool, _ error) {
	path, name := catalog.Split(e.key)
	if !isNodeDocument(name) {
		return false, false, nil
	}
	data, _, err := readDocument(ctx, k.store.Plain(), e.key)
	if errors.Is(err, fs.ErrNotExist) {
		return e.entry != nil, false, nil
	}
	if err != nil {
		return false, false, err
	}
	before, _ := catalog.NewDocument(e.key, e.entry.GetDocument(), 0).Array()
	after, _ := catalog.NewDocument(e.key, data, 0).Array()
	if e.entry == nil || (before == nil) != (after == nil) {
		return before != nil || after != nil, false, nil
	}
	if before != nil {
		if !zarr.SameLayout(name, e.entry.Document, data) {
			return true, false, nil
		}
		shrunk = zarr.Whole(before.Shape).Check(after.Shape) != nil
	}
	// The same script, run again, writes the same metadata. It is the same node if any of its data is left.
	hadData, overwritten := false, false
	for row, err := range k.head().ObjectTable().Scan(ctx, catalog.Prefix(path), "") {
		if err != nil {
			return false, false, err
		}
		if row.Value.Object == nil {
			continue
		}
		other := edited[row.Key]
		if other == nil {
			return false, shrunk, nil
		}
		hadData, overwritten = true, overwritten || other.now != nil
	}
	return e.rewritten || hadData && !overwritten, shrunk, nil
}

// isBusy reports whether anything is waiting below a path.
func isBusy(view *merge.View, path string) (bool, error) {
	for range view.Catalog.Changed(catalog.Prefix(path)) {
		return true, nil
	}
	for _, err := range view.Waiting.Keys(catalog.Prefix(path), "") {
		return true, err
	}
	return false, nil
}

// isAwaited reports whether anything is waiting for a key.
func isAwaited(view *merge.View, key string) (bool, error) {
	if manifest.IsDocument(key) {
		return view.Catalog.IsChanged(key), nil
	}
	for first, err := range view.Waiting.Keys(key, "") {
		return first == key, err
	}
	return false, nil
}
