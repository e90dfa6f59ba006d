package compactor

import (
	"context"
	"fmt"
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

// Collect deletes the versions that are neither tagged, recent, nor needed for publishing or an open
// read, and every file that no other version refers to. Writers go on meanwhile.
//
// It lists before it confirms its claim, and marks versions before it deletes their files. So a
// replaced owner never deletes what its successor made, and a crash leaves only garbage.
func (c *Compactor) Collect(ctx context.Context, request *api.CollectRequest) (*api.CollectResponse, error) {
	if request.KeepSeconds < 0 || math.IsNaN(request.KeepSeconds) {
		return nil, fault.Invalid.Errorf("the time to keep versions for cannot be %v seconds", request.KeepSeconds)
	}
	report := &api.CollectResponse{}
	return report, c.inTurn(ctx, func() error {
		if c.planned.Load() {
			return fault.Conflict.Errorf("a planned compaction is under way: end it with `compact commit`, or `compact`, first")
		}
		doomed, needed, err := c.mark(ctx, request.KeepSeconds)
		if err != nil {
			return fmt.Errorf("nothing was collected: %w", err)
		}
		garbage, err := c.garbage(ctx, needed)
		if err != nil {
			return err
		}
		for _, record := range slices.Backward(doomed) {
			report.Versions = append(report.Versions, record.Version)
		}
		for _, file := range garbage {
			report.Files, report.FreedBytes = report.Files+1, report.FreedBytes+uint64(file.Size)
		}
		if request.DryRun {
			return nil
		}
		if err := confirmed(ctx, c, doomed, c.history.MarkCollected); err != nil {
			return err
		}
		err = confirmed(ctx, c, garbage, func(ctx context.Context, file storage.Info) error { return c.store.Delete(ctx, file.Key) })
		if err == nil {
			err = c.claim.ShrinkPredecessors(ctx)
		}
		if err != nil {
			return err
		}
		return c.store.Sync(ctx)
	})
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

// mark returns the versions to collect, newest first, and the keys of the files that the others need.
func (c *Compactor) mark(ctx context.Context, keepSeconds float64) (doomed []*stored.Manifest, needed map[string]bool, _ error) {
	tags, err := c.history.Tags(ctx)
	if err != nil {
		return nil, nil, err
	}
	held := slices.Sorted(slices.Values(slices.AppendSeq(c.journal.Bases(), maps.Values(tags))))
	inUse, reach := c.published.Load().Version, manifest.NewReach()
	replaced := time.Now() // when the version in hand stopped being the newest
	for record, err := range c.history.Log(ctx) {
		if err != nil {
			return nil, nil, err
		}
		_, isHeld := slices.BinarySearch(held, record.Version)
		recent := time.Since(replaced).Seconds() < keepSeconds
		replaced = record.Time.AsTime()
		if !isHeld && (record.Collected || record.Version < inUse && !recent) {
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
	return doomed, reach.Files, c.lendPublished(ctx, reach.Files, tags)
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

// lendPublished drops from the needed files those that an object store also has at their plain keys.
// Those of tagged versions stay, or another tool's overwrite would take them from the tag.
func (c *Compactor) lendPublished(ctx context.Context, needed map[string]bool, tags map[string]uint64) error {
	head := c.head.Load()
	if c.store.Traits().Medium == storage.InFolder || head != c.published.Load() {
		return nil
	}
	tagged := manifest.NewReach()
	for _, number := range tags {
		if err := c.addFiles(ctx, tagged, number); err != nil {
			return err
		}
	}
	edited := map[string]bool{}
	for e, err := range differences(ctx, head, "") {
		if err != nil {
			return err
		}
		edited[e.key] = true
	}
	if err := c.markExposed(ctx, head, edited); err != nil {
		return err
	}
	for row, err := range entries(ctx, head, "") {
		if err != nil {
			return err
		}
		if row.Value.Object == nil || edited[row.Key] {
			continue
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
	orphans, err := c.journal.OrphanedSpoolFiles(ctx)
	return append(garbage, orphans...), err
}
