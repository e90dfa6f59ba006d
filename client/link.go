package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// maxWriting is how many writes wait for the owner at once, each in a session of its own. More queue.
const maxWriting = 128

var errClosed = fault.Invalid.Errorf("the store is closed")

// link keeps a connection to whoever owns a store.
type link struct {
	files storage.Store
	settings

	current atomic.Pointer[connection]
	closed  atomic.Bool
	// connecting is a lock that a context can give up on. It guards own.
	connecting chan struct{}
	own        Owner
	owning     atomic.Bool

	writing chan struct{}
	mutex   sync.Mutex
	idle    []*session
}

// connection leads to one owner. Once it has failed, it is closed and replaced.
type connection struct {
	service api.JournalServiceClient
	// mark is the newest that this owner has sent.
	mark   atomic.Pointer[[]byte]
	close  func()
	closed chan struct{}
}

func (c *connection) usable() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.closed:
		return false
	default:
		return true
	}
}

// final wraps an error that is not the connection's, and so is no reason to try again.
type final struct{ error }

// lostOwner reports whether another connection may succeed where one has failed.
func lostOwner(ctx context.Context, err error) bool {
	if _, stop := errors.AsType[final](err); stop || err == nil || ctx.Err() != nil {
		return false
	}
	// Our own context is alive, so it was the connection's or the owner's that ended.
	kind := fault.KindOf(wire.Error(err))
	return kind == fault.Unavailable || kind == fault.Canceled
}

// restated gives an error another kind and a preface. It keeps the reason, but not the old kind.
func restated(kind fault.Kind, err error, preface string) error {
	outcome := api.OutcomeOf(err)
	outcome.Code, outcome.Message = uint32(kind), preface+": "+outcome.Message
	return outcome.Err()
}

func canceled(ctx context.Context) error { return fault.Canceled.Errorf("%w", ctx.Err()) }

// retry runs attempt until it gets an answer from an owner, or there has been none for too long.
func (l *link) retry(ctx context.Context, attempt func(*connection) error) (err error) {
	defer func() { err = advice.Add(err) }()
	pauses := backoff.ExponentialBackOff{
		InitialInterval: 2 * time.Millisecond, MaxInterval: 500 * time.Millisecond, Multiplier: 1.5, RandomizationFactor: 0.5,
	}
	var failingSince time.Time
	for ctx.Err() == nil {
		connection, err := l.connect(ctx)
		began := time.Now()
		if err == nil {
			err = attempt(connection)
		}
		if stop, ok := errors.AsType[final](err); ok {
			return stop.error
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return canceled(ctx)
		case !lostOwner(ctx, err):
			return wire.Error(err)
		case connection != nil:
			connection.close()
		}
		// A long call that worked until now starts the count again.
		if failingSince.IsZero() || time.Since(began) > l.patience {
			failingSince = time.Now()
		}
		if time.Since(failingSince) >= l.patience {
			return restated(fault.Unavailable, wire.Error(err), fmt.Sprintf("gave up after %v", l.patience))
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
		}
	}
	return canceled(ctx)
}

func (l *link) connect(ctx context.Context) (*connection, error) {
	if c := l.current.Load(); c.usable() {
		return c, nil
	}
	select {
	case l.connecting <- struct{}{}:
		defer func() { <-l.connecting }()
	case <-ctx.Done():
		return nil, canceled(ctx)
	}
	if l.closed.Load() {
		return nil, errClosed
	}
	if c := l.current.Load(); c.usable() {
		return c, nil
	}
	find := l.findOwner
	if l.spools {
		find = l.findSpooler
	}
	c, err := find(ctx)
	if l.become != nil && !l.spools && lostOwner(ctx, err) {
		c, err = l.becomeOwner(ctx)
	}
	if err == nil {
		l.current.Store(c)
	}
	return c, err
}

func (l *link) findOwner(ctx context.Context) (*connection, error) {
	record, err := owner.Find(ctx, l.files)
	if err != nil {
		return nil, err
	}
	if l.own != nil && (record == nil || record.ID != l.own.Record().ID) {
		_ = l.resign(ctx) // it was replaced, so its successor has all that it acknowledged
	}
	if record == nil {
		return nil, fault.Because(fault.NoOwner, nil, fault.Unavailable.Errorf("nothing runs the journal of %s", l.files.Location()))
	}
	c, err := greet(ctx, record)
	if l.become == nil && errors.Is(err, wire.ErrOutOfReach) {
		return nil, final{err}
	}
	return c, err
}

func (l *link) findSpooler(ctx context.Context) (*connection, error) {
	if l.spooler == nil {
		return nil, fault.Invalid.Errorf("client.Spool needs zarrjournal.Open")
	}
	if l.own == nil {
		own, err := l.spooler(ctx, l.files)
		if err != nil {
			return nil, err
		}
		l.own = own
	}
	return greet(ctx, l.own.Record())
}

func (l *link) becomeOwner(ctx context.Context) (*connection, error) {
	_ = l.resign(ctx) // if there is one, it has stopped answering
	own, err := l.become(ctx, l.files, l.compacts)
	if held, ok := errors.AsType[*owner.HeldError](err); ok {
		c, err := greet(ctx, held.Record)
		if errors.Is(err, wire.ErrOutOfReach) {
			return nil, final{err}
		}
		return c, err
	} else if err != nil {
		return nil, err
	}
	l.own = own
	l.owning.Store(true)
	return greet(ctx, own.Record())
}

// resign stops this process's owner, if it has one.
func (l *link) resign(ctx context.Context) error {
	own := l.own
	if own == nil {
		return nil
	}
	l.own = nil
	l.owning.Store(false)
	return own.Close(context.WithoutCancel(ctx), false)
}

func greet(ctx context.Context, record *owner.Record) (*connection, error) {
	conn, hello, err := wire.Greet(ctx, record)
	if err != nil {
		return nil, err
	}
	c := &connection{service: api.NewJournalServiceClient(conn), closed: make(chan struct{})}
	c.mark.Store(&hello.Mark)
	c.close = sync.OnceFunc(func() {
		_ = conn.Close()
		close(c.closed)
	})
	return c, nil
}

// close fails the calls that are under way, and all later ones.
func (l *link) close(ctx context.Context) error {
	l.closed.Store(true)
	l.connecting <- struct{}{}
	defer func() { <-l.connecting }()
	if c := l.current.Load(); c != nil {
		c.close()
	}
	return l.resign(ctx)
}

// takeSession prefers the session that was used last, so one goroutine's writes share an order.
func (l *link) takeSession() *session {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	last := len(l.idle) - 1
	if last < 0 {
		return newSession(l)
	}
	taken := l.idle[last]
	l.idle = l.idle[:last]
	return taken
}

func (l *link) returnSession(s *session) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.idle = append(l.idle, s)
}
