package client

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// Difference is what changed from one version to another.
type Difference struct {
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	// Arrays are those whose metadata or chunks changed, by path.
	Arrays []*ArrayChange `json:"arrays"`
	// Metadata are the documents that changed, and Other the keys that are not chunks either.
	Metadata []KeyChange `json:"metadata"`
	Other    []KeyChange `json:"other"`
}

// ArrayChange is what happened to the array at a path.
type ArrayChange struct {
	Path string `json:"path"`
	// Change is "added", "removed", "replaced" or "changed".
	Change    string      `json:"change"`
	FromShape []int64     `json:"from_shape"`
	ToShape   []int64     `json:"to_shape"`
	Chunks    []KeyChange `json:"chunks"`
}

// KeyChange is what happened to a key: "added", "removed" or "changed".
type KeyChange struct {
	Key    string `json:"key"`
	Change string `json:"change"`
}

func changeOf(before, after bool) string {
	switch {
	case !before:
		return "added"
	case !after:
		return "removed"
	}
	return "changed"
}

// sameContents also knows a chunk that was written again with the same bytes.
func sameContents(a, b *stored.Entry) bool {
	x, y := a.GetObject(), b.GetObject()
	return manifest.SameObject(a, b) || x != nil && y != nil && x.Size == y.Size && manifest.IsChecked(x) &&
		slices.Equal(x.Checksums, y.Checksums) && bytes.Equal(a.Document, b.Document)
}

// Diff compares two versions, at the cost of what differs.
func (h *History) Diff(ctx context.Context, from, to string) (*Difference, error) {
	before, err := h.load(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := h.load(ctx, to)
	if err != nil {
		return nil, err
	}
	difference, err := compare(ctx, before, after)
	return difference, advice.Add(err)
}

func compare(ctx context.Context, from, to *manifest.Snapshot) (*Difference, error) {
	before, err := catalog.Load(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := catalog.Load(ctx, to)
	if err != nil {
		return nil, err
	}
	d := &Difference{From: from.Version, To: to.Version, Arrays: []*ArrayChange{}, Metadata: []KeyChange{}, Other: []KeyChange{}}
	arrays := map[string]*ArrayChange{}
	for ch, err := range manifest.Changes(ctx, from, to) {
		if err != nil {
			return nil, err
		}
		if sameContents(ch.Old, ch.New) && ch.Old.GetGeneration() == ch.New.GetGeneration() {
			continue
		}
		keyChange, list := KeyChange{ch.Key, changeOf(ch.Old.GetObject() != nil, ch.New.GetObject() != nil)}, &d.Other
		if array := cmp.Or(after.ArrayAbove(ch.Key), before.ArrayAbove(ch.Key)); array != nil {
			if arrays[array.Path] == nil {
				arrays[array.Path] = arrayChange(before, after, array.Path)
			}
			list = &arrays[array.Path].Chunks
		}
		if manifest.IsDocument(ch.Key) {
			list = &d.Metadata
		}
		*list = append(*list, keyChange)
	}
	for _, path := range slices.Sorted(maps.Keys(arrays)) {
		d.Arrays = append(d.Arrays, arrays[path])
	}
	return d, nil
}

func arrayChange(before, after *catalog.Catalog, path string) *ArrayChange {
	old, _ := before.ArrayAt(path)
	now, _ := after.ArrayAt(path)
	change := &ArrayChange{Path: path, Change: changeOf(old != nil, now != nil), Chunks: []KeyChange{}}
	if old != nil {
		change.FromShape = old.Shape
	}
	if now != nil {
		change.ToShape = now.Shape
	}
	if old != nil && now != nil && old.Generation != now.Generation {
		change.Change = "replaced"
	}
	return change
}
