package journal

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// View returns the version with the metadata that was spooled since, and a job's on top unless that is zero.
func (s *Spooler) View(job uint64) (*merge.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := *s.base
	if view.Catalog = s.catalog; job != 0 {
		if s.jobs[job] == nil {
			return nil, errJobElsewhere
		}
		view.Catalog = s.jobs[job].catalog
	}
	return &view, nil
}

// CheckReadable refuses an array's path, or a key, whose view is known to lack spooled data.
func (s *Spooler) CheckReadable(job uint64, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	draft := s.jobs[job]
	for folder := range catalog.Folders(name + "/") {
		if s.written[folder] > s.base.Base.Checkpoint.GetSpools() || draft != nil && draft.written[folder] {
			return fault.Unsupported.Errorf("%q has spooled writes, which a store in spool mode cannot read back: compact first, or open it without spool", "/"+folder)
		}
	}
	return nil
}

func (s *Spooler) edit(c *catalog.Catalog) *catalog.Editor {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seq += maxJobSteps
	return c.Edit(s.seq, nil)
}

// announce shows a spool that has its number to this spooler's reads, and its metadata to all spoolers.
func (s *Spooler) announce(ctx context.Context, number uint64, draft *spoolDraft) error {
	if slices.ContainsFunc(draft.effects, func(e *stored.Effects) bool { return len(e.Documents)+len(e.Deletions) > 0 }) {
		s.changing.Lock()
		defer s.changing.Unlock()
		data, err := proto.Marshal(&stored.Record{Steps: draft.metadata})
		if err == nil {
			err = s.store.Replace(ctx, metadataKey(number), checksum.Seal(data), storage.Readers)
		}
		if err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken = max(s.taken, number)
	for name := range draft.written {
		s.written[name] = max(s.written[name], number)
	}
	for _, effects := range draft.effects {
		before := s.catalog
		if s.catalog = before.With(effects); s.catalog != before {
			maps.DeleteFunc(s.created, func(_ uint64, made *stored.Step) bool {
				key := made.Op.GetPutDocument().Key
				return before.Get(key) != nil && s.catalog.Get(key) == nil
			})
		}
	}
	return nil
}

// Refresh takes in the newest version and other tasks' metadata, unless it did so within maxAge.
func (s *Spooler) Refresh(ctx context.Context, maxAge time.Duration) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if time.Since(s.refreshed) < maxAge {
		return nil
	}
	head, err := s.owner.Head(ctx)
	if err != nil {
		return err
	}
	base, err := merge.Pin(ctx, head)
	if err != nil {
		return err
	}
	records, err := spooledMetadata(ctx, s.store, head.Checkpoint.GetSpools())
	if err != nil {
		return err
	}
	current, made := base.Catalog, map[string]uint64{}
	for _, record := range records {
		editor := s.edit(current)
		if slices.ContainsFunc(record.Steps, func(step *stored.Step) bool { _, err := editor.Apply(step); return err != nil }) {
			continue // the owner will reject it
		}
		current = editor.Catalog()
		for _, step := range record.Steps {
			if path, _ := catalog.Split(step.Op.GetPutDocument().GetKey()); step.NewGeneration != 0 {
				made[path] = record.SpoolNumber
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.base, s.catalog, s.taken, s.refreshed = base, current, max(s.taken, head.Checkpoint.GetSpools()), time.Now()
	maps.DeleteFunc(s.created, func(generation uint64, step *stored.Step) bool {
		committed := base.Catalog.Get(step.Op.GetPutDocument().Key)
		return committed != nil && committed.Generation == generation
	})
	for path, number := range made { // the version has none of such an array's data
		s.written[path] = max(s.written[path], number)
	}
	return nil
}

// spooledMetadata returns, in order, the changes to metadata of the spools after a number.
func spooledMetadata(ctx context.Context, store storage.Store, after uint64) ([]*stored.Record, error) {
	names, err := store.Journal().Children(ctx, metadataFolder)
	if err != nil {
		return nil, err
	}
	var numbers []uint64
	for _, name := range names {
		if number, err := strconv.ParseUint(name, 10, 64); err == nil && number > after {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	records := make([]*stored.Record, len(numbers))
	return records, parallel.Times(ctx, store.Traits().Parallel, len(numbers), func(ctx context.Context, i int) error {
		key := metadataKey(numbers[i])
		sealed, err := store.Journal().ReadAll(ctx, key)
		if err != nil {
			return err
		}
		records[i] = &stored.Record{}
		if data, intact := checksum.Unseal(sealed); !intact || proto.Unmarshal(data, records[i]) != nil {
			return fault.Damaged.Errorf("%s fails its checksum: run `compact`, which does not need it", store.Journal().Name(key))
		}
		records[i].SpoolNumber = numbers[i]
		return nil
	})
}
