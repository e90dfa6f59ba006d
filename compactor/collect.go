package compactor

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Collection says what to delete besides the versions that are neither tagged, recent, nor being read.
type Collection struct {
	*api.CollectRequest
	// Published is the version that the plain view holds. Publishing needs it, and all later ones.
	Published uint64
	// Lendable yields the newest version's entries whose plain keys can stand in for their objects. It may be nil.
	Lendable iter.Seq2[manifest.KeyedEntry, error]
	// Leftovers are other files of the journal that nothing needs.
	Leftovers []storage.Info
}

// Collect deletes old versions, and every file that no other version refers to. Writers go on meanwhile.
//
// It lists before it confirms its claim, and marks versions before it deletes their files. So a
// replaced owner never deletes what its successor made, and a crash leaves only garbage.
func (c *Compactor) Collect(ctx context.Context, how Collection) (*api.CollectResponse, error) {
	if how.KeepSeconds < 0 || math.IsNaN(how.KeepSeconds) {
		return nil, fault.Invalid.Errorf("the time to keep versions for cannot be %v seconds", how.KeepSeconds)
	}
	if c.IsPlanned() {
		return nil, fault.Because(fault.PlanUnderWay, nil, fault.Conflict.Errorf("a planned compaction is under way"))
	}
	doomed, needed, err := c.findNeeded(ctx, how)
	if err != nil {
		return nil, fmt.Errorf("nothing was collected: %w", err)
	}
	garbage, err := c.garbage(ctx, needed)
	if err != nil {
		return nil, err
	}
	garbage = append(garbage, how.Leftovers...)
	report := &api.CollectResponse{}
	for _, record := range slices.Backward(doomed) {
		report.Versions = append(report.Versions, record.Version)
	}
	for _, file := range garbage {
		report.Files, report.FreedBytes = report.Files+1, report.FreedBytes+uint64(file.Size)
	}
	if how.DryRun {
		return report, nil
	}
	if err := confirmed(ctx, c, doomed, c.history.MarkCollected); err != nil {
		return nil, err
	}
	return report, confirmed(ctx, c, garbage, func(ctx context.Context, file storage.Info) error { return c.store.Delete(ctx, file.Key) })
}

// confirmed does something to each item, confirming the claim before each batch.
func confirmed[T any](ctx context.Context, c *Compactor, items []T, do func(context.Context, T) error) error {
	for batch := range slices.Chunk(items, 1024) {
		if err := c.claim.Confirm(ctx); err != nil {
			return err
		}
		if err := parallel.Each(ctx, c.store.Traits().Parallel, parallel.Over(slices.Values(batch)), do); err != nil {
			return err
		}
	}
	return nil
}

// findNeeded returns the versions to collect, newest first, and the keys of the files that the others need.
func (c *Compactor) findNeeded(ctx context.Context, how Collection) (doomed []*stored.Manifest, needed map[string]bool, _ error) {
	tags, err := c.history.Tags(ctx)
	if err != nil {
		return nil, nil, err
	}
	held := slices.Sorted(slices.Values(slices.AppendSeq(c.journal.Bases(), maps.Values(tags))))
	reach := manifest.NewReach()
	replaced := time.Now() // when the version in hand stopped being the newest
	for record, err := range c.history.Log(ctx) {
		if err != nil {
			return nil, nil, err
		}
		_, isHeld := slices.BinarySearch(held, record.Version)
		recent := time.Since(replaced).Seconds() < how.KeepSeconds
		replaced = record.Time.AsTime()
		if !isHeld && (record.Collected || record.Version < how.Published && !recent) {
			if !record.Collected {
				doomed = append(doomed, record)
			}
			continue
		}
		err = c.addFiles(ctx, reach, record.Version)
		if err != nil {
			return nil, nil, err
		}
	}
	return doomed, reach.Files, c.lend(ctx, reach.Files, tags, how.Lendable)
}

// addFiles adds a version's tables and objects.
func (c *Compactor) addFiles(ctx context.Context, reach *manifest.Reach, number uint64) error {
	version, err := c.history.Load(ctx, number)
	if err != nil {
		return err
	}
	return reach.Walk(ctx, version, func(_ string, entry *stored.Entry) error {
		if entry.Object != nil {
			reach.Files[manifest.ObjectKey(entry.Object)] = true
		}
		return nil
	})
}

// lend drops from the needed files those that plain keys can stand in for. Those of tagged versions
// stay, or another tool's overwrite would take them from the tag.
func (c *Compactor) lend(ctx context.Context, needed map[string]bool, tags map[string]uint64, lendable iter.Seq2[manifest.KeyedEntry, error]) error {
	if lendable == nil {
		return nil
	}
	tagged := manifest.NewReach()
	for _, number := range tags {
		if err := c.addFiles(ctx, tagged, number); err != nil {
			return err
		}
	}
	for row, err := range lendable {
		if err != nil {
			return err
		}
		// A document is in its entry too.
		if file := manifest.ObjectKey(row.Value.Object); !tagged.Files[file] || manifest.IsDocument(row.Key) {
			delete(needed, file)
		}
	}
	return nil
}

func (c *Compactor) garbage(ctx context.Context, needed map[string]bool) (garbage []storage.Info, _ error) {
	for _, folder := range []string{manifest.ObjectsFolder, manifest.TablesFolder} {
		for file, err := range c.store.Journal().List(ctx, folder) {
			if err != nil {
				return nil, err
			}
			if !needed[file.Key] {
				garbage = append(garbage, file)
			}
		}
	}
	return garbage, nil
}
