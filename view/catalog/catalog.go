// Package catalog is a store's metadata at one instant: its documents, and the deletions and shrinks
// that chunks have yet to undergo. It decides whether a write fits (see [Editor]).
//
// A Catalog is immutable and cheap to derive from another, so every reader keeps the one it began with.
// A sequence number of 0 means "as in the base version".
package catalog

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Catalog is the metadata of a version, with waiting changes on top.
type Catalog struct {
	documents *btree.BTreeG[*Document]
	cuts      *btree.BTreeG[Cuts]

	cloning      sync.Mutex // cloning a tree writes to it
	consolidated sync.Map   // by key
}

// Cuts is what is waiting to be cut from the keys below a path.
type Cuts struct {
	Path string
	// Deleted is when the path was last deleted.
	Deleted uint64
	// Clips are the shrinks of the array at the path, oldest first.
	Clips []*stored.Clip
}

// Load returns the catalog of a version.
func Load(ctx context.Context, snapshot *manifest.Snapshot) (*Catalog, error) {
	c := &Catalog{
		documents: btree.NewG(16, func(a, b *Document) bool { return a.Key < b.Key }),
		cuts:      btree.NewG(16, func(a, b Cuts) bool { return a.Path < b.Path }),
	}
	for row, err := range snapshot.DocumentTable().Scan(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		c.documents.ReplaceOrInsert(NewDocument(row.Key, row.Value.Document, row.Value.Generation))
	}
	return c, nil
}

func (c *Catalog) clone() *Catalog {
	c.cloning.Lock()
	defer c.cloning.Unlock()
	return &Catalog{documents: c.documents.Clone(), cuts: c.cuts.Clone()}
}

// With returns the catalog after a write's effects.
func (c *Catalog) With(effects *stored.Effects) *Catalog {
	if len(effects.Documents)+len(effects.Deletions)+len(effects.Clips) == 0 {
		return c
	}
	next := c.clone()
	for _, change := range effects.Documents {
		next.documents.ReplaceOrInsert(changedDocument(change))
	}
	for _, clip := range effects.Clips {
		next.addClip(clip)
	}
	for _, deletion := range effects.Deletions {
		next.addDeletion(deletion)
	}
	return next
}

func (c *Catalog) cutsAt(path string) Cuts {
	cuts, _ := c.cuts.Get(Cuts{Path: path})
	cuts.Path = path
	return cuts
}

func (c *Catalog) addClip(clip *stored.Clip) {
	cuts := c.cutsAt(clip.Path)
	cuts.Clips = append(slices.Clip(cuts.Clips), clip)
	c.cuts.ReplaceOrInsert(cuts)
}

func (c *Catalog) addDeletion(deletion *stored.Deletion) {
	cuts := c.cutsAt(deletion.Path)
	cuts.Deleted = deletion.Seq
	c.cuts.ReplaceOrInsert(cuts)
}

// Rebase returns the catalog with another base version, and only the changes that this one lacks.
func (c *Catalog) Rebase(ctx context.Context, from, to *manifest.Snapshot) (*Catalog, error) {
	next, held := c.clone(), to.Checkpoint.GetSeq()
	var stale []string
	for document := range c.Changed("") {
		stale = append(stale, document.Key)
	}
	for change, err := range from.DocumentTable().Diff(ctx, to.DocumentTable()) {
		if err != nil {
			return nil, err
		}
		stale = append(stale, change.Key)
	}
	for _, key := range stale {
		old, _ := c.documents.Get(&Document{Key: key})
		if old != nil && old.Seq > held {
			continue
		}
		switch entry, err := to.DocumentTable().Get(ctx, key); {
		case err != nil:
			return nil, err
		case entry == nil:
			next.documents.Delete(&Document{Key: key})
		case old != nil && !old.Deleted && old.Generation == entry.Generation && bytes.Equal(old.Data, entry.Document):
			next.documents.ReplaceOrInsert(&Document{Key: key, Data: old.Data, Generation: old.Generation, parse: old.parse})
		default:
			next.documents.ReplaceOrInsert(NewDocument(key, entry.Document, entry.Generation))
		}
	}
	for cuts := range c.Cuts() {
		if cuts.Deleted <= held {
			cuts.Deleted = 0
		}
		cuts.Clips = clipsAfter(cuts.Clips, held)
		if next.cuts.ReplaceOrInsert(cuts); cuts.Deleted == 0 && len(cuts.Clips) == 0 {
			next.cuts.Delete(cuts)
		}
	}
	return next, nil
}

func clipsAfter(clips []*stored.Clip, seq uint64) []*stored.Clip {
	for len(clips) > 0 && clips[0].Seq <= seq {
		clips = clips[1:]
	}
	return clips
}

// Get returns the document under a key as it was written, or nil.
func (c *Catalog) Get(key string) *Document {
	if document, ok := c.documents.Get(&Document{Key: key}); ok && !document.Deleted {
		return document
	}
	return nil
}

func (c *Catalog) scan(prefix, from string, keep func(*Document) bool) iter.Seq[*Document] {
	return func(yield func(*Document) bool) {
		c.documents.AscendGreaterOrEqual(&Document{Key: max(prefix, from)}, func(document *Document) bool {
			return strings.HasPrefix(document.Key, prefix) && (!keep(document) || yield(document))
		})
	}
}

// Documents yields, in order, those whose keys start with prefix and are not less than from.
func (c *Catalog) Documents(prefix, from string) iter.Seq[*Document] {
	return c.scan(prefix, from, func(document *Document) bool { return !document.Deleted })
}

// Changed yields the documents with a prefix that were written or deleted since the base version.
func (c *Catalog) Changed(prefix string) iter.Seq[*Document] {
	return c.scan(prefix, "", func(document *Document) bool { return document.Seq > 0 })
}

// IsChanged reports whether a document was written or deleted since the base version.
func (c *Catalog) IsChanged(key string) bool {
	document, ok := c.documents.Get(&Document{Key: key})
	return ok && document.Seq > 0
}

// Waiting returns the effects that make this catalog from its base version's.
func (c *Catalog) Waiting() *stored.Effects {
	effects := &stored.Effects{}
	for d := range c.Changed("") {
		effects.Documents = append(effects.Documents, &stored.DocumentChange{Key: d.Key, Document: d.Data, Deleted: d.Deleted, Generation: d.Generation, Seq: d.Seq})
	}
	for cuts := range c.Cuts() {
		effects.Deletions = append(effects.Deletions, &stored.Deletion{Path: cuts.Path, Seq: cuts.Deleted})
		effects.Clips = append(effects.Clips, cuts.Clips...)
	}
	return effects
}

// Cuts yields the waiting deletions and shrinks, by path.
func (c *Catalog) Cuts() iter.Seq[Cuts] {
	return func(yield func(Cuts) bool) { c.cuts.Ascend(yield) }
}

// IsCut reports whether a deletion or a shrink of a path is waiting.
func (c *Catalog) IsCut(path string) bool { return c.cuts.Has(Cuts{Path: path}) }

// DeletedAt returns when a folder above a key was last deleted, or 0.
func (c *Catalog) DeletedAt(key string) uint64 {
	var seq uint64
	if c.cuts.Len() > 0 {
		for folder := range Folders(key) {
			seq = max(seq, c.cutsAt(folder).Deleted)
		}
	}
	return seq
}

// Clips returns the shrinks of the array at a path that came after seq.
func (c *Catalog) Clips(path string, seq uint64) []*stored.Clip {
	return clipsAfter(c.cutsAt(path).Clips, seq)
}
