package compactor

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/catalog"
	"github.com/zarrjournal/zarrjournal/internal/merge"
	"github.com/zarrjournal/zarrjournal/internal/parallel"
	"github.com/zarrjournal/zarrjournal/internal/sorted"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

const (
	maxMessageSize = 64 << 10
	// memoryPerCore bounds the chunks in flight: many small ones hide the storage's latency, but only one large one a core.
	memoryPerCore = 32 << 20
)

// Progress is told how many keys of how many are merged. Calls may overlap.
type Progress func(done, total uint64)

// Compact commits and publishes every write that was acknowledged before the call. progress may be nil.
// If it fails, the writes are still waiting or still to be published, and it can be called again.
func (c *Compactor) Compact(ctx context.Context, request *api.CompactRequest, progress Progress) (*api.Compaction, error) {
	if err := checkMessage(request.GetMessage()); err != nil {
		return nil, err
	}
	began, job := time.Now(), &commit{Compactor: c, message: request.GetMessage(), progress: progress, result: &api.Compaction{}}
	err := c.inTurn(ctx, func() (err error) {
		if keep := request.GetResolution(); keep != api.CompactRequest_RESOLUTION_UNSPECIFIED {
			err = c.whilePaused(func() error { return job.resolve(ctx, keep) })
		} else {
			err = job.run(ctx)
		}
		if ctx.Err() == nil {
			c.lastError.Store(&err)
		}
		job.result.Version = c.head.Load().Version
		return err
	})
	job.result.Seconds = time.Since(began).Seconds()
	if c.options.Compacted != nil && (err != nil || job.draft != nil) {
		c.options.Compacted(job.result, err)
	}
	return job.result, err
}

func checkMessage(message string) error {
	if len(message) > maxMessageSize {
		return fault.Invalid.Errorf("a message of %d bytes is past the limit of %d", len(message), maxMessageSize)
	}
	return nil
}

// commit is one compaction. It runs in the compactor's turn.
type commit struct {
	*Compactor
	message  string
	progress Progress
	result   *api.Compaction

	// What resolving a conflict adds: keys whose waiting changes are dropped, documents to write
	// whether or not they changed, and more to put in the draft.
	dropped   func(key string) bool
	documents []string
	amend     func(*manifest.Draft) error

	view  *merge.View
	draft *manifest.Draft
	total uint64
	done  atomic.Uint64

	mu      sync.Mutex
	written []*stored.Object
}

// compactAll compacts in a turn that the caller has.
func (c *Compactor) compactAll(ctx context.Context) error {
	return (&commit{Compactor: c, result: &api.Compaction{}}).run(ctx)
}

func (m *commit) run(ctx context.Context) error {
	if err := m.publish(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED); err != nil || !m.journal.HasWork() {
		return err
	}
	cut, err := m.uncontestedCut(ctx)
	if err != nil {
		return err
	}
	if err := m.commitCut(ctx, cut); err != nil {
		return err
	}
	return m.publish(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED)
}

// uncontestedCut cuts the log, once no other tool's edit lies under what that changes.
func (m *commit) uncontestedCut(ctx context.Context) (*journal.Cut, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		cut, err := m.journal.Cut()
		if err != nil {
			return nil, err
		}
		scopes, err := m.plan(ctx, &cut.View.View)
		if err == nil && len(scopes) == 0 {
			return cut, nil
		}
		cut.Close()
		if err != nil {
			return nil, err
		}
		v, err := m.takeIn(ctx, scopes...)
		switch {
		case err != nil:
			return nil, err
		case v.hasConflicts():
			return nil, conflictError(m.conflicts.keys())
		case attempt == attempts:
			return nil, fault.Conflict.Errorf("another tool keeps changing %q: let it finish, and compact again", "/"+scopes[0])
		}
	}
}

// changedKeys yields, in order, the keys other than documents that a view's waiting changes may touch.
func changedKeys(ctx context.Context, view *merge.View) iter.Seq2[string, error] {
	return sorted.Union(view.Waiting.Keys("", ""), func(yield func(string, error) bool) {
		for _, path := range cutPaths(view) {
			for key, err := range view.StoredKeys(ctx, catalog.Prefix(path), "") {
				if !yield(key, err) {
					return
				}
			}
		}
	})
}

func (m *commit) commitCut(ctx context.Context, cut *journal.Cut) error {
	m.view, m.draft = &cut.View.View, m.head.Load().Next(m.claim.Epoch(), "compact", m.message)
	err := m.merge(ctx)
	if err == nil {
		err = cut.Save(ctx, m.draft)
	}
	if err == nil && m.amend != nil {
		err = m.amend(m.draft)
	}
	cut.Close() // or it would keep its own segments
	if err == nil {
		err = m.swap(ctx, m.draft, cut)
	}
	if err != nil {
		if !errors.Is(err, manifest.ErrUncertain) {
			m.discard(context.WithoutCancel(ctx), m.written)
		}
		return err
	}
	m.result.Writes, m.result.ChangedKeys, m.result.StoredBytes = m.draft.Writes, m.draft.ChangedKeys, m.draft.AddedBytes
	return nil
}

// discard gives back the space of objects that no version has. What it misses is collected later.
func (c *Compactor) discard(ctx context.Context, objects []*stored.Object) {
	_ = parallel.Each(ctx, c.store.Traits().Parallel, parallel.Over(slices.Values(objects)), func(ctx context.Context, object *stored.Object) error {
		return c.store.Delete(ctx, manifest.ObjectKey(object))
	})
}

func (m *commit) merge(ctx context.Context) error {
	workers, coreCount := m.store.Traits().Parallel, int64(runtime.GOMAXPROCS(0))
	cores, memory := semaphore.NewWeighted(coreCount), semaphore.NewWeighted(coreCount*memoryPerCore)
	documents := slices.Compact(slices.Sorted(slices.Values(append(m.view.Catalog.Rewritten(), m.documents...))))
	keys := sorted.Union(changedKeys(ctx, m.view), parallel.Over(slices.Values(documents)))
	return parallel.Each(ctx, max(workers, 2*int(coreCount)), keys, func(ctx context.Context, key string) error {
		if m.dropped != nil && m.dropped(key) {
			return nil
		}
		weight := int64(1)
		if array, _ := m.view.Catalog.ChunkAt(key); array != nil && array.Chunks != nil {
			weight = min(merge.ChunkBytes(array), memoryPerCore)
		}
		if err := memory.Acquire(ctx, weight); err != nil {
			return err
		}
		defer memory.Release(weight)
		err := m.mergeKey(ctx, key, cores)
		if done := m.done.Add(1); m.progress != nil {
			m.progress(done, max(done, m.total))
		}
		return err
	})
}

func (m *commit) mergeKey(ctx context.Context, key string, cores *semaphore.Weighted) error {
	old, err := m.view.Base.Entry(ctx, key)
	if err != nil {
		return err
	}
	built := &merge.Built{}
	if !manifest.IsDocument(key) {
		if built, err = m.view.Build(ctx, key, cores); err != nil {
			return err
		}
		defer built.Release()
	} else if document := m.view.Catalog.Get(key); document != nil {
		data := m.view.Catalog.Contents(document)
		built.Contents, built.Entry = bytes.NewReader(data), &stored.Entry{Document: data, Generation: document.Generation}
		built.Unchanged = old != nil && old.Generation == document.Generation && bytes.Equal(old.Document, data) && !slices.Contains(m.documents, key)
	}
	if built.Unchanged || old == nil && built.Entry == nil {
		return nil
	}
	if built.Contents != nil {
		if built.Entry.Object, err = m.history.PutObject(ctx, built.Contents); err != nil {
			return err
		}
		m.mu.Lock()
		m.written = append(m.written, &stored.Object{Id: built.Entry.Object.Id})
		m.mu.Unlock()
	}
	return m.draft.SetEntry(ctx, key, old, built.Entry)
}
