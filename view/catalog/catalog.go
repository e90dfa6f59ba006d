// Package catalog is a store's metadata at one instant: its documents, and the deletions and shrinks
// that chunks have yet to undergo. It decides whether a write fits (see [Editor]).
//
// A Catalog is immutable and cheap to derive from another, so every reader keeps the one it began with.
//
// The terms:
//   - The base version is the newest committed one. A change that it does not hold yet is waiting.
//   - Each step of a write has a sequence number. The number 0 means "as in the base version".
//   - A generation tells an array apart from earlier and later ones at the same path.
//   - A clip is a shrink: cells outside its shape that were written before it read as the fill value,
//     even if the array grows again.
//   - A shift drops or inserts positions of an axis, and a move gives a node another path. Each is a [Rearrangement].
//   - A level is an array of a pyramid that is made from a finer one, its source.
//   - A [Clearing] is the deletions, clips and rearrangements that are waiting at one path.
package catalog

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Catalog is the metadata of a version, with waiting changes on top.
type Catalog struct {
	documents *btree.BTreeG[*Document]
	clearings *btree.BTreeG[Clearing]
	// spellings has the key of each document, deleted ones too. It is nil unless the store ignores case.
	spellings *btree.BTreeG[spelling]
	// links leads from each source of a pyramid to its level. It is nil until there is one.
	links *btree.BTreeG[levelLink]
	// until, unless it is zero, hides the clearings from that sequence number on. See [Catalog.Before].
	until uint64

	cloning      sync.Mutex // cloning a tree writes to it
	consolidated sync.Map   // by key
}

// Clearing is the deletion and the shrinks that the keys below a path have yet to undergo.
type Clearing struct {
	Path string
	// Deletions are when the path was deleted, oldest first.
	Deletions []uint64
	// Rearrangements are those from or to the path, oldest first. Each is among the deletions too.
	Rearrangements []*Rearrangement
	// Clips are the shrinks of the array at the path, oldest first.
	Clips []*stored.Clip
}

// Load returns the catalog of a version.
func Load(ctx context.Context, snapshot *manifest.Snapshot) (*Catalog, error) {
	c := &Catalog{
		documents: btree.NewG(16, func(a, b *Document) bool { return a.Key < b.Key }),
		clearings: btree.NewG(16, func(a, b Clearing) bool { return a.Path < b.Path }),
	}
	if snapshot.History().Store().Traits().IgnoresCase {
		c.spellings = btree.NewG(16, spelling.less)
	}
	for row, err := range snapshot.DocumentTable().Scan(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		c.setDocument(storedDocument(row.Key, row.Value))
	}
	return c, nil
}

func (c *Catalog) clone() *Catalog {
	c.cloning.Lock()
	defer c.cloning.Unlock()
	clone := &Catalog{documents: c.documents.Clone(), clearings: c.clearings.Clone()}
	if c.spellings != nil {
		clone.spellings = c.spellings.Clone()
	}
	if c.links != nil {
		clone.links = c.links.Clone()
	}
	return clone
}

// With returns the catalog after a write's effects.
func (c *Catalog) With(effects *stored.Effects) *Catalog {
	if len(effects.Documents)+len(effects.Deletions)+len(effects.Clips) == 0 {
		return c
	}
	next := c.clone()
	for _, change := range effects.Documents {
		next.setDocument(changedDocument(change))
	}
	for _, clip := range effects.Clips {
		next.addClip(clip)
	}
	for _, deletion := range effects.Deletions {
		next.addDeletion(deletion)
	}
	for _, rearrangement := range effects.Rearrangements {
		next.addRearrangement(rearrangement)
	}
	return next
}

func (c *Catalog) clearingAt(path string) Clearing {
	clearing, _ := c.clearings.Get(Clearing{Path: path})
	clearing.Path = path
	return clearing
}

func (c *Catalog) addClip(clip *stored.Clip) {
	clearing := c.clearingAt(clip.Path)
	clearing.Clips = append(slices.Clip(clearing.Clips), clip)
	c.clearings.ReplaceOrInsert(clearing)
}

func (c *Catalog) addDeletion(deletion *stored.Deletion) {
	clearing := c.clearingAt(deletion.Path)
	if at, known := slices.BinarySearch(clearing.Deletions, deletion.Seq); !known {
		clearing.Deletions = slices.Insert(slices.Clip(clearing.Deletions), at, deletion.Seq)
		c.clearings.ReplaceOrInsert(clearing)
	}
}

// Rebase returns the catalog on a later base version. The changes that that version holds no longer wait.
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
			next.forgetDocument(key)
		case old != nil && !old.Deleted && old.Generation == entry.Generation && bytes.Equal(old.Data, entry.Document) && proto.Equal(old.Level, entry.Level):
			next.setDocument(&Document{Key: key, Data: old.Data, Generation: old.Generation, FirstGeneration: old.FirstGeneration, Level: old.Level, parse: old.parse})
		default:
			next.setDocument(storedDocument(key, entry))
		}
	}
	for clearing := range c.Clearings() {
		deletions, _ := slices.BinarySearch(clearing.Deletions, held+1)
		rearrangements, _ := slices.BinarySearchFunc(clearing.Rearrangements, held+1, bySeq)
		clearing.Deletions, clearing.Rearrangements = clearing.Deletions[deletions:], clearing.Rearrangements[rearrangements:]
		clearing.Clips = clipsAfter(clearing.Clips, held)
		if next.clearings.ReplaceOrInsert(clearing); len(clearing.Deletions) == 0 && len(clearing.Clips) == 0 {
			next.clearings.Delete(clearing)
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

// Documents yields, in order, the documents whose keys start with prefix and are not less than from.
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
		effects.Documents = append(effects.Documents, &stored.DocumentChange{Key: d.Key, Document: d.Data, Deleted: d.Deleted, Generation: d.Generation, FirstGeneration: d.FirstGeneration, Level: d.Level, Seq: d.Seq})
	}
	for clearing := range c.Clearings() {
		for _, seq := range clearing.Deletions {
			effects.Deletions = append(effects.Deletions, &stored.Deletion{Path: clearing.Path, Seq: seq})
		}
		effects.Clips = append(effects.Clips, clearing.Clips...)
	}
	for r := range c.Rearrangements() {
		effects.Rearrangements = append(effects.Rearrangements, r.Rearrangement)
	}
	return effects
}

// Clearings yields the waiting deletions and shrinks, by path.
func (c *Catalog) Clearings() iter.Seq[Clearing] {
	return func(yield func(Clearing) bool) { c.clearings.Ascend(yield) }
}

// AwaitsClearing reports whether a deletion or a shrink of a path is waiting.
func (c *Catalog) AwaitsClearing(path string) bool { return c.clearings.Has(Clearing{Path: path}) }

// DeletedAt returns when a folder above a key was last deleted, or 0.
func (c *Catalog) DeletedAt(key string) uint64 {
	var seq uint64
	if c.clearings.Len() > 0 {
		for folder := range Folders(key) {
			deletions := c.clearingAt(folder).Deletions
			if c.until != 0 {
				before, _ := slices.BinarySearch(deletions, c.until)
				deletions = deletions[:before]
			}
			if len(deletions) > 0 {
				seq = max(seq, deletions[len(deletions)-1])
			}
		}
	}
	return seq
}

// Clips returns the shrinks of the array at a path that came after seq.
func (c *Catalog) Clips(path string, seq uint64) []*stored.Clip {
	clips := clipsAfter(c.clearingAt(path).Clips, seq)
	if c.until != 0 {
		clips = clips[:len(clips)-len(clipsAfter(clips, c.until-1))]
	}
	return clips
}
