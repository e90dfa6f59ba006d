package spool

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// verdictPatience is how long a write waits to hear whether it fits, where it need not. It has its place in the
// order by then, and a compaction reports it if it does not fit.
const verdictPatience = 3 * time.Second

// conclude shows a spool that the owner is sure to take in the spooler's view, unless the owner rejects it.
// It waits for that verdict if it must, and for a while if the view may be out of date.
func (s *Spooler) conclude(ctx context.Context, p *spool, t ticket, mustHear bool) error {
	unsure := s.unsure.Swap(false)
	if !mustHear && !unsure {
		s.show(p, t)
		return nil
	}
	waiting := ctx
	if !mustHear {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, verdictPatience)
		defer cancel()
	}
	why, err := s.awaitVerdict(waiting, t)
	if err != nil && mustHear {
		return fault.OutcomeUnknown.Errorf("the job is in the inbox, but no owner has said whether it fits: %s", fault.Text(err))
	}
	if why.Code == 0 {
		s.show(p, t)
	} else if s.touch(ctx, s.key(rejectedFolder, t.name+dismissedSuffix)) == nil {
		// The writer hears of it, so a compaction has nothing to report.
		s.discard(ctx, []string{t.name})
	}
	if unsure && err == nil && s.Refresh(ctx, 0) != nil {
		s.unsure.Store(true)
	}
	return why.Err()
}

// awaitVerdict returns why the owner has rejected a spool, or an empty outcome.
func (s *Spooler) awaitVerdict(ctx context.Context, t ticket) (*api.Outcome, error) {
	err := s.owner.Summon(ctx, func() (bool, error) {
		waiting, err := s.exists(ctx, s.ticketKey(t))
		if err == nil && waiting {
			_, err = s.lastOwner(ctx)
		}
		return !waiting, err
	})
	why := &api.Outcome{}
	if err == nil {
		err = s.first.History().ReadMessage(ctx, s.key(rejectedFolder, t.name), why)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return why, err
}
