// Package server is journald without its command line: it owns a store, and serves it over gRPC.
//
// It always listens on a Unix socket, and on TCP if asked to: in plain text on loopback, and with TLS
// beyond. Every call needs the token, which only those who may write the store can read.
package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Options configure a server. The zero value serves this host alone, and compacts only when it must.
type Options struct {
	Network
	// Transient marks an owner that leaves once its own work is done.
	Transient bool
	// IdleCompaction is how long after the last write a compaction starts by itself.
	IdleCompaction time.Duration
	// MaxLogBytes bounds the log.
	MaxLogBytes int64
	// LogDir, Lease and AbandonLog are as in [owner.Options].
	LogDir, AbandonLog string
	Lease              time.Duration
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

	closing  sync.Once
	closeErr error
}

// Start becomes a store's owner, and serves it. It fails with an [*owner.HeldError] if another is alive.
func Start(ctx context.Context, store storage.Store, options Options) (_ *Server, err error) {
	if err := plainview.Prepare(ctx, store, vfs.OS); err != nil {
		return nil, err
	}
	s, service := &Server{}, &fronted{service: &service{store: store, ready: make(chan struct{})}}
	// It answers before it claims, so that a rival sees it alive while it recovers.
	if s.transport, err = listen(options.Network, service); err != nil {
		return nil, err
	}
	s.claim, err = owner.Claim(ctx, store, owner.Options{
		Endpoint: s.endpoint, LogDir: options.LogDir, Lease: options.Lease, Transient: options.Transient, AbandonLog: options.AbandonLog,
	})
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	settings := engine.Options{Idle: options.IdleCompaction, MaxLogBytes: options.MaxLogBytes}
	settings.Journal.Salvage = options.SalvageLog
	if o := options.Observer; o != nil {
		settings.Journal.Synced, settings.Journal.Acknowledged, settings.Compacted = o.Synced, o.Acknowledged, o.Compacted
	}
	if s.engine, err = engine.Open(ctx, store, s.claim, settings); err != nil {
		return nil, errors.Join(err, s.claim.Release(context.WithoutCancel(ctx)), s.stop())
	}
	s.record = s.claim.Record()
	service.open(options.Front, s.guard, s.engine.Head(), s.engine)
	go func() {
		// An owner that can do no more makes way at once, also inside a program that goes on.
		<-s.Stopped()
		_ = s.Close(context.WithoutCancel(ctx), false)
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
	s, service := &Server{}, &fronted{service: &service{store: store, ready: make(chan struct{})}}
	if s.transport, err = listen(network, service); err != nil {
		return nil, err
	}
	s.record = owner.Private(store, s.endpoint)
	service.open(network.Front, s.guard, head, nil)
	return s, nil
}

// Record says how to reach the server.
func (s *Server) Record() *owner.Record { return s.record }

// Stopped is closed once the server can do no more, because it was replaced, detached, or its log
// failed. [Server.Err] then says why.
func (s *Server) Stopped() <-chan struct{} {
	if s.engine == nil {
		return nil
	}
	return s.engine.Journal().Failed()
}

// Err returns why the server has stopped, or nil.
func (s *Server) Err() error {
	if s.engine == nil {
		return nil
	}
	return s.engine.Journal().Err()
}

// Close stops serving, compacts if asked to, and gives up the store. Clients resend what was not
// acknowledged to the next owner.
func (s *Server) Close(ctx context.Context, compact bool) error {
	s.closing.Do(func() { s.closeErr = s.close(ctx, compact) })
	return s.closeErr
}

func (s *Server) close(ctx context.Context, compact bool) error {
	if s.engine == nil {
		return s.stop()
	}
	// The sockets stay until the end, or a successor would take this owner for dead.
	s.drain()
	var err error
	if compact && s.Err() == nil && !s.engine.AwaitsParts() {
		_, err = s.engine.Compact(ctx, nil, nil)
	}
	// Closing the engine marks the claim drained, if it is.
	return errors.Join(err, s.engine.Close(), s.claim.Release(context.WithoutCancel(ctx)), s.stop())
}
