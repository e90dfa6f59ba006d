package spool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// rejections are the spools that were left out, because they did not fit or were lost. A rejection lasts for as
// long as its spool's batch, so that an owner who takes that batch again decides the same.
type rejections struct {
	mu     sync.Mutex
	byName map[string]*rejection
}

type rejection struct {
	why error
	// dismissed says that the spool was discarded, or that its spooler has told the writer.
	dismissed bool
}

func (r *rejections) has(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byName[name] != nil
}

func (r *rejections) set(name string, to *rejection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] = to; to == nil {
		delete(r.byName, name)
	}
}

// standing returns those that are not dismissed.
func (r *rejections) standing() map[string]error {
	r.mu.Lock()
	defer r.mu.Unlock()
	standing := map[string]error{}
	for name, rejected := range r.byName {
		if !rejected.dismissed {
			standing[name] = rejected.why
		}
	}
	return standing
}

// Rejected says why each spool that was left out was. The error of one that is lost or damaged has the kind fault.Damaged.
func (b *Inbox) Rejected() (reasons []error) {
	standing := b.rejections.standing()
	for _, name := range slices.Sorted(maps.Keys(standing)) {
		reasons = append(reasons, fmt.Errorf("spool %s: %w", name, standing[name]))
	}
	return reasons
}

func (b *Inbox) reject(ctx context.Context, name string, why error) error {
	// A successor may have found that the spool fits.
	err := b.Journal.Sync()
	if _, isFormat1 := numberOf(name); err == nil && isFormat1 {
		err = b.rejectFormat1(ctx, name, why)
	} else if err == nil {
		err = b.Head.History().WriteMessage(ctx, b.key(rejectedFolder, name), api.OutcomeOf(why))
	}
	if err == nil {
		b.rejections.set(name, &rejection{why: why})
	}
	return err
}

func (b *Inbox) loadRejections(ctx context.Context) error {
	names, err := b.children(ctx, rejectedFolder)
	if err != nil {
		return err
	}
	for _, name := range names {
		if cover, dismissed := strings.CutSuffix(name, dismissedSuffix); dismissed {
			b.rejections.set(cover, &rejection{dismissed: true})
		} else if _, dismissed = slices.BinarySearch(names, name+dismissedSuffix); !dismissed && !b.rejections.has(name) {
			why := &api.Outcome{}
			switch err := b.Head.History().ReadMessage(ctx, b.key(rejectedFolder, name), why); {
			case err == nil:
				b.rejections.set(name, &rejection{why: why.Err()})
			case errors.Is(err, fault.Damaged):
				b.rejections.set(name, &rejection{why: err})
			case !errors.Is(err, fs.ErrNotExist):
				return err
			}
		}
	}
	return nil
}

// noteDismissals finds out which rejections spoolers have passed on to their writers.
func (b *Inbox) noteDismissals(ctx context.Context) error {
	if len(b.rejections.standing()) == 0 {
		return nil
	}
	return b.loadRejections(ctx)
}

// DiscardRejected deletes the spools that were left out.
func (b *Inbox) DiscardRejected(ctx context.Context) error {
	return b.inTurn(ctx, func() error {
		if err := b.noteDismissals(ctx); err != nil {
			return err
		}
		discarded := map[string]bool{}
		for name := range b.rejections.standing() {
			var err error
			if number, isFormat1 := numberOf(name); isFormat1 {
				err = b.discardFormat1(ctx, number)
			} else {
				discarded[spoolOf(name)], err = true, b.touch(ctx, b.key(rejectedFolder, name+dismissedSuffix))
			}
			if err != nil {
				return err
			}
			b.rejections.set(name, &rejection{dismissed: true})
			b.untidy = true
		}
		if len(discarded) == 0 {
			return b.store.Sync(ctx)
		}
		// A job whose first commit was rejected may have been committed again.
		for name := range b.batches.known {
			if !b.rejections.has(name) {
				delete(discarded, spoolOf(name))
			}
		}
		files, err := b.frameFiles(ctx)
		var keys []string
		for _, file := range files {
			if discarded[spoolOf(file)] {
				keys = append(keys, b.key(framesFolder, file))
			}
		}
		return errors.Join(err, b.delete(ctx, keys), b.store.Sync(ctx))
	})
}
