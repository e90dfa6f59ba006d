package compactor

import (
	"context"
	"errors"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// verdict sorts edits by whether they meet waiting writes.
type verdict struct {
	copied  bool // the store was copied since the last version
	removed bool // the plain view's folder was found missing

	clean []*edit
	// contested are the edits to a key that writes are waiting for, and all edits below nodes.
	contested []*edit
	// nodes are the paths that one side replaced, shrank or removed while the other changed something below.
	nodes map[string]bool
	// replaced are the paths where another tool did so, whether or not writes are waiting.
	replaced map[string]bool
}

func (v *verdict) hasConflicts() bool { return len(v.contested)+len(v.nodes) > 0 }

// judge fills in a verdict. Writes are paused.
func (c *Compactor) judge(ctx context.Context, v *verdict, edits []*edit) error {
	view, err := c.journal.View()
	if err != nil {
		return err
	}
	defer view.Close()
	if edits, err = c.judgeNodes(ctx, v, &view.View, edits); err != nil {
		return err
	}
	for _, e := range edits {
		_, contested := pathAbove(v.nodes, e.key)
		if !contested && e.same == nil {
			if contested, err = isAwaited(&view.View, e.key); err != nil {
				return err
			}
		}
		if contested {
			v.contested = append(v.contested, e)
		} else {
			v.clean = append(v.clean, e)
		}
	}
	return nil
}

// judgeNodes finds the nodes that either side replaced. It returns the edits, with one more for
// each record of coverage that a replaced array leaves behind.
func (c *Compactor) judgeNodes(ctx context.Context, v *verdict, view *merge.View, edits []*edit) ([]*edit, error) {
	v.nodes, v.replaced = map[string]bool{}, map[string]bool{}
	edited := map[string]*edit{}
	for _, e := range edits {
		edited[e.key] = e
	}
	upset := map[string]bool{}
	if v.removed {
		upset[""] = true
	}
	for _, e := range edits {
		path, _ := catalog.Split(e.key)
		replaced, shrunk, err := c.replaces(ctx, e, edited, v.copied)
		if err != nil {
			return nil, err
		}
		if replaced || shrunk {
			upset[path] = true
		}
		if replaced && e.entry.GetGeneration() != 0 {
			v.replaced[path] = true
		}
		for folder := range catalog.Folders(e.key) {
			if e.same == nil && view.Catalog.IsCut(folder) {
				v.nodes[folder] = true
				break
			}
		}
	}
	for path := range upset {
		busy, err := isBusy(view, path)
		if err != nil {
			return nil, err
		}
		// A script that is run again would rejoin its old job, and bring back what was removed.
		if busy || v.removed && path == "" && len(c.journal.Jobs()) > 0 {
			v.nodes[path] = true
		}
	}
	for path := range v.replaced {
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
func (c *Compactor) replaces(ctx context.Context, e *edit, edited map[string]*edit, copied bool) (replaced, shrunk bool, _ error) {
	path, name := catalog.Split(e.key)
	if name != zarr.V3Document && name != zarr.V2Array && name != zarr.V2Group || copied && e.same != nil {
		return false, false, nil
	}
	data, _, err := readDocument(ctx, c.store.Plain(), e.key)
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
	for row, err := range c.head.Load().ObjectTable().Scan(ctx, catalog.Prefix(path), "") {
		if err != nil {
			return false, false, err
		}
		if row.Value.Object == nil {
			continue
		}
		other := edited[row.Key]
		if other == nil || copied && other.same != nil {
			return false, shrunk, nil
		}
		hadData, overwritten = true, overwritten || other.now != nil
	}
	return e.same != nil || hadData && !overwritten, shrunk, nil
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
