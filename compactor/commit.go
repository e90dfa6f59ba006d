package compactor

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

const maxMessageSize = 64 << 10

// Progress is told how many keys of how many are merged. Calls may overlap.
type Progress func(done, total uint64)

// Compact commits and publishes every write that was acknowledged before the call. progress may be nil.
// If it fails, the writes are still waiting or still to be published, and it can be called again.
func (c *Compactor) Compact(ctx context.Context, request *api.CompactRequest, progress Progress) (*api.Compaction, error) {
	if err := checkMessage(request.GetMessage()); err != nil {
		return nil, err
	}
	began, job := time.Now(), &commit{Compactor: c, message: request.GetMessage(), progress: progress, result: &api.Compaction{}}
	err := job.serve(ctx, request)
	if ctx.Err() == nil {
		c.lastError.Store(&err)
	}
	job.result.Version, job.result.Seconds = c.head.Load().Version, time.Since(began).Seconds()
	if c.options.Compacted != nil && (err != nil || job.draft != nil) {
		c.options.Compacted(job.result, err)
	}
	return job.result, err
}

func (m *commit) serve(ctx context.Context, request *api.CompactRequest) error {
	if err := m.Ingest(ctx); err != nil {
		return err
	}
	if keep := request.GetResolution(); keep != api.CompactRequest_RESOLUTION_UNSPECIFIED {
		if keep == api.CompactRequest_RESOLUTION_KEEP_EDITS {
			if err := m.abortRemovedJobs(ctx); err != nil {
				return err
			}
		}
		err := m.inTurn(ctx, func() error { return m.whilePaused(func() error { return m.resolve(ctx, keep) }) })
		if err == nil && keep == api.CompactRequest_RESOLUTION_KEEP_EDITS {
			err = m.journal.DiscardRejected(ctx)
		}
		if err != nil {
			return err
		}
		// Spools may have been waiting behind the conflict.
		return (&commit{Compactor: m.Compactor, result: &api.Compaction{}}).serve(ctx, nil)
	}
	return m.inTurn(ctx, func() (err error) {
		switch request.GetPhase() {
		case api.CompactRequest_PHASE_PLAN:
			return m.storePlan(ctx)
		case api.CompactRequest_PHASE_COMMIT:
			m.ahead, err = m.partResults(ctx)
		}
		if err == nil {
			err = m.run(ctx)
		}
		if err == nil {
			err = m.dropPlan(ctx)
		}
		return cmp.Or(err, m.rejectedSpools())
	})
}

func (c *Compactor) rejectedSpools() error {
	rejected := c.journal.Rejected()
	if len(rejected) == 0 {
		return nil
	}
	return fault.Conflict.Errorf("all else is compacted, but spools that no longer fit were left out (%d in all), and are kept until "+
		"`zj resolve --keep edits` discards them: %s", len(rejected), rejected[0])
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

	// ahead yields, in order, keys that were merged before the commit. It may be nil.
	ahead iter.Seq2[*stored.Merged_Key, error]

	view         *merge.View
	draft        *manifest.Draft
	total        uint64
	done, reused atomic.Uint64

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
	m.result.ReusedKeys = m.reused.Load()
	return nil
}

// discard gives back the space of objects that no version has. What it misses is collected later.
func (c *Compactor) discard(ctx context.Context, objects []*stored.Object) {
	_ = parallel.Each(ctx, c.store.Traits().Parallel, parallel.Over(slices.Values(objects)), func(ctx context.Context, object *stored.Object) error {
		return c.store.Delete(ctx, manifest.ObjectKey(object))
	})
}
