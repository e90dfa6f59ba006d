// Package server is journald without its command line: it owns a store, and serves it over gRPC.
//
// It always listens on a Unix socket, and on TCP if it is told to or another host asks for it: in plain text on loopback, and with TLS
// beyond. Every call needs the token, which only those who may write the store can read.
package server

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Options configure a server. The zero value serves this host alone, and compacts only when it must.
type Options struct {
	Network
	// Transient marks an owner that leaves once its own work is done.
	Transient bool
	// HandsOver has an owner without clients stop when another host asks for the store.
	HandsOver bool
	// UntilClosed has it stop when its last client leaves, or else once the writes which that one left are compacted.
	UntilClosed bool
	// IdleCompaction is how long after the last write a compaction starts by itself.
	IdleCompaction time.Duration
	// MaxLogBytes bounds the log.
	MaxLogBytes int64
	// These are as in [owner.Options].
	LogDir, AbandonLog, Messages string
	Watched                      bool
	Overdue                      uint64
	Lease                        time.Duration
	// SalvageLog drops the log from its first damage on.
	SalvageLog bool
	// Observer, if set, is told what the owner does.
	Observer Observer
}

// Observer has the hooks of the same names in [engine.Options].
type Observer interface {
	Synced(took time.Duration)
	Acknowledged(bytes int, took time.Duration, code uint32)
	Compacted(*api.Compaction, error)
}

// Server is a running service.
type Server struct {
	*transport
	record *owner.Record
	// Unset in a server that only reads.
	claim  *owner.Claimed
	engine *engine.Engine
	// spooler is set in a server that spools.
	spooler *spool.Spooler

	untilClosed bool
	// dismissed says that a client has left, so that the server need not wait for its first.
	dismissed atomic.Bool
	// confirmedToLeave is when the compaction of a client that is leaving found that this is still the owner.
	confirmedToLeave atomic.Pointer[time.Time]
	// servingSince is nil until the engine is open.
	servingSince atomic.Pointer[time.Time]

	resigning, stopping sync.Once
	resignErr, stopErr  error
	// resigned is closed once the server has let go of the store, and cause says why unless it was meant to.
	resigned chan struct{}
	cause    error
}

// Start becomes a store's owner, and serves it. It fails with an [*owner.HeldError] if another is alive.
func Start(ctx context.Context, store storage.Store, options Options) (_ *Server, err error) {
	ctx, opened := storage.ShareReads(ctx)
	defer opened()
	s := &Server{untilClosed: options.UntilClosed, resigned: make(chan struct{})}
	service := &fronted{service: &service{store: store, ready: make(chan struct{}), leave: s.leave}}
	// It answers before it claims, so that a rival sees it alive while it recovers.
	if s.transport, err = listen(options.Network, service); err != nil {
		return nil, err
	}
	s.claim, err = engine.Take(ctx, store, owner.Options{
		Endpoint: s.endpoint, LogDir: options.LogDir, Lease: options.Lease, Transient: options.Transient, AbandonLog: options.AbandonLog,
		Messages: options.Messages, Watched: options.Watched, Overdue: options.Overdue,
	})
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	s.record = s.claim.Record()
	s.guard.claim.Store(s.claim)
	if s.record.OpensOnRequest || options.HandsOver {
		go s.answerRequest(s.closing, options) // Other hosts can then wait for the recovery, as this one's clients do.
	}
	settings := engine.Options{Idle: options.IdleCompaction, MaxLogBytes: options.MaxLogBytes}
	settings.Journal.Salvage, settings.Journal.PooledData = options.SalvageLog, true
	if o := options.Observer; o != nil {
		settings.Journal.Synced, settings.Journal.Acknowledged, settings.Compacted = o.Synced, o.Acknowledged, o.Compacted
	}
	if s.engine, err = engine.Open(ctx, store, s.claim, settings); err != nil {
		return nil, errors.Join(err, s.claim.Release(storage.Afresh(context.WithoutCancel(ctx))), s.stop())
	}
	log := s.engine.Journal()
	s.claim.RestWhen(func() bool { return len(log.KeptJobs()) == 0 && !log.HasWork() && log.Err() == nil })
	service.compact = s.compact
	service.open(options.Front, s.guard, s.engine.Head(), s.engine)
	s.servingSince.Store(new(time.Now()))
	if s.untilClosed {
		go s.stopWhenDone(s.closing)
	}
	go func() {
		// An owner that can do no more makes way at once, also inside a program that goes on.
		<-log.Failed()
		_ = s.Close(storage.Afresh(context.WithoutCancel(ctx)), false)
	}()
	return s, nil
}

// StartReadOnly serves the versions of a store, without owning it or writing anything.
func StartReadOnly(ctx context.Context, store storage.Store, network Network) (*Server, error) {
	history, err := manifest.Open(ctx, store)
	if err != nil {
		return nil, err
	}
	head, err := history.Head(ctx)
	if err != nil {
		return nil, err
	}
	s, service := &Server{}, &fronted{service: &service{store: store, exports: network.Exports, ready: make(chan struct{})}}
	if s.transport, err = listen(network, service); err != nil {
		return nil, err
	}
	s.record = owner.Private(store, s.endpoint)
	service.open(network.Front, s.guard, head, nil)
	return s, nil
}

// Record says how to reach the server.
func (s *Server) Record() *owner.Record { return s.record }

// Socket returns the path of the server's Unix socket, and its token.
func (s *Server) Socket() (path, token string) { return s.record.Socket, s.record.Token }

// Stopped is closed once an owner has let go of the store: because it was replaced or detached, because its
// log failed, or because it was done. [Server.Err] then says why, and is nil for the last.
func (s *Server) Stopped() <-chan struct{} { return s.resigned }

// Err returns why the server can do no more, or nil.
func (s *Server) Err() error {
	if s.engine == nil {
		return nil
	}
	select {
	case <-s.resigned:
		return s.cause
	default:
		return s.engine.Journal().Err()
	}
}

// Close stops serving, compacts if asked to, and gives up the store. Clients resend what was not
// acknowledged to the next owner.
func (s *Server) Close(ctx context.Context, compact bool) error {
	// The sockets stay until the end, or a successor would take this owner for dead.
	err := s.resign(ctx, compact)
	s.stopping.Do(func() {
		if s.stopErr = s.stop(); s.spooler != nil {
			_ = s.spooler.Close(context.WithoutCancel(ctx)) // Its writes are durable without that.
		}
	})
	return errors.Join(err, s.stopErr)
}

// resign ends all calls and lets go of the store. Afterwards this process touches neither of its folders.
func (s *Server) resign(ctx context.Context, compact bool) error {
	if s.engine == nil {
		return nil
	}
	s.resigning.Do(func() {
		defer close(s.resigned)
		s.drain()
		var err error
		// A client that has just compacted and left should not wait for a second look at the store.
		done := s.dismissed.Load() && s.engine.Status().Complete
		if compact && !done && s.Err() == nil && !s.engine.AwaitsParts() {
			_, err = s.engine.Compact(ctx, nil, nil)
		}
		if s.cause = s.Err(); errors.Is(s.cause, engine.ErrDetached) {
			s.claim.MarkDetached()
		}
		// Closing the engine marks the claim drained, if it is.
		uncancelled := context.WithoutCancel(ctx)
		s.resignErr = errors.Join(err, s.engine.Close(), s.claim.Release(uncancelled), s.engine.AwaitPublished(uncancelled))
	})
	return s.resignErr
}
