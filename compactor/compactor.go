// Package compactor makes versions, and deletes those that are no longer wanted.
//
// [Compactor.Commit] turns a cut of the log into a version. Each step can be repeated after a crash:
//
//  1. merge each changed key into a new object, and write the tables;
//  2. sync, and create the next manifest (the only commit point);
//  3. put the journal on that version, which deletes the spent segments.
//
// A Compactor knows nothing of the plain view, and schedules nothing. Its methods that change the
// store must not overlap; the others are safe for concurrent use.
package compactor

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Compactor holds a store's newest version.
type Compactor struct {
	store   storage.Store
	history *manifest.History
	journal *journal.Journal
	claim   manifest.Claim
	budget  Budget

	head    atomic.Pointer[manifest.Snapshot]
	planned atomic.Bool
}

// New returns the compactor of a journal that was opened on head.
func New(head *manifest.Snapshot, log *journal.Journal, claim manifest.Claim, budget Budget) *Compactor {
	c := &Compactor{store: head.History().Store(), history: head.History(), journal: log, claim: claim, budget: budget}
	c.head.Store(head)
	return c
}

// Head returns the newest version.
func (c *Compactor) Head() *manifest.Snapshot { return c.head.Load() }

// Swap commits a draft that holds no more of the log than the newest version does. Writes must be paused.
func (c *Compactor) Swap(ctx context.Context, draft *manifest.Draft) error {
	return c.swap(ctx, draft, nil)
}

// swap commits a draft, which holds the cut unless that is nil, and puts the journal on it.
func (c *Compactor) swap(ctx context.Context, draft *manifest.Draft, cut *journal.Cut) error {
	version, err := draft.Commit(ctx)
	if errors.Is(err, manifest.ErrUncertain) || errors.Is(err, fault.Unavailable) {
		c.journal.Stop(err) // only recovery can tell which version is the newest
		return errors.Join(c.journal.Err(), err)
	}
	if err != nil {
		return err
	}
	c.head.Store(version)
	if err := c.journal.Rebase(ctx, version, cut); err != nil {
		return errors.Join(err, manifest.ErrUncertain)
	}
	return nil
}
