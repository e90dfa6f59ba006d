package compactor

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// Commit says how to turn a cut into a version. The zero value merges all of it.
type Commit struct {
	Message string
	// Merged, if set, is called after each key. Calls may overlap.
	Merged func()
	// Ahead yields, in order, the keys that parts have merged. It may be nil.
	Ahead iter.Seq2[*stored.Merged_Key, error]

	// Keep, if set, gives an object that is about to leave a key a file in the journal, unless it has one.
	Keep func(ctx context.Context, key string, object *stored.Object) error

	// Dropped, if set, chooses the keys whose waiting changes are left out.
	Dropped func(key string) bool
	// Documents are written again whether or not they changed.
	Documents []string
	// Amend, if set, puts more in the version.
	Amend func(*manifest.Draft) error
}

// commit is a [Commit] under way.
type commit struct {
	Commit
	*Compactor
	cut  *journal.Cut
	view *merge.View
	// kept is the view's metadata without the changes that are dropped.
	kept   *catalog.Catalog
	draft  *manifest.Draft
	reused atomic.Uint64

	mu      sync.Mutex
	written manifest.IDSet
	// partsObjects finds the objects of the keys that were merged ahead.
	partsObjects listings
}

// HasWork reports whether a commit would change anything, or free a good part of the log.
func (c *Compactor) HasWork() bool {
	return c.journal.HasWork() || len(c.Head().OutdatedDocuments)+len(c.Head().OutdatedLevels) > 0
}

// Commit makes a cut the newest version, and closes it. If it fails, the writes are still waiting.
func (c *Compactor) Commit(ctx context.Context, cut *journal.Cut, how Commit) (*api.Compaction, error) {
	m := &commit{Commit: how, Compactor: c, cut: cut, view: cut.Keeping(c.journal.TakeReductions()), draft: c.Head().Next("compact", how.Message)}
	m.draft.OutdatedDocuments, m.draft.OutdatedLevels = nil, nil
	if how.Dropped != nil {
		m.view = cut.WithStale(nil) // The levels must not show what is dropped, so they are left to the next commit.
	}
	err := m.keepDocuments(ctx)
	if err == nil {
		err = m.merge(ctx)
	}
	if err == nil {
		err = cut.Save(ctx, m.draft)
	}
	if err == nil && how.Amend != nil {
		err = how.Amend(m.draft)
	}
	if err == nil && how.Dropped != nil {
		err = c.outdateLevels(ctx, m.draft, &cut.View.View, how.Dropped)
	}
	cut.Close() // or it would keep its own segments
	if err == nil {
		err = c.swap(ctx, m.draft, cut)
	}
	if err != nil {
		if !errors.Is(err, manifest.ErrUncertain) {
			c.discard(context.WithoutCancel(ctx), &m.written)
		}
		return nil, err
	}
	return &api.Compaction{
		Version: m.draft.Version, Writes: m.draft.Writes, ChangedKeys: m.draft.ChangedKeys, StoredBytes: m.draft.AddedBytes,
		ReusedKeys: m.reused.Load(),
	}, nil
}

// discard gives back the space of objects that no version has. What it misses is collected later.
func (c *Compactor) discard(ctx context.Context, objects *manifest.IDSet) {
	_ = parallel.Each(ctx, c.store.Traits().Parallel, parallel.Over(objects.All()), func(ctx context.Context, id []byte) error {
		return c.store.Delete(ctx, manifest.ObjectKey(&stored.Object{Id: id}))
	})
}

// merge puts every changed key in the draft.
func (m *commit) merge(ctx context.Context) error {
	b, ahead := newBuilder(m.view, m.budget), m.Ahead
	if ahead == nil {
		ahead = func(func(*stored.Merged_Key, error) bool) {}
	}
	documents := slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.view.Catalog.Rewritten(), m.Documents, m.view.Base.OutdatedDocuments))))
	pyramids := &forest{view: m.view}
	keys := sorted.Union(pyramids.claiming(m.view.ChangedKeys(ctx)), parallel.Over(slices.Values(documents)))
	pairs := sorted.Join(keys, func(key string) string { return key }, ahead, (*stored.Merged_Key).GetKey)
	mergeKey := func(ctx context.Context, key string, ahead *stored.Merged_Key) error {
		if m.Dropped != nil && m.Dropped(key) {
			return nil
		}
		err := m.mergeKey(ctx, b, key, ahead)
		if m.Merged != nil {
			m.Merged()
		}
		return err
	}
	err := parallel.Each(ctx, b.workers, pairs, func(ctx context.Context, pair sorted.Pair[string, *stored.Merged_Key]) error {
		if !pair.InA {
			return nil
		}
		return mergeKey(ctx, pair.Key, pair.B)
	})
	var branches map[string]*stored.Merged_Key
	if err == nil && m.Ahead != nil && len(pyramids.branches) > 0 {
		branches, err = m.builtBranches(ctx)
	}
	if err != nil {
		return err
	}
	return pyramids.each(ctx, b.workers, func(ctx context.Context, key string) error { return mergeKey(ctx, key, branches[key]) })
}

func (m *commit) mergeKey(ctx context.Context, b *builder, key string, ahead *stored.Merged_Key) error {
	old, err := m.view.Base.Entry(ctx, key)
	if err != nil {
		return err
	}
	if usable, err := m.isUsable(ctx, ahead); err != nil {
		return err
	} else if usable {
		m.reused.Add(1)
		m.cut.Adopt(ahead.Entry.GetObject())
		return m.set(ctx, old, ahead)
	}
	var merged *stored.Merged_Key
	if manifest.IsDocument(key) {
		merged, err = m.buildDocument(ctx, key, old)
	} else {
		merged, err = b.build(ctx, key)
	}
	if err == nil && merged == nil && !manifest.IsDocument(key) && m.view.Catalog.Inherits(key) {
		return m.rekey(ctx, key, old)
	}
	if err != nil || merged == nil || old == nil && merged.Entry == nil {
		return err
	}
	if object := merged.Entry.GetObject(); object != nil && !m.cut.Adopt(object) {
		m.mu.Lock()
		m.written.Add(object.Id)
		m.mu.Unlock()
	}
	return m.set(ctx, old, merged)
}

// set puts a merged key in the draft.
func (m *commit) set(ctx context.Context, old *stored.Entry, merged *stored.Merged_Key) error {
	if merged.Derivation != nil {
		if err := m.draft.Derive(ctx, merged.Entry.Object, merged.Derivation); err != nil {
			return err
		}
	}
	m.view.Built(merged.Key, merged.Entry)
	return m.draft.SetEntry(ctx, merged.Key, old, merged.Entry)
}

// isUsable reports whether a key that was merged ahead was made from what the commit would use, and is still there.
func (m *commit) isUsable(ctx context.Context, ahead *stored.Merged_Key) (bool, error) {
	if ahead == nil {
		return false, nil
	}
	inputs, err := m.view.Inputs(ctx, ahead.Key)
	if usable := err == nil && bytes.Equal(inputs, ahead.Inputs); !usable || ahead.Entry.GetObject() == nil {
		return usable, err
	}
	return m.partsObjects.has(ctx, m.store, ahead.Entry.Object)
}

// keepDocuments sets kept, so that consolidated metadata shows no change that the version leaves out.
func (m *commit) keepDocuments(ctx context.Context) error {
	undone := &stored.Effects{}
	for document := range m.view.Catalog.Changed("") {
		if m.Dropped != nil && m.Dropped(document.Key) {
			old, err := m.view.Base.Entry(ctx, document.Key)
			if err != nil {
				return err
			}
			undone.Documents = append(undone.Documents, &stored.DocumentChange{Key: document.Key, Document: old.GetDocument(), Deleted: old == nil, Seq: document.Seq})
		}
	}
	m.kept = m.view.Catalog.With(undone)
	return nil
}

// buildDocument is [builder.build] for a document.
func (m *commit) buildDocument(ctx context.Context, key string, old *stored.Entry) (_ *stored.Merged_Key, err error) {
	document := m.view.Catalog.Get(key)
	if document == nil {
		return &stored.Merged_Key{Key: key}, nil
	}
	entry := &stored.Entry{Document: m.kept.Contents(document), Generation: document.Generation, FirstGeneration: document.FirstGeneration, Level: document.Level}
	if slices.Contains(m.view.Base.OutdatedDocuments, key) {
		entry.Document = m.kept.Consolidated(document)
	}
	if old != nil && old.Generation == entry.Generation && bytes.Equal(old.Document, entry.Document) && proto.Equal(old.Level, entry.Level) &&
		!slices.Contains(m.Documents, key) {
		return nil, nil
	}
	entry.Object, err = m.history.PutObject(ctx, bytes.NewReader(entry.Document))
	return &stored.Merged_Key{Key: key, Entry: entry}, err
}
