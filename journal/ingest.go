package journal

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// inbox is the owner's side of the inbox.
type inbox struct {
	turn sync.Mutex
	// inHand is the spool being logged, so that its frames are not read again. The journal's mu guards it.
	inHand *spool

	mu       sync.Mutex
	rejected map[uint64]string
}

type spool struct {
	number uint64
	ticket *stored.Spool
	writes []*write
	damage error
}

// loadSpool reads the records of a spool's frames, but none of their data.
func (j *Journal) loadSpool(ctx context.Context, number uint64, ticket *stored.Spool) ([]*write, error) {
	frames := make([]frame, len(ticket.Files))
	err := parallel.Times(ctx, j.files.store.Traits().Parallel, len(frames), func(_ context.Context, i int) (err error) {
		id := spooledID(number, i)
		j.files.AddSpooled(id, frameKey(ticket.Files[i]))
		frames[i], err = j.files.reread(place{segment: id})
		return err
	})
	if err != nil {
		return nil, err
	}
	writes := make([]*write, len(ticket.WriteFrames))
	for i, count := range ticket.WriteFrames {
		writes[i] = &write{}
		for _, f := range frames[:count] {
			writes[i] = writes[i].with(f)
		}
		frames = frames[count:]
	}
	return writes, nil
}

// takeSpool returns the writes of the spool that a frame gives effect to.
func (j *Journal) takeSpool(f frame) ([]*write, error) {
	number, ticket := f.record.SpoolNumber, f.record.Spool
	for i := range ticket.Files {
		j.spooled = append(j.spooled, spentFile{id: spooledID(number, i), logged: f.segment})
	}
	if j.inbox.inHand != nil {
		return j.inbox.inHand.writes, nil
	}
	return j.loadSpool(context.Background(), number, ticket)
}

// Ingest gives effect to the spools in the inbox, in order, each as a job. Their data stays where it
// is. One that does not fit is kept, and listed by [Journal.Rejected]. With none, it costs one look.
func (j *Journal) Ingest(ctx context.Context, notice func(context.Context, iter.Seq2[Touched, error]) error) error {
	j.inbox.turn.Lock()
	defer j.inbox.turn.Unlock()
	store, before := j.files.store, j.tip.Load().spools
	for window := 1; ; window = min(2*window, store.Traits().Parallel) {
		spools, err := j.nextSpools(ctx, window)
		if err == nil && len(spools) > 0 && store.Traits().Medium == storage.InFolder {
			// This syncs the inbox, in case a ticket's maker died first. Its number must never be free again.
			err = setIngested(ctx, store, before)
		}
		for i := 0; i < len(spools) && err == nil; i++ {
			if err = notice(ctx, j.touchedByWrites(spools[i].writes)); err == nil {
				err = j.ingest(ctx, spools[i])
			}
		}
		tip := j.tip.Load()
		switch {
		case err == nil && len(spools) == window:
		case tip.spools == before:
			return err
		default:
			if err := j.await(tip.ticket); err != nil {
				return err
			}
			return errors.Join(err, setIngested(ctx, store, tip.spools))
		}
	}
}

// nextSpools reads up to so many of the spools that are next.
func (j *Journal) nextSpools(ctx context.Context, most int) ([]*spool, error) {
	spools, first := make([]*spool, most), j.tip.Load().spools+1
	err := parallel.Times(ctx, most, most, func(ctx context.Context, i int) (err error) {
		s := &spool{number: first + uint64(i)}
		if s.ticket, err = readTicket(ctx, j.files.store, s.number); s.ticket == nil {
			return err
		}
		if spools[i] = s; err == nil {
			s.writes, err = j.loadSpool(ctx, s.number, s.ticket)
		}
		if errors.Is(err, fault.Damaged) {
			s.damage, err = err, nil
		}
		return err
	})
	if gap := slices.Index(spools, nil); gap >= 0 {
		spools = spools[:gap]
	}
	return spools, err
}

func (j *Journal) ingest(ctx context.Context, s *spool) error {
	j.gate.RLock()
	defer j.gate.RUnlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.Err(); err != nil {
		return err
	}
	record, misfit := &stored.Record{Spool: s.ticket, SpoolNumber: s.number}, s.damage
	if misfit == nil {
		_, misfit = j.checkTogether(ctx, s.writes, record)
		if misfit != nil && !isMisfit(misfit) {
			return misfit
		}
	}
	if misfit != nil {
		record.Spool, record.Action = nil, &stored.Record_Reject{Reject: true}
		if err := j.inbox.reject(ctx, j.files.store, s.number, fault.Text(misfit)); err != nil {
			return err
		}
	}
	j.inbox.inHand = s
	defer func() { j.inbox.inHand = nil }()
	return j.append(record, nil)
}

// isMisfit tells a write that is wrong for the store from a failure to look.
func isMisfit(err error) bool {
	kinds := []fault.Kind{fault.Invalid, fault.NotFound, fault.Exists, fault.Stale, fault.Conflict, fault.OutOfBounds, fault.Unsupported}
	return slices.Contains(kinds, fault.KindOf(err))
}

func (b *inbox) reject(ctx context.Context, store storage.Store, number uint64, why string) error {
	if err := store.Replace(ctx, rejectedKey(number), []byte(why), storage.Readers); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rejected[number] = why
	return nil
}

func (b *inbox) loadRejected(ctx context.Context, store storage.Store) error {
	b.rejected = map[uint64]string{}
	names, err := store.Journal().Children(ctx, rejectedFolder)
	for _, name := range names {
		if number, notNumber := strconv.ParseUint(name, 10, 64); notNumber == nil && err == nil {
			var why []byte
			why, err = store.Journal().ReadAll(ctx, rejectedKey(number))
			b.rejected[number] = strings.ToValidUTF8(string(why), "")
		}
	}
	return err
}

func (b *inbox) rejections() map[uint64]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.rejected)
}

// Rejected says, for each spool that did not fit, why.
func (j *Journal) Rejected() (reasons []string) {
	rejected := j.inbox.rejections()
	for _, number := range slices.Sorted(maps.Keys(rejected)) {
		reasons = append(reasons, fmt.Sprintf("spool %d: %s", number, rejected[number]))
	}
	return reasons
}

// DiscardRejected deletes the spools that did not fit.
func (j *Journal) DiscardRejected(ctx context.Context) error {
	store := j.files.store
	for number := range j.inbox.rejections() {
		ticket, err := readTicket(ctx, store, number)
		if ticket == nil && err != nil {
			return err
		}
		for _, file := range ticket.GetFiles() {
			if err := store.Delete(ctx, frameKey(file)); err != nil {
				return err
			}
		}
		if err := store.Delete(ctx, rejectedKey(number)); err != nil {
			return err
		}
		j.inbox.mu.Lock()
		delete(j.inbox.rejected, number)
		j.inbox.mu.Unlock()
	}
	return store.Sync(ctx)
}

// OrphanedSpoolFiles returns the frames that tasks left a week ago or more, when they were killed.
func (j *Journal) OrphanedSpoolFiles(ctx context.Context) (orphans []storage.Info, _ error) {
	store := j.files.store
	for file, err := range store.Journal().List(ctx, framesFolder) {
		if err != nil {
			return nil, err
		}
		if isOldFrame(file.Key) {
			orphans = append(orphans, file)
		}
	}
	if len(orphans) == 0 {
		return nil, nil
	}
	// Tickets are read after the listing, so that one made meanwhile counts.
	needed, rejected := map[string]bool{}, slices.Collect(maps.Keys(j.inbox.rejections()))
	for next := j.tip.Load().base.Checkpoint.GetSpools() + 1; ; {
		number := next
		if len(rejected) > 0 {
			number, rejected = rejected[0], rejected[1:]
		} else {
			next++
		}
		ticket, err := readTicket(ctx, store, number)
		if ticket == nil {
			return slices.DeleteFunc(orphans, func(file storage.Info) bool { return needed[file.Key] || err != nil }), err
		}
		for _, file := range ticket.Files {
			needed[frameKey(file)] = true
		}
	}
}
