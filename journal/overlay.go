package journal

import (
	"context"
	"errors"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// firstOverlaySeq puts a job's steps after all of the journal's own, for as long as it is open.
// Each overlay has 2^32 numbers to itself.
const firstOverlaySeq = merge.FirstJobSeq

// overlay is a job as if it were committed now. It is worked out again when metadata that it depends on
// changes, and its pieces go into the index only if somebody reads the job.
type overlay struct {
	under  *catalog.Catalog
	editor *catalog.Editor
	keys   Keys
	// restated is the set of its editors' [catalog.Editor.Restated].
	restated map[string]bool

	afterSeq, nextSeq uint64
	checked, indexed  int // writes
	// unindexed holds the placements and skips of the writes between those.
	unindexed *stored.Effects
	// movable says that a change to the store can move or hide its pieces.
	movable bool
}

func (o *overlay) span() span { return span{o.afterSeq, o.nextSeq - 1} }

// overlayOf brings a job's overlay up to date. The caller holds mu.
func (j *Journal) overlayOf(ctx context.Context, id uint64) (*job, *overlay, error) {
	open, err := j.job(id)
	if err != nil {
		return nil, nil, err
	}
	o := open.overlay
	if under := j.tip.Load().catalog; o == nil || o.under != under {
		o = j.newOverlay(under, o)
	}
	open.overlay = nil // until it is whole
	for _, w := range open.writes[o.checked:] {
		if w.edits {
			o.editor = o.editor.Fork(o.nextSeq, tipKeys{ctx, j})
			if _, err := j.checkWrite(ctx, o.editor, w, o.keys); err != nil {
				return nil, nil, open.misfit(err)
			}
			effects := o.editor.Effects()
			o.keys.Add(effects.WriteKeys)
			for _, key := range o.editor.Restated() {
				o.restated[key] = true
			}
			o.unindexed.Placements = append(o.unindexed.Placements, effects.Placements...)
			o.unindexed.Skipped = append(o.unindexed.Skipped, effects.Skipped...)
			o.movable = o.movable || len(effects.Placements)+len(effects.Skipped)+len(effects.Rearrangements) > 0 || w.key != nil
		}
		o.checked, o.nextSeq = o.checked+1, o.nextSeq+w.steps
	}
	open.overlay = o
	return open, o, nil
}

// carryOverlays spares open jobs from being worked out again after a write that only grows or annotates nodes
// whose metadata they leave alone. The caller holds mu.
func (j *Journal) carryOverlays(before, after *catalog.Catalog, effects *stored.Effects) {
	if len(effects.Deletions)+len(effects.Clips) > 0 || before == after && len(effects.WriteKeys) == 0 {
		return
	}
	for _, open := range j.jobs {
		o := open.overlay
		if o == nil || o.under != before {
			continue
		}
		if slices.ContainsFunc(effects.WriteKeys, func(taken *stored.WriteKey) bool { return o.keys[string(taken.Key)] != nil }) {
			open.overlay = nil // The job's write with that key has become a repeat.
			continue
		}
		if before == after {
			continue
		}
		seen := o.editor.Catalog()
		if !slices.ContainsFunc(effects.Documents, func(change *stored.DocumentChange) bool {
			old := seen.Get(change.Key)
			return old == nil || old.Seq >= firstOverlaySeq || o.restated[change.Key] || change.Deleted || change.Generation != old.Generation
		}) {
			o.under, o.editor = after, o.editor.Onto(seen.With(effects))
		}
	}
}

// dropOverlaysPlacedBy has the open jobs worked out again whose upserts go by an array that was just written to.
// The caller holds mu.
func (j *Journal) dropOverlaysPlacedBy(documents *catalog.Catalog, path string) {
	for _, open := range j.jobs {
		if o := open.overlay; o != nil && o.editor.PlacesBy(documents, path) {
			open.overlay = nil
		}
	}
}

func (j *Journal) newOverlay(under *catalog.Catalog, old *overlay) *overlay {
	j.overlays++
	o := &overlay{under: under, editor: under.Edit(0, nil), keys: Keys{}, restated: map[string]bool{}, afterSeq: firstOverlaySeq | j.overlays<<32}
	o.unindexed = &stored.Effects{FirstSeq: o.afterSeq + 1}
	if old != nil && !old.movable && under.HasArraysOf(old.under) {
		o.afterSeq, o.indexed, o.unindexed.FirstSeq = old.afterSeq, old.indexed, old.unindexed.FirstSeq
	}
	o.nextSeq = o.afterSeq + 1
	return o
}

// indexOverlay makes a job readable. The caller holds mu.
func (j *Journal) indexOverlay(ctx context.Context, id uint64) (*overlay, error) {
	open, o, err := j.overlayOf(ctx, id)
	if err != nil || o.indexed == o.checked {
		return o, err
	}
	// Writes that only put data have not been checked against this catalog yet.
	editor := o.editor.Fork(0, nil)
	indexer := j.index.begin(editor.Catalog(), o.unindexed)
	indexer.job = editor
	for i := o.indexed; i < o.checked && err == nil; i++ {
		err = indexer.add(j.frames(open.writes[i]))
	}
	if err = errors.Join(err, indexer.commit()); err != nil {
		open.overlay = nil
		return nil, err
	}
	o.indexed, o.unindexed = o.checked, &stored.Effects{FirstSeq: o.nextSeq}
	return o, nil
}

// editorFor returns an editor of the store as a job sees it, or as it is if the job is zero.
func (j *Journal) editorFor(ctx context.Context, id uint64) (*catalog.Editor, error) {
	if id == 0 {
		tip := j.tip.Load()
		return tip.catalog.Edit(tip.seq+1, nil), nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	_, o, err := j.overlayOf(ctx, id)
	if err != nil {
		return nil, err
	}
	return o.editor.Fork(o.nextSeq, nil), nil
}
