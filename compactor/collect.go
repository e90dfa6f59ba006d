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

// Collection says what to delete besides the versions that are neither tagged, recent, nor being read.
type Collection struct {
	*api.CollectRequest
	// Published is the version that the plain view holds. Publishing needs it, and all later ones.
	Published uint64
	// Lendable, if set, returns the keys of the objects whose plain keys can stand in for them.
	Lendable func(context.Context) (map[string]bool, error)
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
	doomed, reach, err := c.findNeeded(ctx, how)
	lent := map[string]bool{}
	if err == nil && how.Lendable != nil {
		lent, err = how.Lendable(ctx)
	}
	if err == nil {
		err = c.withholdRekeyed(ctx, lent, doomed)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was collected: %w", err)
	}
	// A derived object is read from its holder's own file, never from a plain key.
	maps.DeleteFunc(lent, func(key string, _ bool) bool { return reach.Holders[key] })
	needed := reach.Files
	garbage, err := c.listFiles(ctx, func(key string) bool { return !needed[key] || lent[key] })
	if err == nil && !how.DryRun {
		err = c.forget(ctx, doomed, needed)
	}
	if err != nil {
		return nil, err
	}
	// This comes after the listing, since the owner goes on learning, and writers on storing objects, meanwhile.
	learned, err := c.history.LearnedFiles(ctx)
	if err != nil {
		return nil, err
	}
	garbage = append(slices.DeleteFunc(garbage, func(file storage.Info) bool { return learned[file.Key] || c.journal.HoldsObject(file.Key) }), how.Leftovers...)
	report := &api.CollectResponse{}
	for _, record := range slices.Backward(doomed) {
		report.Versions = append(report.Versions, record.Version)
	}
	var lending []string
	for _, file := range garbage {
		if report.Files, report.FreedBytes = report.Files+1, report.FreedBytes+uint64(file.Size); lent[manifest.ObjectKeyOf(file.Key)] {
			lending = append(lending, file.Key)
		}
	}
	if how.DryRun {
		return report, nil
	}
	return report, c.history.Lend(ctx, lending, func() error {
		return confirmed(ctx, c, garbage, func(ctx context.Context, file storage.Info) error { return c.store.Delete(ctx, file.Key) })
	})
}

// forget marks versions as collected, and drops what is known about the files that only they needed.
func (c *Compactor) forget(ctx context.Context, doomed []*stored.Manifest, needed map[string]bool) error {
	if err := confirmed(ctx, c, doomed, c.history.MarkCollected); err != nil {
		return err
	}
	if err := c.claim.Confirm(ctx); err != nil {
		return err
	}
	if err := c.history.PruneLearned(ctx, func(key string) bool { return needed[key] }); err != nil {
		return err
	}
	return c.history.PruneLendings(ctx, maps.Keys(needed))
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

// findNeeded returns the versions to collect, newest first, and the files that the others need.
func (c *Compactor) findNeeded(ctx context.Context, how Collection) (doomed []*stored.Manifest, needed *manifest.Reach, _ error) {
	tags, err := c.history.Tags(ctx)
	if err != nil {
		return nil, nil, err
	}
	tagged := slices.Sorted(maps.Values(tags))
	beingRead, reach := c.journal.Bases(), manifest.NewReach()
	replaced := time.Now() // when the version in hand stopped being the newest
	for record, err := range c.history.Log(ctx) {
		if err != nil {
			return nil, nil, err
		}
		_, isTagged := slices.BinarySearch(tagged, record.Version)
		recent := time.Since(replaced).Seconds() < how.KeepSeconds
		replaced = record.Time.AsTime()
		switch {
		case isTagged || !record.Collected && (recent || record.Version >= how.Published || slices.Contains(beingRead, record.Version)):
			if err := reach.AddVersion(ctx, c.history, record.Version); err != nil {
				return nil, nil, err
			}
		case !record.Collected:
			doomed = append(doomed, record)
		}
	}
	return doomed, reach, nil
}

// listFiles returns the tables and objects, with their spares, whose keys are chosen.
func (c *Compactor) listFiles(ctx context.Context, chosen func(key string) bool) (files []storage.Info, _ error) {
	for _, folder := range []string{manifest.ObjectsFolder, manifest.TablesFolder} {
		for file, err := range c.store.Journal().List(ctx, folder) {
			if err != nil {
				return nil, err
			}
			if chosen(manifest.ObjectKeyOf(file.Key)) {
				files = append(files, file)
			}
		}
	}
	return files, nil
}
