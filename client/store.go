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
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/manifest"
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
	become    func(ctx context.Context, files storage.Store, compacts bool) (Owner, error)
	spooler   func(ctx context.Context, files storage.Store) (Owner, error)
}

// WithoutCompaction leaves compaction to journald or a later `compact`: neither Close nor idleness starts one.
func WithoutCompaction() Option { return func(s *settings) { s.compacts = false } }

// MustExist refuses to create a store, with [fault.NotFound].
func MustExist() Option { return func(s *settings) { s.mustExist = true } }

// Patience sets how long a call goes on looking for an owner before it fails with
// [fault.Unavailable]. The default is two minutes.
func Patience(limit time.Duration) Option { return func(s *settings) { s.patience = limit } }

// Spool writes straight to the store's inbox, with or without a journald, and leaves the rest to a
// later compaction. It is for zarrjournal.Open. Appends are refused, as are reads of what was spooled,
// and a job lives in this process only.
func Spool() Option { return func(s *settings) { s.spools, s.compacts = true, false } }

// Owner is a journal's owner within this process.
type Owner interface {
	Record() *owner.Record
	Close(ctx context.Context, compact bool) error
}

// WithOwner gives a way to become the owner of a store that has none. It is for zarrjournal.Open.
func WithOwner(become func(ctx context.Context, files storage.Store, compacts bool) (Owner, error)) Option {
	return func(s *settings) { s.become = become }
}

// WithSpooler gives a way to serve [Spool] within this process. It is for zarrjournal.Open.
func WithSpooler(start func(ctx context.Context, files storage.Store) (Owner, error)) Option {
	return func(s *settings) { s.spooler = start }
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
	files, err := storage.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	l := &link{
		files: files, settings: settings{compacts: true, patience: 2 * time.Minute},
		connecting: make(chan struct{}, 1), writing: make(chan struct{}, maxWriting),
	}
	for _, option := range options {
		option(&l.settings)
	}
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
			_, err = s.Compact(ctx)
		}
		err = errors.Join(err, s.link.close(ctx), s.History.Close())
	})
	return err
}

// ErrNoJournal marks a Zarr store that exists, but has no journal and so no versions.
var ErrNoJournal = errors.New("it is a plain Zarr store until something writes through zarrjournal")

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
	case len(names) > 0:
		return fault.NotFound.Errorf("%s is not a Zarr store: it has no zarr.json, .zgroup or .zarray", files.Location())
	}
	return fault.NotFound.Errorf("there is no store at %s: check the path, or create an array there", files.Location())
}
