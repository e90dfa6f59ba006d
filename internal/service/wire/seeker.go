package wire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// blockedPatience is how long an owner that is alive may stay unreachable before a firewall gets the blame.
const blockedPatience = 30 * time.Second

// ErrOutOfReach marks an owner that is alive, will stay, and cannot be reached from here. Waiting is of no use.
var ErrOutOfReach = errors.New("it is alive")

// Seeker gets a connection to a store's owner, wherever that runs. It asks one on another host to open a port,
// and replaces one that is gone or silent. It serves one goroutine at a time.
type Seeker struct {
	Store storage.Store
	// Hello is the first call on each connection. It may be nil.
	Hello *api.HelloRequest
	// Become makes this process the owner, or is nil if it may not be. Overdue is for [owner.Options].
	Become func(ctx context.Context, overdue uint64) (*owner.Record, error)
	// ReadAhead, if set, begins the reads of Become while the owner is looked for.
	ReadAhead func(context.Context, storage.Store)
	// Rejoins refuses to start a journal where there is none, for a client whose handles belong to one.
	Rejoins bool

	watch owner.Watch
	// failed is the id of the last owner that was not reached, and blockedSince when no route to it first worked.
	failed       string
	blockedSince time.Time
}

// Try makes one attempt. After fault.Unavailable another may succeed, unless the error matches [ErrOutOfReach].
func (s *Seeker) Try(ctx context.Context) (*Conn, error) {
	if s.ReadAhead != nil && s.failed == "" {
		var end func()
		ctx, end = storage.ShareReads(ctx)
		defer end()
		s.ReadAhead(ctx, s.Store)
	}
	record, err := s.watch.Find(ctx, s.Store)
	if err != nil {
		return nil, err
	}
	if record != nil && (s.Become == nil || s.watch.Overdue() == 0 || record.ID != s.failed) {
		return s.greet(ctx, record)
	}
	if s.Rejoins {
		if err := manifest.CheckFormat(ctx, s.Store); errors.Is(err, fault.NotFound) {
			return nil, owner.Replaced(s.Store.Location())
		}
	}
	if s.Become == nil {
		return nil, fault.Because(fault.NoOwner, nil, fault.Unavailable.Errorf("nothing runs the journal of %s", s.Store.Location()))
	}
	record, err = s.Become(ctx, s.watch.Overdue())
	if held, ok := errors.AsType[*owner.HeldError](err); ok {
		record, err = held.Record, nil
	}
	if err != nil {
		return nil, err
	}
	return s.greet(ctx, record)
}

func (s *Seeker) greet(ctx context.Context, record *owner.Record) (*Conn, error) {
	conn, err := greet(ctx, record, s.Hello)
	if err == nil {
		s.failed = ""
		return conn, nil
	}
	reason, _ := fault.ReasonOf(err)
	blocked := reason == fault.OwnerUnreachable
	if record.ID != s.failed || !blocked || record.Address == "" {
		s.failed, s.blockedSince = record.ID, time.Now()
	}
	if reason != fault.OwnerKeepsToItsHost && !blocked {
		return nil, err
	}
	// An owner that opens no port still hands over, if it was only passing through.
	if failure := owner.Ask(ctx, s.Store, record); failure != nil {
		return nil, failure
	}
	if s.watch.Alive() && (blocked && time.Since(s.blockedSince) > blockedPatience || !blocked && !record.Transient) {
		return nil, fmt.Errorf("%w (%w)", err, ErrOutOfReach)
	}
	return nil, err
}

// Reach tries until it has a connection, or its patience is over. One attempt is always made.
func (s *Seeker) Reach(ctx context.Context, patience time.Duration) (*Conn, error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, MaxInterval: 250 * time.Millisecond, Multiplier: 1.3, RandomizationFactor: 0.3}
	return backoff.Retry(ctx, func() (*Conn, error) {
		conn, err := s.Try(ctx)
		if err != nil && (!errors.Is(err, fault.Unavailable) || errors.Is(err, ErrOutOfReach)) {
			return nil, backoff.Permanent(err)
		}
		return conn, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(max(patience, time.Nanosecond)))
}
