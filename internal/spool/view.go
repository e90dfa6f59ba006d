package spool

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// stepsPerWrite is how many sequence numbers each write gets here. They only have to rise.
const stepsPerWrite = 1 << 24

// view is the store as a spooler knows it.
type view struct {
	base *merge.View
	// catalog is the base's, with the metadata that was spooled since.
	catalog *catalog.Catalog
	seq     uint64
	// keys has those of the spooler's own writes since the base.
	keys journal.Keys
	// created holds the steps that made arrays here, by generation. Another task may have made the same
	// array first, under another generation, so each spool that uses one begins by making it again.
	created map[uint64]*stored.Step
	// unmerged has the paths of the arrays that spools created since the base, which has none of their data.
	unmerged map[string]bool
	// written has the spooler's last acknowledged spool with data for an array's path, or for another key.
	written map[string]ticket
}

func (v *view) edit(c *catalog.Catalog) *catalog.Editor {
	v.seq += stepsPerWrite
	return c.Edit(v.seq, nil)
}

func (v *view) noteCreated(steps []*stored.Step) {
	for _, step := range steps {
		if put := step.Op.GetPutDocument(); step.NewGeneration != 0 {
			again := &api.PutDocument{Key: put.Key, Document: put.Document, Mode: api.PutDocument_MODE_IF_ABSENT}
			v.created[step.NewGeneration] = &stored.Step{Op: &api.Op{Kind: &api.Op_PutDocument{PutDocument: again}}, NewGeneration: step.NewGeneration}
		}
	}
}

// View returns the version with the metadata that was spooled since, and a job's on top unless that is zero.
func (s *Spooler) View(job uint64) (*merge.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := *s.view.base
	if seen.Catalog = s.view.catalog; job != 0 {
		if s.jobs[job] == nil {
			return nil, errJobElsewhere
		}
		seen.Catalog = s.jobs[job].catalog
	}
	return new(merge.NewView(seen.Catalog, seen.Base, seen.Waiting)), nil
}

// CheckReadable refuses an array's path, or a key, whose view is known to lack spooled data.
func (s *Spooler) CheckReadable(ctx context.Context, job uint64, name string) error {
	s.mu.Lock()
	documents := s.view.catalog
	s.mu.Unlock()
	folders := slices.Collect(catalog.Folders(name + "/"))
	for _, source := range documents.SourcesOf(documents.ArrayAbove(name + "/")) {
		folders = append(folders, source.Path)
	}
	for _, folder := range folders {
		s.mu.Lock()
		last, written := s.view.written[folder]
		lacks := s.view.unmerged[folder] || s.jobs[job] != nil && s.jobs[job].written[folder]
		s.mu.Unlock()
		if written && !lacks {
			// A spool's cover is deleted once a version holds it.
			waiting, err := s.exists(ctx, s.key(framesFolder, last.name))
			if lacks = waiting; err == nil && !waiting {
				err = s.refreshMerged(ctx, map[string]ticket{folder: last})
			}
			if err != nil {
				return err
			}
		}
		if lacks {
			return fault.Unsupported.Errorf("%q has spooled writes, which a store in spool mode cannot read back: compact first, or open it without spool", "/"+folder)
		}
	}
	return nil
}

// Compact runs a compaction, after which all that was spooled before it can be read.
func (s *Spooler) Compact(ctx context.Context, compact func() error) error {
	s.mu.Lock()
	before := maps.Clone(s.view.written)
	s.mu.Unlock()
	if err := compact(); err != nil {
		return err
	}
	return s.refreshMerged(ctx, before)
}

// refreshMerged is Refresh once the newest version is known to hold some entries of written.
func (s *Spooler) refreshMerged(ctx context.Context, merged map[string]ticket) error {
	if err := s.Refresh(ctx, 0); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.view.written, func(name string, last ticket) bool { return merged[name] == last })
	return nil
}

// show puts a spool that was acknowledged in the spooler's own view.
func (s *Spooler) show(p *spool, t ticket) {
	if p.changesMetadata() {
		// A refresh that is under way may have missed the spool, and would take it out again.
		s.refreshing.Lock()
		defer s.refreshing.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &s.view
	for name := range p.written {
		v.written[name] = t
	}
	maps.Copy(v.keys, p.keys)
	v.noteCreated(p.metadata)
	for _, effects := range p.effects {
		before := v.catalog
		if v.catalog = before.With(effects); len(effects.Deletions) > 0 {
			maps.DeleteFunc(v.created, func(_ uint64, made *stored.Step) bool {
				key := made.Op.GetPutDocument().Key
				return before.Get(key) != nil && v.catalog.Get(key) == nil
			})
		}
	}
}

// Refresh takes in the newest version and other tasks' metadata, unless it did so within maxAge.
func (s *Spooler) Refresh(ctx context.Context, maxAge time.Duration) error {
	s.refreshing.Lock()
	defer s.refreshing.Unlock()
	if time.Since(s.refreshed) < maxAge && !s.replaced.Load() {
		return nil
	}
	// Without this look, the owner would give a store that was detached a new journal.
	if err := s.CheckJournal(ctx); err != nil {
		return err
	}
	head, err := s.owner.Head(ctx)
	if err != nil {
		return err
	}
	if head.JournalId != s.JournalID() {
		return s.giveUp()
	}
	return s.load(ctx, head)
}

func (s *Spooler) load(ctx context.Context, head *manifest.Snapshot) error {
	base, err := merge.Pin(ctx, head)
	if err != nil {
		return err
	}
	notes, err := s.readNotes(ctx, head)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v := &s.view
	if v.base == nil {
		v.created, v.written = map[uint64]*stored.Step{}, map[string]ticket{}
	}
	if v.base == nil || v.base.Base.Version != head.Version {
		v.keys = journal.Keys{}
	}
	v.base, v.catalog, v.unmerged, s.refreshed = base, base.Catalog, map[string]bool{}, time.Now()
	for _, note := range notes {
		editor := v.edit(v.catalog)
		if slices.ContainsFunc(note.Steps, func(step *stored.Step) bool { _, err := editor.Apply(step); return err != nil }) {
			continue // The owner will reject it.
		}
		v.catalog = editor.Catalog()
		for _, step := range note.Steps {
			if path, _ := catalog.Split(step.Op.GetPutDocument().GetKey()); step.NewGeneration != 0 {
				v.unmerged[path] = true
			}
		}
	}
	maps.DeleteFunc(v.created, func(generation uint64, step *stored.Step) bool {
		committed := base.Catalog.Get(step.Op.GetPutDocument().Key)
		return committed != nil && committed.Generation == generation
	})
	return nil
}

// placedNote is a spool's metadata, with its number once the owner has taken it, and until then with its ticket.
type placedNote struct {
	*stored.MetadataNote
	cover  string
	number uint64
	ticket ticket
}

// listNotes returns the covers that have notes, and the numbers of those that the owner has taken.
func (s site) listNotes(ctx context.Context) (covers []string, numbers map[string]uint64, _ error) {
	names, err := s.children(ctx, metadataFolder)
	numbers = map[string]uint64{}
	for _, name := range names {
		if cover, number, taken := strings.Cut(name, suffixSign); taken {
			numbers[cover], _ = numberOf(number)
		} else {
			covers = append(covers, cover)
		}
	}
	return covers, numbers, err
}

// readNotes returns, in order, the changes to metadata of the spools that a version does not hold.
func (s *Spooler) readNotes(ctx context.Context, head *manifest.Snapshot) ([]placedNote, error) {
	covers, numbers, err := s.listNotes(ctx)
	if err != nil {
		return nil, err
	}
	isMerged := func(cover string) bool { return numbers[cover] != 0 && numbers[cover] <= head.Checkpoint.GetSpools() }
	covers = slices.DeleteFunc(covers, isMerged)
	notes := make([]placedNote, len(covers))
	err = parallel.Times(ctx, s.store.Traits().Parallel, len(covers), func(ctx context.Context, i int) error {
		note := placedNote{MetadataNote: &stored.MetadataNote{}, cover: covers[i], number: numbers[covers[i]]}
		err := head.History().ReadMessage(ctx, s.key(metadataFolder, note.cover), note.MetadataNote)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if t, ok := s.parseTicket(note.Ticket); ok && note.number == 0 {
			var waiting bool
			if waiting, err = s.exists(ctx, note.Ticket); waiting {
				note.ticket = t
			}
		}
		notes[i] = note
		return err
	})
	if err == nil && slices.ContainsFunc(notes, func(note placedNote) bool { return note.number == 0 && note.ticket.name == "" }) {
		// The owner may have taken those tickets since the listing. If not, they were never stored.
		_, numbers, err = s.listNotes(ctx)
	}
	var placed []placedNote
	for _, note := range notes {
		if note.number = numbers[note.cover]; note.number != 0 {
			note.ticket = ticket{}
		}
		if note.ticket.name != "" || note.number != 0 && !isMerged(note.cover) {
			placed = append(placed, note)
		}
	}
	slices.SortFunc(placed, func(a, b placedNote) int {
		return cmp.Or(compareTickets(a.ticket, b.ticket), cmp.Compare(a.number, b.number))
	})
	return placed, err
}
