package compactor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// PartResult is what one run of a part made.
type PartResult struct {
	Keys        uint64 `json:"keys"`
	StoredBytes uint64 `json:"stored_bytes"`
}

// RunPart merges one of so many parts of a store's plan, counted from 0. It needs no owner, and
// changes nothing that a reader sees. It may fail, or run twice: what is done is not done again.
func RunPart(ctx context.Context, store storage.Store, fsys vfs.FS, part, parts uint64) (PartResult, error) {
	if part >= parts {
		return PartResult{}, fault.Invalid.Errorf("there is no part %d of %d: they count from 0", part, parts)
	}
	history, err := manifest.Open(ctx, store)
	if err != nil {
		return PartResult{}, err
	}
	plan, err := loadPlan(ctx, history)
	if err != nil {
		return PartResult{}, err
	}
	base, err := history.Load(ctx, plan.BaseVersion)
	if err != nil {
		return PartResult{}, err
	}
	view, err := merge.Pin(ctx, base)
	if err != nil {
		return PartResult{}, err
	}
	view.Catalog = view.Catalog.With(plan.Metadata)
	r := &partRun{plan: plan, store: store, history: history, files: journal.NewFiles(store, fsys, store.Traits().LogFolder), builder: newBuilder(view, NewBudget(parallel.Cores()))}
	defer r.files.Close()
	mine := 0
	if part < plan.Bundles {
		mine = int((plan.Bundles-part-1)/parts + 1)
	}
	// Small plans have a key in each bundle, so bundles run side by side too.
	err = parallel.Times(ctx, r.builder.workers, mine, func(ctx context.Context, i int) error { return r.bundle(ctx, part+uint64(i)*parts) })
	if now, planErr := loadPlan(ctx, history); err != nil && (errors.Is(planErr, fault.NotFound) || planErr == nil && now.Id != plan.Id) {
		err = fault.NotFound.Errorf("the plan was committed or replaced while this part ran")
	}
	return PartResult{r.keys.Load(), r.bytes.Load()}, err
}

type partRun struct {
	plan        *stored.Plan
	store       storage.Store
	history     *manifest.History
	files       *journal.Files
	builder     *builder
	keys, bytes atomic.Uint64
}

func (r *partRun) bundle(ctx context.Context, number uint64) error {
	if _, err := r.store.Journal().Stat(ctx, bundleKey(r.plan, "done", number)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	bundle := &stored.Bundle{}
	if err := readPlanFile(ctx, r.history, bundleKey(r.plan, "todo", number), bundle); err != nil {
		return err
	}
	for id, key := range bundle.SpoolFiles {
		r.files.AddSpooled(id, key)
	}
	b, view := *r.builder, *r.builder.view
	view.Waiting = bundled{bundle, r.files}
	b.view = withBranches(&view, bundle)
	merged := &stored.Merged{Keys: make([]*stored.Merged_Key, len(bundle.Keys))}
	err := b.eachKey(ctx, bundle, func(ctx context.Context, i int) (err error) {
		merged.Keys[i], err = b.buildAhead(ctx, bundle.Keys[i].Key)
		if len(merged.Keys[i].GetDerivation().GetOverwritten()) > maxBundleOverwritten/len(bundle.Keys) {
			merged.Keys[i].Derivation = nil // The old object stays whole.
		}
		r.keys.Add(1)
		r.bytes.Add(uint64(merged.Keys[i].GetEntry().GetObject().GetSize()))
		return err
	})
	if err == nil {
		err = r.store.Sync(ctx)
	}
	if err != nil {
		return err
	}
	merged.Keys = slices.DeleteFunc(merged.Keys, func(key *stored.Merged_Key) bool { return key == nil })
	return r.history.WriteMessage(ctx, bundleKey(r.plan, "done", number), merged)
}

// buildAhead builds a key for a commit that is yet to come. It returns nil if the key is unchanged.
func (b *builder) buildAhead(ctx context.Context, key string) (*stored.Merged_Key, error) {
	inputs, err := b.view.Inputs(ctx, key)
	if err != nil {
		return nil, err
	}
	merged, err := b.build(ctx, key)
	if merged != nil {
		merged.Inputs = inputs
		b.view.Built(key, merged.Entry)
	}
	return merged, err
}

// bundled implements [merge.Waiting] for a bundle.
type bundled struct {
	bundle *stored.Bundle
	*journal.Files
}

func (b bundled) Keys(prefix, from string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, key := range b.bundle.Keys {
			if key.Key >= from && strings.HasPrefix(key.Key, prefix) && !yield(key.Key, nil) {
				return
			}
		}
	}
}

func (b bundled) unitsOf(key string) []*stored.Bundle_Unit {
	if i, found := slices.BinarySearchFunc(b.bundle.Keys, key, func(k *stored.Bundle_Key, key string) int { return cmp.Compare(k.Key, key) }); found {
		return b.bundle.Keys[i].Units
	}
	return nil
}

func (b bundled) Units(key string, after uint64) (units []int64, _ error) {
	for _, unit := range b.unitsOf(key) {
		if count := len(unit.Pieces); unit.Unit != merge.WholeKey && count > 0 && unit.Pieces[count-1].Seq > after {
			units = append(units, unit.Unit)
		}
	}
	return units, nil
}

func (b bundled) Pieces(key string, unit int64, after uint64, order merge.Order) iter.Seq2[*stored.Piece, error] {
	var pieces []*stored.Piece
	units := b.unitsOf(key)
	if i, found := slices.BinarySearchFunc(units, unit, func(u *stored.Bundle_Unit, unit int64) int { return cmp.Compare(u.Unit, unit) }); found {
		pieces = units[i].Pieces
	}
	inOrder := slices.All(pieces)
	if order == merge.NewestFirst {
		inOrder = slices.Backward(pieces)
	}
	return func(yield func(*stored.Piece, error) bool) {
		for _, piece := range inOrder {
			if piece.Seq > after && !yield(piece, nil) {
				return
			}
		}
	}
}
