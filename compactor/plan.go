package compactor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// A plan lets other machines do a compaction's merging. What they make is only a cache: the commit
// uses a key's result if it was made from the same inputs, and otherwise merges that key itself.
//
//	plan/current          a Plan
//	plan/<id>/todo/<k>    a Bundle
//	plan/<id>/done/<k>    its Merged
const (
	planFolder = "plan"
	planKey    = planFolder + "/current"
	// A plan has about this many bundles, where it has the keys for them, and more where they would grow too large.
	wantedBundles   = 1024
	maxBundleKeys   = 1024
	maxBundlePieces = 1 << 17
	// maxBundleOverwritten bounds the bytes of old objects that a bundle's result carries to the commit.
	maxBundleOverwritten = 32 << 20
)

func bundleKey(plan *stored.Plan, kind string, number uint64) string {
	return fmt.Sprintf("%s/%s/%s/%d", planFolder, plan.Id, kind, number)
}

func readPlanFile(ctx context.Context, history *manifest.History, key string, message proto.Message) error {
	err := history.ReadMessage(ctx, key, message)
	if errors.Is(err, fs.ErrNotExist) {
		err = fault.NotFound.Errorf("%s has no plan, or it was committed or replaced", history.Store().Location())
	}
	if errors.Is(err, fault.NotFound) || errors.Is(err, fault.Damaged) {
		return fault.Because(fault.NoPlan, nil, err)
	}
	return err
}

func loadPlan(ctx context.Context, history *manifest.History) (*stored.Plan, error) {
	plan := &stored.Plan{}
	return plan, readPlanFile(ctx, history, planKey, plan)
}

// FindPlan looks for a plan that an earlier owner made. In doubt it takes there to be one.
func (c *Compactor) FindPlan(ctx context.Context) {
	_, err := loadPlan(ctx, c.history)
	c.planned.Store(!errors.Is(err, fault.NotFound))
}

// ReadAhead begins the read of [Compactor.FindPlan].
func ReadAhead(ctx context.Context, history *manifest.History) {
	storage.ReadAhead(ctx, func(ctx context.Context) { _, _ = loadPlan(ctx, history) })
}

// IsPlanned reports whether the store has a plan, so that other machines may be merging.
func (c *Compactor) IsPlanned() bool { return c.planned.Load() }

// Plan stores a plan for a cut that changes about so many keys, in a store that has none.
// sharedLog says that other machines can read the log.
func (c *Compactor) Plan(ctx context.Context, cut *journal.Cut, keys uint64, sharedLog bool) (*api.Compaction, error) {
	p, result := planner{&cut.View.View, c.journal.Files(), sharedLog}, &api.Compaction{}
	plan := &stored.Plan{Id: rand.Text(), BaseVersion: p.view.Base.Version, Metadata: p.view.Catalog.Waiting()}
	c.planned.Store(true)
	type numbered struct {
		number uint64
		bundle *stored.Bundle
	}
	err := parallel.Each(ctx, c.store.Traits().Parallel, func(yield func(numbered, error) bool) {
		for bundle, err := range p.bundles(ctx, plan, int(min(keys/wantedBundles+1, maxBundleKeys))) {
			plan.Bundles, result.PlannedKeys = plan.Bundles+1, result.PlannedKeys+uint64(len(bundle.GetKeys()))
			if !yield(numbered{plan.Bundles - 1, bundle}, err) {
				return
			}
		}
	}, func(ctx context.Context, next numbered) error {
		return c.history.WriteMessage(ctx, bundleKey(plan, "todo", next.number), next.bundle)
	})
	if err == nil {
		result.Parts, err = plan.Bundles, c.history.WriteMessage(ctx, planKey, plan)
	}
	if err != nil {
		return nil, errors.Join(err, c.DropPlan(context.WithoutCancel(ctx)))
	}
	return result, nil
}

// planner deals a view's changed keys into bundles.
type planner struct {
	view      *merge.View
	files     *journal.Files
	sharedLog bool
}

// bundles also counts, in a plan, those that hold branches.
func (p planner) bundles(ctx context.Context, plan *stored.Plan, size int) iter.Seq2[*stored.Bundle, error] {
	return func(yield func(*stored.Bundle, error) bool) {
		bundle, pieces := &stored.Bundle{SpoolFiles: map[uint64]string{}}, 0
		pyramids := &forest{view: p.view}
		for key, err := range pyramids.claiming(p.view.ChangedKeys(ctx)) {
			added := 0
			if err == nil {
				added, err = p.addToBundle(bundle, key)
			}
			if pieces += added; err != nil || len(bundle.Keys) == size || pieces >= maxBundlePieces {
				if !yield(bundle, err) || err != nil {
					return
				}
				bundle, pieces = &stored.Bundle{SpoolFiles: map[uint64]string{}}, 0
			}
		}
		if len(bundle.Keys) == 0 || yield(bundle, nil) {
			p.branchBundles(ctx, pyramids, size, func(bundle *stored.Bundle, err error) bool {
				plan.BranchBundles++
				return yield(bundle, err)
			})
		}
	}
}

// addToBundle leaves a key to the committer if any of its pieces is in a log that others cannot read, or if it
// inherits from other keys, whose pieces are in other bundles.
func (p planner) addToBundle(bundle *stored.Bundle, key string) (pieces int, _ error) {
	units, err := p.view.Waiting.Units(key, 0)
	if err != nil || p.view.Catalog.Inherits(key) {
		return 0, err
	}
	planned := &stored.Bundle_Key{Key: key}
	for _, index := range append([]int64{merge.WholeKey}, units...) {
		unit := &stored.Bundle_Unit{Unit: index}
		for piece, err := range p.view.Waiting.Pieces(key, index, 0, merge.OldestFirst) {
			if err != nil {
				return 0, err
			}
			if file := p.files.Spooled(piece.Segment); file != "" {
				bundle.SpoolFiles[piece.Segment] = file
			} else if !p.sharedLog {
				return 0, nil
			}
			unit.Pieces, pieces = append(unit.Pieces, piece), pieces+1
		}
		planned.Units = append(planned.Units, unit)
	}
	bundle.Keys = append(bundle.Keys, planned)
	return pieces, nil
}

// PartResults yields what the parts of the plan made, once all of them have run.
func (c *Compactor) PartResults(ctx context.Context) (iter.Seq2[*stored.Merged_Key, error], error) {
	plan, err := loadPlan(ctx, c.history)
	if errors.Is(err, fault.NotFound) && !c.HasWork() {
		return nil, nil // this is a second try, after the swap
	}
	if err != nil {
		return nil, err
	}
	done, err := c.store.Journal().Children(ctx, planFolder+"/"+plan.Id+"/done")
	if err != nil {
		return nil, err
	}
	var missing []uint64
	for number := range plan.Bundles {
		if _, found := slices.BinarySearch(done, strconv.FormatUint(number, 10)); !found {
			missing = append(missing, number)
		}
	}
	if len(missing) > 0 {
		return nil, fault.Because(fault.PartsMissing, nil, fault.Conflict.Errorf(
			"%d of the plan's %d bundles are not merged, such as %v (part I/N has those that leave I when divided by N)",
			len(missing), plan.Bundles, missing[:min(len(missing), 8)]))
	}
	return func(yield func(*stored.Merged_Key, error) bool) {
		for number := range plan.Bundles - plan.BranchBundles {
			merged := &stored.Merged{}
			if err := readPlanFile(ctx, c.history, bundleKey(plan, "done", number), merged); err != nil {
				yield(nil, err)
				return
			}
			for _, key := range merged.Keys {
				if !yield(key, nil) {
					return
				}
			}
		}
	}, nil
}

// DropPlan deletes the store's plan. The objects of parts that no commit used are left for collection.
func (c *Compactor) DropPlan(ctx context.Context) error {
	if !c.planned.Load() {
		return nil
	}
	err := c.store.Delete(ctx, planKey)
	if err == nil {
		c.planned.Store(false)
		err = parallel.Each(ctx, c.store.Traits().Parallel, c.store.Journal().List(ctx, planFolder), func(ctx context.Context, file storage.Info) error {
			return c.store.Delete(ctx, file.Key)
		})
	}
	return err
}
