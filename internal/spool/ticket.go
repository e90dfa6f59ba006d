package spool

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// pageSize is how many numbers a page of tickets has, which bounds the listing that each write makes.
const pageSize = 256

// pass shows that a round is open, for as long as its file is there.
type pass struct {
	round uint64
	name  string
	// page is the newest page of tickets that the spooler knows.
	page atomic.Uint64
}

// isValid lists, since NFS may go on showing a deleted file to any other look.
func (s *Spooler) isValid(ctx context.Context, p *pass) (bool, error) {
	names, err := s.children(ctx, p.round, passesFolder)
	return slices.Contains(names, p.name), err
}

// join returns a pass for a round in which every owner looks for tickets, or did when it was last checked.
func (s *Spooler) join(ctx context.Context) (*pass, error) {
	if s.replaced.Load() {
		return nil, s.giveUp()
	}
	if held := s.pass.Load(); held != nil {
		return held, nil
	}
	s.joining.Lock()
	defer s.joining.Unlock()
	for {
		if held := s.pass.Load(); held != nil {
			return held, nil
		}
		p, err := s.tryToJoin(ctx)
		if err != nil {
			return nil, s.explain(ctx, err)
		}
		if p != nil {
			s.pass.Store(p)
			return p, nil
		}
	}
}

// tryToJoin returns nil if the round finishes meanwhile.
func (s *Spooler) tryToJoin(ctx context.Context) (joined *pass, _ error) {
	state, err := s.readRound(ctx)
	if err != nil {
		return nil, err
	}
	names, err := s.children(ctx, state.number, passesFolder)
	if err != nil {
		return nil, err
	}
	p := &pass{round: state.number, name: rand.Text()}
	if len(names) > 0 {
		p.name = names[0]
	} else {
		if _, err := s.lastOwner(ctx); err != nil {
			return nil, err
		}
		key := s.key(p.round, passesFolder, p.name)
		if err := s.touch(ctx, key); err != nil {
			return nil, err
		}
		// Others may use this pass too, so it is taken back only once it can be of no use to them.
		defer func() {
			if s.replaced.Load() || state.number != p.round {
				_ = s.store.Delete(context.WithoutCancel(ctx), key)
			}
		}()
	}
	// An owner that comes after this look finds the pass by itself. The one that it shows must say that it has.
	var epoch uint64
	err = s.owner.Summon(ctx, func() (bool, error) {
		last, err := s.lastOwner(ctx)
		if err != nil {
			return false, err
		}
		if epoch == 0 {
			epoch = last.Epoch
		}
		now, err := s.readRound(ctx)
		if err != nil {
			return false, err
		}
		if state = now; state.number == p.round && !state.closed && (last.Left || state.heardBy >= max(epoch, 1)) {
			joined = p
			s.unsure.Store(!last.Released)
		}
		return joined != nil || state.number != p.round, nil
	})
	return joined, err
}

// nextPlace returns a place after that of every ticket that is waiting.
func (s *Spooler) nextPlace(ctx context.Context, p *pass) (ticket, error) {
	for page, turned := p.page.Load(), false; ; turned = true {
		names, err := s.children(ctx, p.round, ticketsFolder, page)
		if err != nil {
			return ticket{}, err
		}
		full := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, fullPrefix) })
		if !full && len(names) < pageSize {
			p.page.Store(page)
			return ticket{round: p.round, page: page, number: highestNumber(names) + 1}, nil
		}
		// The page would look roomy again once the owner deletes from it, and hide the next.
		if !full {
			err = s.touch(ctx, s.key(p.round, ticketsFolder, page, fullPrefix+rand.Text()))
		}
		if page++; err == nil && turned {
			names, err = s.children(ctx, p.round, ticketsFolder)
			page = max(page, highestNumber(names))
		}
		if err != nil {
			return ticket{}, err
		}
	}
}

// submit stores a ticket, and returns it once the owner is sure to take it. The frames must be durable. metadata
// has the steps that other spoolers are to see. After any error but fault.OutcomeUnknown, no owner will take it.
func (s *Spooler) submit(ctx context.Context, name string, metadata []*stored.Step) (ticket, error) {
	for {
		p, err := s.join(ctx)
		if err != nil {
			return ticket{}, err
		}
		t, err := s.nextPlace(ctx, p)
		if t.name = name; err == nil && len(metadata) > 0 {
			err = s.first.History().WriteMessage(ctx, s.key(metadataFolder, name), &stored.MetadataNote{Ticket: s.ticketKey(t), Steps: metadata})
		}
		if err != nil {
			return ticket{}, s.explain(ctx, err)
		}
		switch kept, err := s.place(ctx, p, t); {
		case kept:
			return t, nil
		case err != nil:
			return ticket{}, err
		}
	}
}

// place stores a ticket. It reports false, with no error, if the round has ended without it.
func (s *Spooler) place(ctx context.Context, p *pass, t ticket) (kept bool, _ error) {
	key := s.ticketKey(t)
	_, err := s.store.Put(ctx, key, bytes.NewReader(nil))
	if err != nil && fault.KindOf(err) == fault.Unavailable && isReplaced(s.CheckJournal(ctx)) {
		return false, s.giveUp() // There was no folder to store it in.
	}
	if err == nil {
		err = s.store.Sync(ctx)
	}
	if err == nil {
		kept, err = s.isValid(ctx, p)
	}
	if err == nil && !kept {
		s.pass.CompareAndSwap(p, nil)
		kept, err = s.learnFate(ctx, t)
	}
	if err != nil {
		return false, fault.OutcomeUnknown.Errorf("the write may or may not be in the inbox: %s", fault.Text(s.explain(ctx, err)))
	}
	if !kept {
		_ = s.store.Delete(context.WithoutCancel(ctx), key) // No owner looks at it again.
	}
	return kept, nil
}

// learnFate reports whether a ticket whose pass is gone was taken, or will be.
func (s *Spooler) learnFate(ctx context.Context, t ticket) (kept bool, _ error) {
	var state roundState
	err := s.owner.Summon(ctx, func() (_ bool, err error) {
		if state, err = s.readRound(ctx); err != nil || state.number > t.round {
			return true, err
		}
		_, err = s.lastOwner(ctx)
		return !state.closed, err
	})
	if err == nil && state.number <= t.round {
		// The pass was lost, and the round goes on.
		var p *pass
		if p, err = s.join(ctx); err == nil && p.round == t.round {
			return true, nil
		}
	}
	if err != nil && !isReplaced(err) {
		return false, err
	}
	if there, err := s.exists(ctx, s.ticketKey(t)); err != nil || there {
		return false, err
	}
	// The ticket may also have gone with the journal.
	_, err = s.lastOwner(ctx)
	return err == nil, err
}
