package client

import (
	"cmp"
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

// leavePatience is how long Close waits for a journald that exits with its last client.
const leavePatience = 3 * time.Second

var errClosed = fault.Invalid.Errorf("the store is closed")

// link keeps a connection to whoever owns a store.
type link struct {
	files storage.Store
	settings

	current atomic.Pointer[connection]
	closed  atomic.Bool
	// connecting is a lock that a context can give up on. It guards seeker, journal and own.
	connecting chan struct{}
	seeker     wire.Seeker
	// journal is the id of the journal that this link first found, and that its handles and sessions belong to.
	journal uint64
	own     Server
	owning  atomic.Bool

	writing chan struct{}
	mutex   sync.Mutex
	idle    []*session
}

func newLink(files storage.Store, chosen settings) *link {
	l := &link{files: files, settings: chosen, connecting: make(chan struct{}, 1), writing: make(chan struct{}, maxWriting)}
	l.seeker = wire.Seeker{Store: files, Hello: &api.HelloRequest{MayOwn: l.start != nil}}
	if l.start != nil {
		l.seeker.Become = l.becomeOwner
	}
	return l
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
	conn, err := l.find(ctx)
	if errors.Is(err, wire.ErrOutOfReach) {
		return nil, final{err}
	} else if err != nil {
		return nil, err
	}
	if l.journal = cmp.Or(l.journal, conn.Hello.Journal); l.journal != conn.Hello.Journal {
		_, _ = conn.Close(), l.resign(ctx) // Neither has been used.
		return nil, owner.Replaced(l.files.Location())
	}
	l.seeker.Rejoins = true
	c := &connection{service: api.NewJournalServiceClient(conn), closed: make(chan struct{})}
	c.mark.Store(&conn.Hello.Mark)
	c.close = sync.OnceFunc(func() {
		_ = conn.Close()
		close(c.closed)
	})
	l.current.Store(c)
	return c, nil
}

func (l *link) find(ctx context.Context) (*wire.Conn, error) {
	if l.spools {
		return l.findSpooler(ctx)
	}
	conn, err := l.seeker.Try(ctx)
	if err == nil && l.own != nil {
		if _, token := l.own.Socket(); token != conn.Record.Token {
			_ = l.resign(ctx) // It was replaced, so its successor has all that it acknowledged.
		}
	}
	return conn, err
}

func (l *link) findSpooler(ctx context.Context) (*wire.Conn, error) {
	if l.start == nil {
		return nil, fault.Invalid.Errorf("client.Spool needs zarrjournal.Open")
	}
	if l.own == nil {
		own, err := l.start(ctx, l.files, ServerSettings{Spools: true, Listen: l.listen})
		if err != nil {
			return nil, err
		}
		l.own = own
	}
	conn, _, err := wire.Greet(ctx, l.ownRecord())
	return conn, err
}

func (l *link) becomeOwner(ctx context.Context, overdue uint64) (*owner.Record, error) {
	_ = l.resign(ctx) // If there is one, it has stopped answering.
	own, err := l.start(ctx, l.files, ServerSettings{Compacts: l.compacts, Listen: l.listen, Overdue: overdue})
	if err != nil {
		return nil, err
	}
	l.own = own
	l.owning.Store(true)
	return l.ownRecord(), nil
}

func (l *link) ownRecord() *owner.Record {
	socket, token := l.own.Socket()
	return owner.Private(l.files, owner.Endpoint{Socket: socket, Token: token})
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

// close fails the calls that are under way, and all later ones.
func (l *link) close(ctx context.Context) error {
	l.closed.Store(true)
	l.connecting <- struct{}{}
	defer func() { <-l.connecting }()
	if c := l.current.Load(); c != nil {
		if c.usable() && l.own == nil {
			leaving, cancel := context.WithTimeout(ctx, leavePatience)
			defer cancel()
			_, _ = c.service.Leave(leaving, &api.LeaveRequest{}) // An owner that has not heard this exits later.
		}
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
