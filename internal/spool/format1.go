package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// The inbox of format 1 is taken where it lies, so there is no migration that could be cut short.
//
//	inbox/frames/<random>-<time>   one frame
//	inbox/<n>/ticket               a Spool. Its maker took the first free number
//	inbox/rejected/<n>             why spool n did not fit, as text
//	inbox/metadata/<n>, inbox/ingested   for the spoolers of format 1
//
// A spooler of format 1 may still be running. In a folder, a file takes the name of inbox/frames once that is empty,
// and all its writes fail from then on. Nothing stops it in a bucket, so there the tickets' names stay taken, and the
// owner goes on looking for the next one.
const format1Rejected = inboxFolder + "/rejected"

type format1 struct {
	// listed is the highest number that was there when the owner came.
	listed uint64
	// used says that the journal has had format 1, and closed that it takes no more frames.
	used, closed bool
}

func format1TicketKey(number uint64) string { return fmt.Sprintf("%s/%d/ticket", inboxFolder, number) }

// openFormat1 is given the names in the inbox's folder.
func (b *Inbox) openFormat1(ctx context.Context, names []string) error {
	frames := path.Base(journal.Format1Frames)
	f := &b.format1
	f.listed, f.closed = highestNumber(names), slices.Contains(names, frames)
	if f.used = b.Head.BeganInFormat1() || f.listed > 0 || f.closed || slices.Contains(names, frames+"/"); !f.used {
		return nil
	}
	numbers, err := b.store.Journal().Children(ctx, format1Rejected)
	for _, name := range numbers {
		if _, ok := numberOf(name); ok && err == nil {
			var why []byte
			why, err = b.store.Journal().ReadAll(ctx, format1Rejected+"/"+name)
			b.rejections.set(name, &rejection{why: fault.Conflict.Errorf("%s", strings.ToValidUTF8(string(why), ""))})
		}
	}
	if err == nil {
		b.blockFormat1Frames(ctx)
	}
	return err
}

func (b *Inbox) pollFormat1(ctx context.Context) error {
	if !b.format1.used {
		return nil
	}
	for {
		next := b.Journal.SpoolsTaken().Format1Number + 1
		// A ticket that is missing must not hide the later ones.
		last := min(max(next, b.format1.listed), next+batchSize)
		if b.format1.listed < next {
			if b.format1.closed {
				return nil
			}
			if there, err := b.exists(ctx, format1TicketKey(next)); err != nil || !there {
				return err
			}
		}
		var arrivals []arrival
		for number := next; number <= last; number++ {
			arrivals = append(arrivals, arrival{id: journal.SpoolID{Number: number, Format1: true}, name: fmt.Sprint(number)})
		}
		// This syncs the inbox, in case a ticket's maker died first. Its number must never be free again.
		err := b.store.Replace(ctx, inboxFolder+"/ingested", fmt.Append(nil, next-1), storage.Readers)
		if err == nil {
			err = b.takeAll(ctx, arrivals)
		}
		if err != nil {
			return err
		}
	}
}

func (b *Inbox) readFormat1Ticket(ctx context.Context, number uint64) (*stored.Spool, error) {
	key, ticket := format1TicketKey(number), &stored.Spool{}
	sealed, err := b.store.Journal().ReadAll(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Damaged.Errorf("%s is missing", b.store.Journal().Name(key))
	}
	if err != nil {
		return nil, err
	}
	if data, intact := checksum.Unseal(sealed); !intact || proto.Unmarshal(data, ticket) != nil {
		return nil, fault.Damaged.Errorf("%s fails its checksum", b.store.Journal().Name(key))
	}
	return ticket, nil
}

func (b *Inbox) readFormat1(ctx context.Context, id journal.SpoolID) (*journal.Spool, error) {
	ticket, err := b.readFormat1Ticket(ctx, id.Number)
	if err != nil {
		return nil, err
	}
	return b.Journal.ReadSpool(ctx, id, "", ticket)
}

// format1Files returns the frames that a ticket names, and none if it is damaged.
func (b *Inbox) format1Files(ctx context.Context, number uint64) (keys []string, _ error) {
	ticket, err := b.readFormat1Ticket(ctx, number)
	if err != nil && !errors.Is(err, fault.Damaged) {
		return nil, err
	}
	for _, file := range ticket.GetFiles() {
		keys = append(keys, journal.Format1Frames+"/"+file)
	}
	return keys, nil
}

func (b *Inbox) rejectFormat1(ctx context.Context, name string, why error) error {
	return b.store.Replace(ctx, format1Rejected+"/"+name, []byte(fault.Text(why)), storage.Readers)
}

func (b *Inbox) discardFormat1(ctx context.Context, number uint64) error {
	keys, err := b.format1Files(ctx, number)
	if err == nil {
		err = b.delete(ctx, keys)
	}
	if err != nil {
		return err
	}
	return b.store.Delete(ctx, fmt.Sprint(format1Rejected, "/", number))
}

// format1Unspent returns the numbers of the spools that are rejected, or may still be read.
func (b *Inbox) format1Unspent() (numbers []uint64) {
	for name := range b.rejections.standing() {
		if number, ok := numberOf(name); ok {
			numbers = append(numbers, number)
		}
	}
	for number := b.Journal.SpoolsSpent().Format1Number + 1; number <= b.Journal.SpoolsTaken().Format1Number; number++ {
		numbers = append(numbers, number)
	}
	return numbers
}

// neededFormat1 returns the names of the frames of those spools.
func (b *Inbox) neededFormat1(ctx context.Context) (map[string]bool, error) {
	needed := map[string]bool{}
	for _, number := range b.format1Unspent() {
		keys, err := b.format1Files(ctx, number)
		if err != nil {
			return needed, err
		}
		for _, key := range keys {
			needed[spoolOf(key)] = true
		}
	}
	return needed, nil
}

// blockFormat1Frames puts a file in the place of the folder of frames. That fails, and changes nothing, while the
// folder holds one, so no spooler is then on its way to a ticket.
func (b *Inbox) blockFormat1Frames(ctx context.Context) {
	if f := &b.format1; f.used && !f.closed && b.store.Traits().Medium == storage.InFolder && b.store.Delete(ctx, journal.Format1Frames) == nil {
		_, err := b.store.Put(ctx, journal.Format1Frames, bytes.NewReader(nil))
		f.closed = err == nil && b.store.Sync(ctx) == nil
	}
}

// closeFormat1 keeps spoolers of format 1 out, if it can, and then deletes what is left of their merged spools.
func (b *Inbox) closeFormat1(ctx context.Context) error {
	if b.blockFormat1Frames(ctx); !b.format1.closed {
		return nil
	}
	spent, garbage := b.Journal.SpoolsSpent().Format1Number, []string{}
	for file, err := range b.store.Journal().List(ctx, inboxFolder) {
		if err != nil {
			return err
		}
		folder, _, _ := strings.Cut(strings.TrimPrefix(file.Key, inboxFolder+"/"), "/")
		if number, isTicket := numberOf(folder); isTicket && number <= spent || folder == "metadata" || folder == "ingested" {
			garbage = append(garbage, file.Key)
		}
	}
	return b.delete(ctx, garbage)
}
