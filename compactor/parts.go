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
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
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

	// An idle owner waits a second longer for so many spooled bytes. With over maxExitGrace of them, it does not compact to exit.
	spoolBytesPerSecond = 4 << 20
	maxExitGrace        = time.Minute
)

func bundleKey(plan *stored.Plan, kind string, number uint64) string {
	return fmt.Sprintf("%s/%s/%s/%d", planFolder, plan.Id, kind, number)
}

func writeMessage(ctx context.Context, store storage.Store, key string, message proto.Message) error {
	// The first byte keeps an empty message from looking like a file that was cut.
	data, err := proto.MarshalOptions{}.MarshalAppend([]byte{0}, message)
	if err != nil {
		return err
	}
	return store.Replace(ctx, key, checksum.Seal(data), storage.Readers)
}

func readMessage(ctx context.Context, store storage.Store, key string, message proto.Message) error {
	sealed, err := store.Journal().ReadAll(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound.Errorf("%s has no plan, or it was committed or replaced: run `compact plan`", store.Location())
	}
	if err != nil {
		return err
	}
	if data, intact := checksum.Unseal(sealed); !intact || proto.Unmarshal(data[1:], message) != nil {
		return fault.Damaged.Errorf("%s fails its checksum: run `compact plan` again", store.Journal().Name(key))
	}
	return nil
}

func loadPlan(ctx context.Context, history *manifest.History) (*stored.Plan, error) {
	plan := &stored.Plan{}
	return plan, readMessage(ctx, history.Store(), planKey, plan)
}

// storePlan replaces the store's plan with one for all that is waiting.
func (m *commit) storePlan(ctx context.Context) error {
	if err := errors.Join(m.dropPlan(ctx), m.publish(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED)); err != nil {
		return err
	}
	cut, err := m.uncontestedCut(ctx)
	if err != nil {
		return err
	}
	defer cut.Close()
	m.view = &cut.View.View
	plan := &stored.Plan{Id: rand.Text(), BaseVersion: m.view.Base.Version, Metadata: m.view.Catalog.Waiting()}
	m.planned.Store(true)
	type numbered struct {
		number uint64
		bundle *stored.Bundle
	}
	err = parallel.Each(ctx, m.store.Traits().Parallel, func(yield func(numbered, error) bool) {
		for bundle, err := range m.bundles(ctx) {
			plan.Bundles, m.result.PlannedKeys = plan.Bundles+1, m.result.PlannedKeys+uint64(len(bundle.GetKeys()))
			if !yield(numbered{plan.Bundles - 1, bundle}, err) {
				return
			}
		}
	}, func(ctx context.Context, next numbered) error {
		return writeMessage(ctx, m.store, bundleKey(plan, "todo", next.number), next.bundle)
	})
	if err == nil {
		m.result.Parts, err = plan.Bundles, writeMessage(ctx, m.store, planKey, plan)
	}
	if err != nil {
		return errors.Join(err, m.dropPlan(context.WithoutCancel(ctx)))
	}
	return nil
}

func (m *commit) bundles(ctx context.Context) iter.Seq2[*stored.Bundle, error] {
	return func(yield func(*stored.Bundle, error) bool) {
		size := int(min(m.total/wantedBundles+1, maxBundleKeys))
		bundle, pieces := &stored.Bundle{SpoolFiles: map[uint64]string{}}, 0
		for key, err := range changedKeys(ctx, m.view) {
			added := 0
			if err == nil {
				added, err = m.addToBundle(bundle, key)
			}
			if pieces += added; err != nil || len(bundle.Keys) == size || pieces >= maxBundlePieces {
				if !yield(bundle, err) || err != nil {
					return
				}
				bundle, pieces = &stored.Bundle{SpoolFiles: map[uint64]string{}}, 0
			}
		}
		if len(bundle.Keys) > 0 {
			yield(bundle, nil)
		}
	}
}

// addToBundle leaves a key to the committer if any of its pieces is in a log that others cannot read.
func (m *commit) addToBundle(bundle *stored.Bundle, key string) (pieces int, _ error) {
	units, err := m.view.Waiting.Units(key, 0)
	if err != nil {
		return 0, err
	}
	planned := &stored.Bundle_Key{Key: key}
	for _, index := range append([]int64{merge.WholeKey}, units...) {
		unit := &stored.Bundle_Unit{Unit: index}
		for piece, err := range m.view.Waiting.Pieces(key, index, 0, merge.OldestFirst) {
			if err != nil {
				return 0, err
			}
			if file := m.journal.Files().Spooled(piece.Segment); file != "" {
				bundle.SpoolFiles[piece.Segment] = file
			} else if m.claim.LogDir() != m.store.Traits().LogFolder {
				return 0, nil
			}
			unit.Pieces, pieces = append(unit.Pieces, piece), pieces+1
		}
		planned.Units = append(planned.Units, unit)
	}
	bundle.Keys = append(bundle.Keys, planned)
	return pieces, nil
}

// partResults yields what the parts of the plan made, once all of them have run.
func (m *commit) partResults(ctx context.Context) (iter.Seq2[*stored.Merged_Key, error], error) {
	plan, err := loadPlan(ctx, m.history)
	if errors.Is(err, fault.NotFound) && !m.journal.HasWork() {
		return nil, nil // this is a second try, after the swap
	}
	if err != nil {
		return nil, err
	}
	done, err := m.store.Journal().Children(ctx, planFolder+"/"+plan.Id+"/done")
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
		return nil, fault.Conflict.Errorf("%d of the plan's %d bundles are not merged, such as %v (part I/N has those that leave I when divided by N): "+
			"run those parts again, or `compact` to do it all here", len(missing), plan.Bundles, missing[:min(len(missing), 8)])
	}
	return func(yield func(*stored.Merged_Key, error) bool) {
		for number := range plan.Bundles {
			merged := &stored.Merged{}
			if err := readMessage(ctx, m.store, bundleKey(plan, "done", number), merged); err != nil {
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

// dropPlan deletes the store's plan. The objects of parts that no commit used are left for collection.
func (c *Compactor) dropPlan(ctx context.Context) error {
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

// spoolGrace is how much longer than usual an idle owner leaves what is waiting, in case it is planned.
func (c *Compactor) spoolGrace() time.Duration {
	waiting := c.journal.Waiting()
	if waiting.Spooled == 0 {
		return 0
	}
	spooled := max(int64(waiting.Bytes)-c.journal.LogBytes(), 0)
	return time.Duration(spooled/spoolBytesPerSecond) * time.Second
}

// AwaitsParts reports whether what is waiting is planned, or is so much in spools that it ought to be.
// An owner that exits leaves that to a later compaction.
func (c *Compactor) AwaitsParts() bool { return c.planned.Load() || c.spoolGrace() > maxExitGrace }
