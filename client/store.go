// Package client writes and reads journaled Zarr stores.
//
// A [Store] talks to the store's owner: it writes, and reads every acknowledged write. Get one from
// zarrjournal.Open, which needs no service, or from [Connect] beside a running journald. A [History]
// reads versions from the store's files, with no owner and no write permission.
//
// A write is whole, ordered and durable when it returns. If the owner restarts or is replaced, calls
// wait for the next one, and a write that is sent again applies once. Everything is safe for
// concurrent use, and ends with its context. Errors have a kind from package fault.
package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Option adjusts how a store is opened.
type Option func(*settings)

type settings struct {
	compacts  bool
	mustExist bool
	spools    bool
	patience  time.Duration
	listen    string
	storage   storage.Options
	start     func(context.Context, storage.Store, ServerSettings) (Server, error)
}

func settingsOf(options []Option) settings {
	chosen := settings{compacts: true, patience: 5 * time.Minute}
	for _, option := range options {
		option(&chosen)
	}
	return chosen
}

// WithoutCompaction leaves compaction to journald or a later `compact`: neither Close nor idleness starts one.
func WithoutCompaction() Option { return func(s *settings) { s.compacts = false } }

// MustExist refuses to create a store, with [fault.NotFound].
func MustExist() Option { return func(s *settings) { s.mustExist = true } }

// Patience sets how long a call goes on looking for an owner before it fails with
// [fault.Unavailable]. The default is five minutes.
func Patience(limit time.Duration) Option { return func(s *settings) { s.patience = limit } }

// Spool writes straight to the store's inbox, with or without a journald, and leaves the rest to a
// later compaction. It is for zarrjournal.Open. Appends are refused, as are reads of what was spooled,
// and a job lives in this process only.
func Spool() Option { return func(s *settings) { s.spools, s.compacts = true, false } }

// Listen sets where an owner in this process listens for other hosts: a TCP address, or "off" for nowhere. By
// default it opens a port, with TLS, only once a process elsewhere that may write the store asks for it.
func Listen(address string) Option { return func(s *settings) { s.listen = address } }

// StorageOptions gives the settings and credentials of a store in a bucket.
func StorageOptions(options storage.Options) Option { return func(s *settings) { s.storage = options } }

// Server is a service within this process.
type Server interface {
	// Socket returns the path of its Unix socket, and its token.
	Socket() (path, token string)
	Close(ctx context.Context, compact bool) error
}

// ServerSettings say what kind of [Server] a store needs.
type ServerSettings struct {
	// Spools asks for one that writes to the inbox, and not for an owner.
	Spools   bool
	Compacts bool
	Listen   string
	// Overdue is the epoch of an owner that has been silent for too long, or zero.
	Overdue uint64
}

// WithServer gives a way to serve a store within this process. It is for zarrjournal.Open.
func WithServer(start func(context.Context, storage.Store, ServerSettings) (Server, error)) Option {
	return func(s *settings) { s.start = start }
}

// Store is a connection to a store's journal. Its [Tree] has every acknowledged write.
type Store struct {
	*Tree
	*History
	closing sync.Once
}

// Connect opens the store at a path or URL through its running journald, and waits for one that is
// starting or restarting.
func Connect(ctx context.Context, location string, options ...Option) (*Store, error) {
	chosen := settingsOf(options)
	files, err := storage.OpenWith(ctx, location, chosen.storage)
	if err != nil {
		return nil, err
	}
	l := newLink(files, chosen)
	if l.mustExist {
		if err = checkJournal(ctx, files); errors.Is(err, ErrNoJournal) {
			err = nil
		}
	}
	if err == nil {
		err = l.retry(ctx, func(*connection) error { return nil })
	}
	if err != nil {
		return nil, errors.Join(err, l.close(ctx), files.Close())
	}
	return &Store{Tree: liveTree(l, 0), History: &History{files}}, nil
}

// IsOwner reports whether this handle runs the journal, which it does only until Close.
func (s *Store) IsOwner() bool { return s.link.owning.Load() }

// Close compacts, unless the store was opened [WithoutCompaction], and lets go of the store even if
// that fails. Acknowledged writes are safe either way. Closing again does nothing.
func (s *Store) Close(ctx context.Context) (err error) {
	s.closing.Do(func() {
		if s.link.compacts && !s.link.closed.Load() {
			_, err = s.compact(ctx, &api.CompactRequest{Leaving: true}, nil)
			if reason, _ := fault.ReasonOf(err); reason == fault.JournalReplaced {
				err = nil // Nothing is left to compact.
			}
		}
		err = errors.Join(err, s.link.close(ctx), s.History.Close())
	})
	return err
}

// ErrNoJournal marks a Zarr store that exists, but has no journal and so no versions.
var ErrNoJournal = errors.New("it is an ordinary Zarr store until something writes through zarrjournal")

// checkJournal tells a store without a journal from no store at all.
func checkJournal(ctx context.Context, files storage.Store) error {
	if err := manifest.CheckFormat(ctx, files); !errors.Is(err, fault.NotFound) {
		return err
	}
	if err := storage.CheckOutermost(ctx, files); err != nil {
		return err
	}
	names, err := files.Plain().Children(ctx, "")
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(names, zarr.IsDocument):
		return fault.NotFound.Errorf("%s has no journal: %w", files.Location(), ErrNoJournal)
	}
	if err := storage.CheckFinished(files.Location(), names); err != nil {
		return err
	}
	if used, err := storage.HasFiles(ctx, files.Plain(), ""); err != nil {
		return err
	} else if used {
		return fault.NotFound.Errorf("%s is not a Zarr store: it has no zarr.json, .zgroup or .zarray", files.Location())
	}
	return fault.NotFound.Errorf("there is no store at %s: check the path, or create an array there", files.Location())
}
