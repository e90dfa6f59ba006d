package spool

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/storage"
)

// The keys of an inbox, where J stands for the journal's id. All of this is frozen.
//
//	inbox/J/frames/<spool>.<n>                    one frame, as in a segment
//	inbox/J/frames/<spool>/<spool>.<n>            the same, of a long spool in a bucket
//	inbox/J/<round>/passes/<random>               empty
//	inbox/J/<round>/tickets/<page>/<n>/<name>     empty; the name is a cover's, or begin.<job>[.<base>]
//	inbox/J/<round>/tickets/<page>/full-<random>  empty; later tickets are on later pages
//	inbox/J/<round>/kept/<cover>                  empty; that spool was acknowledged
//	inbox/J/batches/<n>/batch                     a Batch
//	inbox/J/metadata/<cover>                      a MetadataNote
//	inbox/J/metadata/<cover>+<number>             empty; the number that the owner gave that spool
//	inbox/J/rejected/<cover>                      an Outcome: why the spool was left out
//	inbox/J/rejected/<cover>+dismissed            empty; somebody has acted on that
//	rounds/J-<round>.heard-<epoch>, .closed, .finished   empty
const (
	inboxFolder  = "inbox"
	roundsFolder = "rounds"

	framesFolder   = "frames"
	batchesFolder  = "batches"
	metadataFolder = "metadata"
	rejectedFolder = "rejected"

	passesFolder  = "passes"
	ticketsFolder = "tickets"
	keptFolder    = "kept"

	fullPrefix  = "full-"
	beginPrefix = "begin."
	// suffixSign comes between a cover's name and what a key says about it.
	suffixSign      = "+"
	dismissedSuffix = suffixSign + "dismissed"

	heardFlag    = "heard-"
	closedFlag   = "closed"
	finishedFlag = "finished"
)

// site is the inbox of one journal.
type site struct {
	store storage.Store
	name  string // what stands for J
}

func siteOf(store storage.Store, journalID uint64) site {
	return site{store, fmt.Sprintf("j%016x", journalID)}
}

// key joins names and numbers into a key of the inbox.
func (s site) key(names ...any) string {
	var key strings.Builder
	key.WriteString(inboxFolder + "/" + s.name)
	for _, name := range names {
		fmt.Fprint(&key, "/", name)
	}
	return key.String()
}

func (s site) children(ctx context.Context, names ...any) ([]string, error) {
	return s.store.Journal().Children(ctx, s.key(names...))
}

func (s site) exists(ctx context.Context, key string) (bool, error) {
	found, err := storage.Find(ctx, s.store.Journal(), key)
	return found != nil && err == nil, err
}

// touch durably stores an empty file, which is never seen to come and go.
func (s site) touch(ctx context.Context, key string) error {
	return s.store.Replace(ctx, key, nil, storage.Readers)
}

func numberOf(name string) (uint64, bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, "/"), 10, 64)
	return number, err == nil
}

// highestNumber returns the highest of the names that are numbers, or zero.
func highestNumber(names []string) (highest uint64) {
	for _, name := range names {
		if number, ok := numberOf(name); ok {
			highest = max(highest, number)
		}
	}
	return highest
}

// newSpoolName begins with the random part, which lets an object store spread the load.
func newSpoolName() string { return fmt.Sprintf("%s-%d", rand.Text(), time.Now().Unix()) }

// spoolOf returns the name of the spool that a frame, a note or a ticket belongs to.
func spoolOf(key string) string {
	name, _, _ := strings.Cut(path.Base(key), ".")
	return name
}

// ageOf returns how long ago a spool was begun, by the clocks of two hosts. Only collection depends on it.
func ageOf(spool string) time.Duration {
	_, seconds, _ := strings.Cut(spool, "-")
	began, err := strconv.ParseInt(seconds, 10, 64)
	if err != nil {
		return 0
	}
	return time.Since(time.Unix(began, 0))
}

// orphanAge is how long a frame may wait for its ticket before it is taken for a killed task's.
const orphanAge = journal.SpooledJobLifetime

// ticket is what the key of a ticket says.
type ticket struct {
	round, page, number uint64
	name                string
}

func (s site) ticketKey(t ticket) string {
	return s.key(t.round, ticketsFolder, t.page, t.number, t.name)
}

func (s site) parseTicket(key string) (t ticket, ok bool) {
	names := strings.Split(strings.TrimPrefix(key, s.key()+"/"), "/")
	if len(names) != 5 {
		return t, false
	}
	t.round, _ = numberOf(names[0])
	t.page, _ = numberOf(names[2])
	t.number, _ = numberOf(names[3])
	t.name = names[4]
	return t, s.ticketKey(t) == key && (strings.HasPrefix(t.name, beginPrefix) || ageOf(spoolOf(t.name)) != 0)
}

func compareTickets(a, b ticket) int {
	return cmp.Or(cmp.Compare(a.round, b.round), cmp.Compare(a.page, b.page), cmp.Compare(a.number, b.number), cmp.Compare(a.name, b.name))
}

// beginName is the name of the ticket that gives a job's beginning its place in the order.
func beginName(job uint64, base *uint64) string {
	if base == nil {
		return fmt.Sprintf("%s%d", beginPrefix, job)
	}
	return fmt.Sprintf("%s%d.%d", beginPrefix, job, *base)
}

func parseBeginName(name string) (job uint64, base *uint64, ok bool) {
	var version uint64
	count, _ := fmt.Sscanf(name, beginPrefix+"%d.%d", &job, &version)
	if count == 2 {
		base = &version
	}
	return job, base, count > 0
}

// roundState is what the flags say about the first round that has not finished.
type roundState struct {
	number uint64
	closed bool
	// heardBy is the epoch of the newest owner that looks for its tickets, or zero.
	heardBy uint64
}

func (s site) flagKey(round uint64, flag string) string {
	return fmt.Sprintf("%s/%s-%d.%s", roundsFolder, s.name, round, flag)
}

func (s site) parseFlag(name string) (round uint64, flag string, ok bool) {
	name, ours := strings.CutPrefix(name, s.name+"-")
	number, flag, _ := strings.Cut(name, ".")
	round, ok = numberOf(number)
	return round, flag, ok && ours
}

func (s site) readRound(ctx context.Context) (roundState, error) {
	names, err := s.store.Journal().Children(ctx, roundsFolder)
	state := roundState{number: 1}
	for _, name := range names {
		if round, flag, ok := s.parseFlag(name); ok && flag == finishedFlag {
			state.number = max(state.number, round+1)
		} else if ok {
			state.number = max(state.number, round)
		}
	}
	for _, name := range names {
		if round, flag, ok := s.parseFlag(name); ok && round == state.number {
			epoch, _ := numberOf(strings.TrimPrefix(flag, heardFlag))
			state.closed, state.heardBy = state.closed || flag == closedFlag, max(state.heardBy, epoch)
		}
	}
	return state, err
}
