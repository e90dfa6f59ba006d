package owner

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// A folder's journal is removed in one step, which a successor's fence prevents. A bucket's is removed key by key,
// and its owner may be paused or killed in between. So it first takes the next epoch itself, with a *last record*
// that no process stands behind. Either that or a successor's record is created, and never both. A claimant that
// finds a last record finishes the removal, and starts a new journal with the epoch after it.

// formatKey is the one key that every journal has with the same contents, so that no condition can protect it.
const formatKey = "format"

// Retire makes sure that no successor goes on with this journal, or else fails. The claim's heartbeat ends
// either way. remove then removes the journal.
func (c *Claimed) Retire(ctx context.Context) (remove func() error, _ error) {
	c.Abandon()
	c.beating.Wait()
	if err := c.Confirm(ctx); err != nil {
		return nil, err
	}
	if c.store.Traits().Medium == storage.InFolder {
		return func() error {
			return c.store.RemoveJournal(ctx, storage.Removal{Confirm: c.Confirm, Stage: c.record.name()})
		}, nil
	}
	last := &Record{Epoch: c.record.Epoch + 1, ID: rand.Text(), Host: c.record.Host, Store: c.record.Store, Lease: c.record.Lease, Detaches: c.record.ID}
	data, err := json.Marshal(last)
	if err == nil {
		err = c.create(ctx, last.Epoch, data, &c.record)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil, c.lose()
	}
	if err != nil {
		return nil, err
	}
	return func() error {
		err := finishRemoval(ctx, c.store, last)
		for kept := lastKeys(last); err == nil && len(kept) > 0; {
			kept = kept[1:]
			err = removeAllBut(ctx, c.store, last, kept)
		}
		if errors.Is(err, errNewJournal) {
			return nil // A claimant has finished the removal.
		}
		return err
	}, nil
}

// create stores the record of an epoch. It takes that back if the record before it is no longer the one that was
// seen, since the name may only have been free because the journal was removed while this process was paused.
func (c *Claimed) create(ctx context.Context, epoch uint64, data []byte, previous *Record) error {
	if err := c.createRecord(ctx, epoch, data); err != nil {
		return err
	}
	return c.checkPrevious(ctx, epoch, previous)
}

func (c *Claimed) createRecord(ctx context.Context, epoch uint64, data []byte) error {
	return c.store.Create(ctx, recordKey(epoch), append(data, '\n'), storage.Writers)
}

func (c *Claimed) checkPrevious(ctx context.Context, epoch uint64, previous *Record) error {
	if previous == nil || c.log.inside { // The fence file shows which journal a log inside it belongs to.
		return nil
	}
	now, err := readRecord(ctx, c.store, previous.Epoch)
	if err != nil {
		return fault.OutcomeUnknown.Errorf("%s was created, but cannot be confirmed: %w", c.store.Journal().Name(recordKey(epoch)), err)
	}
	if now != nil && now.ID == previous.ID {
		return nil
	}
	// A record that a later owner has only emptied is still there, and that owner counts on this name being taken.
	if later, err := succeeded(storage.Afresh(ctx), c.store, epoch); err != nil || later {
		return errors.Join(c.lose(), err)
	}
	return errors.Join(c.lose(), c.store.Delete(ctx, recordKey(epoch)))
}

var errNewJournal = fault.Unavailable.Errorf("another process has given the store a new journal")

func checkStillLast(ctx context.Context, store storage.Store, last *Record) error {
	now, err := newest(ctx, store)
	if err == nil && (now.record == nil || now.record.ID != last.ID) {
		return errNewJournal
	}
	return err
}

// lastKeys are what shows, to the end, that a journal is being removed.
func lastKeys(last *Record) []string {
	return []string{formatKey, recordKey(last.Epoch - 1), recordKey(last.Epoch)}
}

// isUnfinished reports whether a detach has keys left to delete. Without its owner's record, either nothing is left,
// or the last record has landed late in another journal.
func isUnfinished(ctx context.Context, store storage.Store, last *Record) (bool, error) {
	previous, err := readRecord(ctx, store, last.Epoch-1)
	return err == nil && previous != nil && previous.ID == last.Detaches, err
}

// takeOverRemoval is finishRemoval for a claimant, which goes on to make a new journal under the same names.
// Where deletes have no conditions, one that the detach is still sending would hit that journal, so the claimant waits.
func takeOverRemoval(ctx context.Context, store storage.Store, last *Record) error {
	if err := store.Init(ctx); err != nil { // It finds out which conditions the service honours.
		return err
	}
	if !store.Traits().WeakConditions {
		return finishRemoval(ctx, store, last)
	}
	if unfinished, err := isUnfinished(ctx, store, last); !unfinished {
		return err
	}
	return fault.Because(fault.DetachUnfinished, nil, fault.Unavailable.Errorf(
		"a process on %s is removing %s, or was interrupted while it did", last.Host, store.Journal().Name("")))
}

// finishRemoval deletes all of a journal but its last keys.
func finishRemoval(ctx context.Context, store storage.Store, last *Record) error {
	if unfinished, err := isUnfinished(ctx, store, last); !unfinished {
		return err
	}
	return removeAllBut(ctx, store, last, lastKeys(last))
}

func removeAllBut(ctx context.Context, store storage.Store, last *Record, kept []string) error {
	return store.RemoveJournal(ctx, storage.Removal{Confirm: func(ctx context.Context) error { return checkStillLast(ctx, store, last) }, Kept: kept})
}

// Tenure is what a store says about its newest owner.
type Tenure struct {
	// Epoch is zero if there has been none.
	Epoch uint64
	// Released says that it has let go of the store.
	Released bool
	// Left says that it has released the store in good order, with all acknowledged metadata in the newest version.
	Left bool
	// Detached says that it has begun to remove the journal.
	Detached bool
}

// Last returns the tenure of a store's newest owner.
func Last(ctx context.Context, store storage.Store) (Tenure, error) {
	last, err := newest(ctx, store)
	return Tenure{Epoch: last.epoch, Released: last.beat.Released, Left: last.beat.MetadataCommitted, Detached: last.isDetached()}, err
}

func (t tenure) isDetached() bool { return t.record != nil && t.record.Detaches != "" }

// Replaced is the error for a handle that has outlived its journal.
func Replaced(location string) error {
	return fault.Because(fault.JournalReplaced, nil, fault.Stale.Errorf("the journal of %s was removed or replaced after this handle was opened", location))
}
