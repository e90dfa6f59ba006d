package spool

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// maxTimeInVain is how much of its clients' time the owner spends on looks that find nothing, before it ends the
	// round. That is about what the next round's beginning costs a spooler.
	maxTimeInVain = time.Second
	// A round's batches are kept until it ends, which it does at a compaction once it has this many, or tickets.
	maxRoundBatches = 256
	maxRoundTickets = 1 << 16
)

// Options connect an inbox to its owner.
type Options struct {
	Journal *journal.Journal
	// Head is the version that the journal was opened on.
	Head  *manifest.Snapshot
	Epoch uint64
	// Prepare is given what a spool is the first to change, just before that takes effect.
	Prepare func(context.Context, iter.Seq2[journal.Touched, error]) error
}

// Inbox is the owner's end of the protocol. It is safe for concurrent use. Its methods with a context may wait
// for [Options.Prepare], and for the journal to take writes.
type Inbox struct {
	site
	Options
	rejections rejections

	// inRound says that spoolers may count on this owner to look for their tickets.
	inRound atomic.Bool
	// looks counts the looks for tickets that have begun.
	looks atomic.Uint64

	// turn guards the fields from here on.
	turn  *semaphore.Weighted
	round uint64
	// lastGoodLook is the number of the last look that succeeded.
	lastGoodLook uint64
	timeInVain   time.Duration
	// fruitful says that a ticket has come since the last compaction.
	fruitful bool
	// closing says that this owner has begun to end the round, and shut that it begins no other.
	closing, shut bool
	// untidy says that there may be files of finished rounds.
	untidy  bool
	batches batches
	format1 format1
}

// Open reads what earlier owners have left of the inbox. Call [Inbox.Poll] before anything else gets a place in the order.
func Open(ctx context.Context, options Options) (*Inbox, error) {
	store := options.Head.History().Store()
	b := &Inbox{site: siteOf(store, options.Head.JournalId), Options: options, turn: semaphore.NewWeighted(1)}
	b.batches.known, b.rejections.byName = map[string]bool{}, map[string]*rejection{}
	var state roundState
	var names []string
	err := parallel.Together(
		func() (err error) { state, err = b.readRound(ctx); return err },
		func() (err error) { names, err = store.Journal().Children(ctx, inboxFolder); return err })
	if err != nil {
		return nil, err
	}
	b.round, b.closing = state.number, state.closed
	b.inRound.Store(state.closed)
	if slices.Contains(names, b.name+"/") {
		if b.untidy, err = true, b.loadBatches(ctx); err == nil {
			err = b.loadRejections(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	return b, b.openFormat1(ctx, names)
}

// ReadAhead begins the reads of [Open], and of the first [Inbox.Poll].
func ReadAhead(ctx context.Context, store storage.Store, journalID uint64) {
	s := siteOf(store, journalID)
	storage.ReadAhead(ctx,
		func(ctx context.Context) { _, _ = store.Journal().Children(ctx, inboxFolder) },
		func(ctx context.Context) {
			if state, err := s.readRound(ctx); err == nil {
				_, _ = s.list(ctx, state.number)
			}
		})
}

// IsQuiet reports whether a poll could bring nothing that was acknowledged, so that a compaction can do without.
func (b *Inbox) IsQuiet() bool {
	return !b.inRound.Load() && !b.format1.used && len(b.rejections.standing()) == 0
}

func (b *Inbox) inTurn(ctx context.Context, do func() error) error {
	if err := b.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.turn.Release(1)
	return do()
}

// CatchUp gives effect to every spool that was acknowledged before the call. Outside a round it costs nothing,
// and callers that overlap share one look.
func (b *Inbox) CatchUp(ctx context.Context) error {
	if !b.inRound.Load() {
		return nil
	}
	earlier := b.looks.Load()
	return b.inTurn(ctx, func() error {
		if b.lastGoodLook > earlier || !b.inRound.Load() {
			return nil
		}
		began, taken := time.Now(), b.Journal.SpoolsTaken()
		_, err := b.look(ctx)
		if b.Journal.SpoolsTaken() == taken {
			b.timeInVain += time.Since(began)
		}
		return err
	})
}

// Poll is [Inbox.CatchUp] that also answers the spoolers who ask for a round, and ends one that nobody uses.
func (b *Inbox) Poll(ctx context.Context) error {
	return b.inTurn(ctx, func() error {
		// A listing that was sent ahead can show that there is nothing to do. All else must be read in order.
		if storage.SharesReads(ctx) && b.IsQuiet() && len(b.batches.list) == 0 {
			if found, err := b.list(ctx, b.round); err != nil || found.isEmpty() {
				return err
			}
		}
		ctx := storage.Afresh(ctx)
		if err := b.poll(ctx); err != nil || b.timeInVain < maxTimeInVain {
			return err
		}
		return b.endRound(ctx)
	})
}

func (b *Inbox) poll(ctx context.Context) error {
	if b.shut {
		return nil
	}
	if err := b.pollFormat1(ctx); err != nil {
		return err
	}
	if err := b.noteDismissals(ctx); err != nil {
		return err
	}
	found, err := b.look(ctx)
	if err != nil || found.isEmpty() && !b.inRound.Load() {
		return err
	}
	b.inRound.Store(true)
	state, err := b.readRound(ctx)
	switch {
	case err != nil:
		return err
	case b.closing || state.closed || state.number > b.round: // A replaced owner's flag may have landed late.
		if err := b.endRound(ctx); err != nil {
			return err
		}
		return b.poll(ctx)
	case state.heardBy < b.Epoch:
		return b.flag(ctx, fmt.Sprint(heardFlag, b.Epoch))
	}
	return nil
}

// flag says something about the round, unless this owner has been replaced.
func (b *Inbox) flag(ctx context.Context, flag string) error {
	if err := b.Journal.Sync(); err != nil {
		return err
	}
	return b.touch(ctx, b.flagKey(b.round, flag))
}

// endRound takes every ticket that was acknowledged in the round, if there is one, and no later owner takes another.
func (b *Inbox) endRound(ctx context.Context) error {
	if !b.inRound.Load() {
		return nil
	}
	b.closing = true
	if err := b.flag(ctx, closedFlag); err != nil {
		return err
	}
	// A spooler that stores a pass after this listing sees the flag.
	err := b.deletePasses(ctx)
	if err == nil {
		err = b.store.Sync(ctx)
	}
	if err == nil {
		_, err = b.look(ctx)
	}
	if err == nil {
		err = b.store.Sync(ctx) // A ticket that came back would look as if it had not been taken.
	}
	if err == nil {
		err = b.flag(ctx, finishedFlag)
	}
	if err != nil {
		return err
	}
	b.round, b.closing, b.untidy, b.timeInVain = b.round+1, false, true, 0
	b.inRound.Store(false)
	return nil
}

func (b *Inbox) deletePasses(ctx context.Context) error {
	passes, err := b.children(ctx, b.round, passesFolder)
	if err != nil {
		return err
	}
	for i, name := range passes {
		passes[i] = b.key(b.round, passesFolder, name)
	}
	return b.delete(ctx, passes)
}

// InRound reports whether spoolers may be at work.
func (b *Inbox) InRound() bool { return b.inRound.Load() }

// Alert tells the spoolers that an array was deleted or shrunk, by deleting their passes. Each then asks whether its
// next write fits. If this fails, a write that does not fit is reported by a compaction instead.
func (b *Inbox) Alert(ctx context.Context) {
	_ = b.inTurn(ctx, func() error { return b.deletePasses(ctx) })
}

// Shut takes every spool that was acknowledged, and lets no spooler acknowledge another until [Inbox.Unshut].
func (b *Inbox) Shut(ctx context.Context) error {
	return b.inTurn(ctx, func() error {
		if b.shut {
			return fault.Conflict.Errorf("the store is being detached already")
		}
		err := b.poll(ctx)
		if err == nil {
			err = b.endRound(ctx)
		}
		if err == nil {
			err = b.closeFormat1(ctx)
		}
		b.shut = err == nil
		return err
	})
}

// Unshut undoes [Inbox.Shut].
func (b *Inbox) Unshut() {
	_ = b.inTurn(context.Background(), func() error { // It cannot fail.
		b.shut = false
		return nil
	})
}

// HasLateComers reports whether a spooler has yet to learn that its ticket came too late for the last round.
// Without the journal it could not tell that from a ticket that was taken. The inbox must be shut.
func (b *Inbox) HasLateComers(ctx context.Context) bool {
	found, _ := b.list(ctx, b.round-1)
	return len(found.tickets) > 0
}

// listing is the files of a round.
type listing struct {
	tickets []ticket
	// kept has the covers that spoolers named when they closed.
	kept   []string
	others int
}

func (l listing) isEmpty() bool { return len(l.tickets)+len(l.kept)+l.others == 0 }

func (s site) list(ctx context.Context, round uint64) (found listing, _ error) {
	for file, err := range s.store.Journal().List(ctx, s.key(round)) {
		if err != nil {
			return found, err
		}
		if t, ok := s.parseTicket(file.Key); ok {
			found.tickets = append(found.tickets, t)
		} else if strings.HasPrefix(file.Key, s.key(round, keptFolder, "")) {
			found.kept = append(found.kept, path.Base(file.Key))
		} else {
			found.others++
		}
	}
	slices.SortFunc(found.tickets, compareTickets)
	return found, nil
}

// look takes the tickets that are there, and deletes them. With none, it costs one listing.
func (b *Inbox) look(ctx context.Context) (listing, error) {
	number := b.looks.Add(1)
	for {
		if err := b.takeBatches(ctx); err != nil {
			return listing{}, err
		}
		found, err := b.list(ctx, b.round)
		if err == nil && len(found.tickets)+len(found.kept) > 0 {
			var again bool
			if again, err = b.takeListed(ctx, found); again {
				continue
			}
		}
		if err == nil {
			b.lastGoodLook = number
		}
		return found, err
	}
}

// takeListed reports whether the look must begin again, since another owner's batch has come first.
func (b *Inbox) takeListed(ctx context.Context, found listing) (again bool, _ error) {
	b.fruitful, b.timeInVain = true, 0
	tickets, later, err := b.withPredecessors(ctx, found.tickets)
	if err != nil {
		return false, err
	}
	var names, spent []string
	for _, t := range tickets {
		names, spent = append(names, t.name), append(spent, b.ticketKey(t))
	}
	if ours, err := b.addBatches(ctx, names); err != nil || !ours {
		return err == nil, err
	}
	if err := b.takeBatches(ctx); err != nil {
		return false, err
	}
	for _, cover := range found.kept {
		if later[cover] {
			continue
		}
		if err := b.expect(ctx, cover); err != nil {
			return false, err
		}
		spent = append(spent, b.key(b.round, keptFolder, cover))
	}
	if err := b.Journal.Sync(); err != nil {
		return false, err
	}
	return false, b.delete(ctx, spent)
}

// withPredecessors returns, in order, the listed tickets and all that come before the last of them. It also returns
// the names of those that have come after it.
//
// A listing is not from one instant: it can miss a ticket, and show one whose write began after that had returned.
// But the next listing shows the first one too, and only writes that are under way can still add one so early.
func (b *Inbox) withPredecessors(ctx context.Context, listed []ticket) (_ []ticket, later map[string]bool, _ error) {
	all, later := map[ticket]bool{}, map[string]bool{}
	for _, t := range listed {
		all[t] = true
	}
	for count := -1; count != len(all); {
		count = len(all)
		next, err := b.list(ctx, b.round)
		if err != nil {
			return nil, nil, err
		}
		for _, t := range next.tickets {
			if len(listed) > 0 && compareTickets(t, listed[len(listed)-1]) <= 0 {
				all[t] = true
			} else {
				later[t.name] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(all), compareTickets), later, nil
}

func (s site) delete(ctx context.Context, keys []string) error {
	return storage.DeleteAll(ctx, s.store, keys)
}
