package compactor

import (
	"bytes"
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// memoryPerCore bounds the chunks in flight: many small ones hide the storage's latency, but only one large one a core.
const memoryPerCore = 32 << 20

// builder makes the new objects of a view's keys.
type builder struct {
	view          *merge.View
	cores, memory *semaphore.Weighted
	// workers is how many keys to build at once.
	workers int
}

func newBuilder(view *merge.View) *builder {
	cores := parallel.Cores()
	return &builder{
		view: view, cores: semaphore.NewWeighted(int64(cores)), memory: semaphore.NewWeighted(int64(cores) * memoryPerCore),
		workers: max(view.Base.History().Store().Traits().Parallel, 2*cores),
	}
}

// build returns the new entry of a key that is not a document, unless it is unchanged.
func (b *builder) build(ctx context.Context, key string) (entry *stored.Entry, changed bool, _ error) {
	weight, turns := int64(1), b.cores
	if array, _ := b.view.Catalog.ChunkAt(key); array != nil && array.Chunks != nil {
		weight = min(merge.ChunkBytes(array), memoryPerCore)
		if b.view.Base.History().Store().Traits().Medium == storage.InBucket {
			// In a bucket, a unit spends its turn waiting for its stored self, or for spools.
			turns = semaphore.NewWeighted(int64(b.view.Workers(array)))
		}
	}
	if err := b.memory.Acquire(ctx, weight); err != nil {
		return nil, false, err
	}
	defer b.memory.Release(weight)
	built, err := b.view.Build(ctx, key, turns)
	if err != nil {
		return nil, false, err
	}
	defer built.Release()
	if built.Contents != nil {
		built.Entry.Object, err = b.view.Base.History().PutObject(ctx, built.Contents)
	}
	return built.Entry, !built.Unchanged, err
}

// merge puts every changed key in the draft.
func (m *commit) merge(ctx context.Context) error {
	b, ahead := newBuilder(m.view), m.ahead
	if ahead == nil {
		ahead = func(func(*stored.Merged_Key, error) bool) {}
	}
	documents := slices.Compact(slices.Sorted(slices.Values(append(m.view.Catalog.Rewritten(), m.documents...))))
	keys := sorted.Union(changedKeys(ctx, m.view), parallel.Over(slices.Values(documents)))
	pairs := sorted.Join(keys, func(key string) string { return key }, ahead, (*stored.Merged_Key).GetKey)
	return parallel.Each(ctx, b.workers, pairs, func(ctx context.Context, pair sorted.Pair[string, *stored.Merged_Key]) error {
		if !pair.InA || m.dropped != nil && m.dropped(pair.Key) {
			return nil
		}
		err := m.mergeKey(ctx, b, pair.Key, pair.B)
		if done := m.done.Add(1); m.progress != nil {
			m.progress(done, max(done, m.total))
		}
		return err
	})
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
		return m.draft.SetEntry(ctx, key, old, ahead.Entry)
	}
	var entry *stored.Entry
	var changed bool
	if manifest.IsDocument(key) {
		entry, changed, err = m.buildDocument(ctx, key, old)
	} else {
		entry, changed, err = b.build(ctx, key)
	}
	if err != nil || !changed || old == nil && entry == nil {
		return err
	}
	if object := entry.GetObject(); object != nil {
		m.mu.Lock()
		m.written = append(m.written, &stored.Object{Id: object.Id})
		m.mu.Unlock()
	}
	return m.draft.SetEntry(ctx, key, old, entry)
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
	kept, err := stat(ctx, m.store.Journal(), manifest.ObjectKey(ahead.Entry.Object))
	return stamped(ahead.Entry, kept), err
}

func (m *commit) buildDocument(ctx context.Context, key string, old *stored.Entry) (entry *stored.Entry, changed bool, err error) {
	document := m.view.Catalog.Get(key)
	if document == nil {
		return nil, true, nil
	}
	entry = &stored.Entry{Document: m.view.Catalog.Contents(document), Generation: document.Generation}
	if old != nil && old.Generation == entry.Generation && bytes.Equal(old.Document, entry.Document) && !slices.Contains(m.documents, key) {
		return nil, false, nil
	}
	entry.Object, err = m.history.PutObject(ctx, bytes.NewReader(entry.Document))
	return entry, true, err
}
