package compactor

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// memoryPerCore bounds the chunks in flight: many small ones hide the storage's latency, but only one large one a core.
const memoryPerCore = 32 << 20

// Budget bounds what building chunks takes at once.
type Budget struct {
	cores, memory *semaphore.Weighted
}

// NewBudget returns the budget for so many cores.
func NewBudget(cores int) Budget {
	return Budget{cores: semaphore.NewWeighted(int64(cores)), memory: semaphore.NewWeighted(int64(cores) * memoryPerCore)}
}

// builder makes the new objects of a view's keys.
type builder struct {
	Budget
	view *merge.View
	// workers is how many keys to build at once.
	workers int
}

func newBuilder(view *merge.View, budget Budget) *builder {
	return &builder{Budget: budget, view: view, workers: max(view.Base.History().Store().Traits().Parallel, 2*parallel.Cores())}
}

// build returns what a key that is not a document is to hold, or nil if it is unchanged.
func (b *builder) build(ctx context.Context, key string) (*stored.Merged_Key, error) {
	weight, cores := int64(1), b.cores
	if array, _ := b.view.Catalog.ChunkAt(key); array != nil && array.Chunks != nil {
		weight = min(merge.ChunkBytes(array), memoryPerCore)
		if b.view.Base.History().Store().Traits().SlowRequests {
			// A core would sit idle while the stored chunk, or a spool, is fetched.
			cores = semaphore.NewWeighted(int64(b.view.Workers(array)))
		}
	}
	if err := b.memory.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	defer b.memory.Release(weight)
	built, err := b.view.Build(ctx, key, cores)
	if err != nil {
		return nil, err
	}
	defer built.Release()
	if built.Unchanged {
		return nil, nil
	}
	if built.Contents != nil {
		object, err := b.view.Base.History().PutObject(ctx, built.Contents)
		if err != nil {
			return nil, err
		}
		built.Entry.Object, object.FirstVersion, object.Slicings = object, b.view.Base.Version+1, built.Slicings
	}
	return &stored.Merged_Key{Key: key, Entry: built.Entry, Derivation: built.Derivation}, nil
}
