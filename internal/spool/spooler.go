package spool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Owner is what a spooler needs of a store's owner, whether or not one is running.
type Owner interface {
	// Head returns a version in the present format with all acknowledged metadata, other than that of spools.
	Head(ctx context.Context) (*manifest.Snapshot, error)
	// Summon has an owner look in the inbox, and replaces one that is gone or silent, until done reports true or fails.
	Summon(ctx context.Context, done func() (bool, error)) error
}

// Spooler writes to the inbox of one journal. It checks and tiles writes as the owner would, against a version and
// the metadata that was spooled since. The owner checks them again. It is safe for concurrent use.
type Spooler struct {
	site
	owner   Owner
	encoder *journal.Encoder
	// first is the version that the spooler began with. Its record tells this journal from any other at the same place.
	first    *manifest.Snapshot
	replaced atomic.Bool

	// joining is held to get a pass.
	joining sync.Mutex
	pass    atomic.Pointer[pass]
	// unsure says that the pass is new and an owner was running, which may have changed what the view shows.
	unsure atomic.Bool

	// beginning is held to begin a job.
	beginning sync.Mutex
	// refreshing is held to replace the view's metadata, and guards refreshed.
	refreshing sync.Mutex
	refreshed  time.Time

	// mu guards the fields from here on, and the jobs' own.
	mu   sync.Mutex
	view view
	jobs map[uint64]*job
	// unnamed holds the covers of the spools that were acknowledged and that no cover names yet, with their rounds.
	unnamed map[string]uint64
}

// NewSpooler returns a spooler on a store that has a journal, or that the owner gives one.
func NewSpooler(ctx context.Context, store storage.Store, owner Owner) (*Spooler, error) {
	head, err := owner.Head(ctx)
	if err != nil {
		return nil, err
	}
	s := &Spooler{site: siteOf(store, head.JournalId), owner: owner, encoder: journal.NewEncoder(false), first: head, jobs: map[uint64]*job{}, unnamed: map[string]uint64{}}
	return s, s.load(ctx, head)
}

// JournalID returns the id of the journal that the spooler belongs to.
func (s *Spooler) JournalID() uint64 { return s.first.JournalId }

// CheckJournal fails, for the reason [fault.JournalReplaced], once the spooler's journal is gone.
func (s *Spooler) CheckJournal(ctx context.Context) error {
	if s.replaced.Load() {
		return s.giveUp()
	}
	record, err := s.first.History().Record(ctx, s.first.Version)
	if errors.Is(err, fault.NotFound) || err == nil && record.JournalId != s.JournalID() {
		return s.giveUp()
	}
	return err
}

// lastOwner is [owner.Last] that fails if the journal is gone, or is being removed.
func (s *Spooler) lastOwner(ctx context.Context) (owner.Tenure, error) {
	last, err := owner.Last(ctx, s.store)
	if err == nil && last.Detached {
		return last, s.giveUp()
	}
	if err == nil {
		err = s.CheckJournal(ctx)
	}
	return last, err
}

func (s *Spooler) giveUp() error {
	s.replaced.Store(true)
	return owner.Replaced(s.store.Location())
}

func isReplaced(err error) bool {
	reason, _ := fault.ReasonOf(err)
	return reason == fault.JournalReplaced
}

// explain returns the removal of the journal in place of a failure that it has caused.
func (s *Spooler) explain(ctx context.Context, failure error) error {
	if failure == nil {
		return nil
	}
	if err := s.CheckJournal(ctx); isReplaced(err) {
		return err
	}
	return failure
}

// Close drops the open jobs, and leaves word of the last spools, so that the owner can tell if one gets lost.
// Every stream must be closed first.
func (s *Spooler) Close(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, open := range s.jobs {
		s.discard(ctx, open.files)
		delete(s.jobs, id)
	}
	held := s.pass.Load()
	if len(s.unnamed) == 0 || held == nil {
		return nil
	}
	if valid, err := s.isValid(ctx, held); err != nil || !valid {
		return err
	}
	for cover, round := range s.unnamed {
		if delete(s.unnamed, cover); round != held.round {
			continue
		}
		if err := s.touch(ctx, s.key(round, keptFolder, cover)); err != nil {
			return err
		}
	}
	return nil
}

// discard deletes frames that no ticket leads to. Collection deletes what this misses.
func (s *Spooler) discard(ctx context.Context, files []string) {
	for _, file := range files {
		_ = s.store.Delete(context.WithoutCancel(ctx), s.key(framesFolder, file))
	}
}
