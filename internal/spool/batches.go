package spool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// A spool's number is that of its batch, from 1, and then its place there. The last ticket of a batch has the
// highest place, so the journal's last number also says whether a batch is done.
const (
	placeBits = 12
	batchSize = 1 << placeBits
)

type batch struct {
	*stored.Batch
	number uint64
	// damage is why the batch could not be read. It then has no tickets.
	damage error
}

func (b batch) spoolNumber(index int) uint64 {
	if index == len(b.Tickets)-1 {
		return b.end()
	}
	return b.number<<placeBits | uint64(index)
}

func (b batch) end() uint64 { return b.number<<placeBits | (batchSize - 1) }

// batches are those that have not been deleted, in order.
type batches struct {
	list []batch
	// known has the names of their tickets, so that one which is found twice is taken once.
	known map[string]bool
}

func (b *batches) add(next batch) {
	b.list = append(b.list, next)
	for _, name := range next.Tickets {
		b.known[name] = true
	}
}

func (s site) batchKey(number uint64) string { return s.key(batchesFolder, number, "batch") }

// nextBatch returns the number of the first batch that the journal does not hold in full.
func (b *Inbox) nextBatch() uint64 { return max((b.Journal.SpoolsTaken().Number+1)>>placeBits, 1) }

func (b *Inbox) readBatch(ctx context.Context, number uint64) (batch, error) {
	read := batch{Batch: &stored.Batch{}, number: number}
	err := b.Head.History().ReadMessage(ctx, b.batchKey(number), read.Batch)
	if errors.Is(err, fs.ErrNotExist) {
		err = fault.Damaged.Errorf("%s is missing", b.store.Journal().Name(b.batchKey(number)))
	}
	if errors.Is(err, fault.Damaged) {
		return batch{Batch: &stored.Batch{}, number: number, damage: err}, nil
	}
	return read, err
}

func (b *Inbox) loadBatches(ctx context.Context) error {
	names, err := b.children(ctx, batchesFolder)
	if err != nil {
		return err
	}
	var numbers []uint64
	for _, name := range names {
		if number, ok := numberOf(name); ok {
			numbers = append(numbers, number)
		}
	}
	// A batch that is missing must not hide the later ones.
	for number, last := b.nextBatch(), highestNumber(names); number < last && len(numbers) < len(names)+batchSize; number++ {
		numbers = append(numbers, number)
	}
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	read := make([]batch, len(numbers))
	err = parallel.Times(ctx, b.store.Traits().Parallel, len(numbers), func(ctx context.Context, i int) (err error) {
		read[i], err = b.readBatch(ctx, numbers[i])
		return err
	})
	for i := 0; i < len(read) && err == nil; i++ {
		b.batches.add(read[i])
	}
	return err
}

// addBatches fixes the order of the tickets that no batch has yet. The journal must hold all earlier batches.
// It reports false if it found another batch in the way, which it then added instead.
func (b *Inbox) addBatches(ctx context.Context, names []string) (ours bool, _ error) {
	seen := map[string]bool{}
	names = slices.DeleteFunc(names, func(name string) bool {
		twice := seen[name] || b.batches.known[name]
		seen[name] = true
		return twice
	})
	if len(names) == 0 {
		return true, nil
	}
	// These tickets were there before any successor, which therefore takes them too, in this batch or in its own.
	if err := b.Journal.Sync(); err != nil {
		return false, err
	}
	number := b.nextBatch()
	for tickets := range slices.Chunk(names, batchSize) {
		next := batch{Batch: &stored.Batch{Round: b.round, Tickets: tickets, Epoch: b.Epoch}, number: number}
		err := b.Head.History().CreateMessage(ctx, b.batchKey(number), next.Batch)
		if errors.Is(err, fs.ErrExist) {
			if next, err = b.readBatch(ctx, number); err == nil {
				b.batches.add(next)
			}
			return false, err
		}
		if err != nil {
			return false, err
		}
		b.batches.add(next)
		number++
	}
	return true, nil
}

// takeBatches logs the spools of the batches that the journal does not hold yet.
func (b *Inbox) takeBatches(ctx context.Context) error {
	list, taken := b.batches.list, b.Journal.SpoolsTaken().Number
	first := len(list)
	for first > 0 && list[first-1].end() > taken {
		first--
	}
	var arrivals []arrival
	for _, next := range list[first:] {
		if next.damage != nil {
			arrivals = append(arrivals, arrival{id: journal.SpoolID{Number: next.end()}, name: fmt.Sprint("batch-", next.number), refusal: next.damage})
		}
		for i, name := range next.Tickets {
			if number := next.spoolNumber(i); number > taken {
				arrivals = append(arrivals, arrival{id: journal.SpoolID{Number: number}, name: name})
			}
		}
	}
	return b.takeAll(ctx, arrivals)
}

// arrival is a ticket with its number.
type arrival struct {
	id   journal.SpoolID
	name string
	// Once it is read, it has a spool or a refusal, unless it begins a job or was rejected before.
	spool   *journal.Spool
	refusal error
}

// takeAll reads several spools at a time, and logs them in order.
func (b *Inbox) takeAll(ctx context.Context, arrivals []arrival) error {
	for window := range slices.Chunk(arrivals, b.store.Traits().Parallel) {
		err := parallel.Times(ctx, len(window), len(window), func(ctx context.Context, i int) error { return b.read(ctx, &window[i]) })
		for i := 0; i < len(window) && err == nil; i++ {
			err = b.take(ctx, window[i])
		}
		if err != nil {
			return err
		}
	}
	if len(arrivals) == 0 {
		return nil
	}
	return b.Journal.Sync()
}

func (b *Inbox) read(ctx context.Context, a *arrival) (err error) {
	switch _, _, begins := parseBeginName(a.name); {
	case begins || a.refusal != nil || b.rejections.has(a.name):
	case a.id.Format1:
		a.spool, err = b.readFormat1(ctx, a.id)
	default:
		a.spool, err = b.Journal.ReadSpool(ctx, a.id, b.key(framesFolder, a.name), nil)
	}
	if errors.Is(err, fault.Damaged) {
		a.refusal, err = err, nil
	}
	return err
}

func (b *Inbox) take(ctx context.Context, a arrival) error {
	if job, base, begins := parseBeginName(a.name); begins {
		return b.Journal.BeginSpooledJob(a.id, job, base)
	}
	if a.spool != nil {
		if err := b.prepare(ctx, a); err != nil {
			return err
		}
		if a.refusal = b.Journal.TakeSpool(ctx, a.spool); !journal.IsMisfit(a.refusal) {
			return a.refusal
		}
	}
	if a.refusal != nil {
		if err := b.reject(ctx, a.name, a.refusal); err != nil {
			return err
		}
	}
	if err := b.store.Delete(ctx, b.key(metadataFolder, a.name)); err != nil {
		return err
	}
	return b.Journal.PassOver(a.id)
}

func (b *Inbox) prepare(ctx context.Context, a arrival) error {
	for cover, round := range a.spool.Follows {
		// The batches of earlier rounds may be gone.
		if round != b.round {
			continue
		}
		if err := b.expect(ctx, cover); err != nil {
			return err
		}
	}
	if a.spool.ChangesMetadata {
		if err := b.touch(ctx, b.key(metadataFolder, fmt.Sprint(a.name, suffixSign, a.id.Number))); err != nil {
			return err
		}
	}
	return b.Prepare(ctx, b.Journal.TouchedBy(ctx, a.spool))
}

// expect reports a spool as lost, if it was acknowledged in this round and no batch has it.
func (b *Inbox) expect(ctx context.Context, cover string) error {
	if b.batches.known[cover] || b.rejections.has(cover) {
		return nil
	}
	return b.reject(ctx, cover, fault.Damaged.Errorf("it was acknowledged, but its ticket is missing from %s", b.store.Journal().Name(b.key(b.round, ticketsFolder))))
}
