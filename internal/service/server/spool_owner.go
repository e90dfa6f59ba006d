package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// ownerPatience is how long a spooler waits for an owner that is busy, such as with adopting the store.
	ownerPatience = 10 * time.Minute
	// reachPatience is how long it tries to connect to one that is alive, only to learn its metadata.
	reachPatience = 3 * time.Second
)

// spoolOwner is a spooler's way to the store's owner. It implements package spool's Owner.
type spoolOwner struct {
	store storage.Store
	// network is that of an owner in this process.
	network Network
	// outOfReach has the ids of owners that were alive, but could not be asked for metadata.
	outOfReach sync.Map
}

// persist calls try until it does not fail with fault.Unavailable.
func persist(ctx context.Context, try func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, MaxInterval: 250 * time.Millisecond, Multiplier: 1.5, RandomizationFactor: 0.5}
	_, err := backoff.Retry(ctx, func() (none struct{}, _ error) {
		err := try()
		if err != nil && (!errors.Is(err, fault.Unavailable) || errors.Is(err, wire.ErrOutOfReach)) {
			return none, backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(ownerPatience))
	return err
}

func loadHead(ctx context.Context, store storage.Store) (*manifest.Snapshot, error) {
	history, err := manifest.Open(ctx, store)
	if err != nil {
		return nil, err
	}
	return history.Head(ctx)
}

// isCurrent reports whether a version has the plain view's metadata, which a new store has none of.
func isCurrent(ctx context.Context, head *manifest.Snapshot) (bool, error) {
	if head.Documents != nil {
		return plainview.HasPlainMetadata(ctx, head)
	}
	used, err := storage.HasFiles(ctx, head.History().Store().Plain(), "")
	return !used, err
}

// Head usually returns the newest version. If that lacks metadata, or has an earlier format, the first task to
// notice has the store adopted, migrated or compacted.
func (o *spoolOwner) Head(ctx context.Context) (*manifest.Snapshot, error) {
	last, err := owner.Last(ctx, o.store)
	if err != nil {
		return nil, err
	}
	head, err := loadHead(ctx, o.store)
	usable := err == nil && !last.Detached && head.History().Format() == manifest.Format
	if usable && last.Left {
		if current, err := isCurrent(ctx, head); err != nil || current {
			return head, err
		}
	}
	var watch owner.Watch
	began := time.Now()
	// An owner that cannot be reached compacts by itself, and spools need no connection.
	isOutOfReach := func() bool {
		record, _ := watch.Find(ctx, o.store)
		if record == nil || !usable {
			return false
		}
		if watch.Alive() && time.Since(began) > reachPatience {
			o.outOfReach.Store(record.ID, true)
		}
		_, known := o.outOfReach.Load(record.ID)
		return known
	}
	if !last.Left && isOutOfReach() {
		return head, nil
	}
	err = o.call(ctx, isOutOfReach, func(service api.JournalServiceClient) error {
		return commitMetadata(ctx, service, head != nil && last.Left)
	})
	if errors.Is(err, wire.ErrOutOfReach) && usable {
		if record, _ := watch.Find(ctx, o.store); record != nil {
			o.outOfReach.Store(record.ID, true)
		}
	} else if err != nil {
		return nil, err
	}
	if head, err = loadHead(ctx, o.store); err == nil && head.History().Format() != manifest.Format {
		return nil, fault.Unsupported.Errorf("an earlier release runs the journal of %s, and would not see these spools: stop or upgrade it", o.store.Location())
	}
	return head, err
}

// commitMetadata has an owner compact, if metadata is waiting that spoolers cannot see.
func commitMetadata(ctx context.Context, service api.JournalServiceClient, lookForEdits bool) error {
	status, err := service.Status(ctx, &api.StatusRequest{LookForEdits: lookForEdits})
	if err != nil || !status.WaitingMetadata {
		return err
	}
	before := status.Version
	err = compact(ctx, service, &api.CompactRequest{}, func(*api.CompactResponse) error { return nil })
	if status, _ = service.Status(ctx, &api.StatusRequest{}); status.GetVersion() > before {
		return nil // What failed after the swap, such as another task's spool, is not this task's failure.
	}
	return err
}

// call makes calls to the store's owner, which this process is for the while if there is none. After each failure
// to connect it asks giveUp, which may be nil, whether to fail with [wire.ErrOutOfReach].
func (o *spoolOwner) call(ctx context.Context, giveUp func() bool, calls func(api.JournalServiceClient) error) error {
	var own *Server
	seeker := &wire.Seeker{Store: o.store, Become: func(ctx context.Context, overdue uint64) (_ *owner.Record, err error) {
		if own, err = Start(ctx, o.store, Options{Network: o.network, Transient: true, Watched: true, Overdue: overdue}); err != nil {
			return nil, err
		}
		return own.Record(), nil
	}}
	return persist(ctx, func() error {
		conn, err := seeker.Try(ctx)
		if err == nil {
			err = wire.Error(calls(api.NewJournalServiceClient(conn)))
			_ = conn.Close()
		} else if reason, _ := fault.ReasonOf(err); reason == fault.OwnerUnreachable && giveUp != nil && giveUp() {
			err = errors.Join(err, wire.ErrOutOfReach)
		}
		if own != nil {
			err, own = errors.Join(err, own.Close(context.WithoutCancel(ctx), false)), nil
		}
		return err
	})
}

func compact(ctx context.Context, service api.JournalServiceClient, request *api.CompactRequest, report func(*api.CompactResponse) error) error {
	responses, err := service.Compact(ctx, request)
	for err == nil {
		var response *api.CompactResponse
		if response, err = responses.Recv(); err == nil {
			err = report(response)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Summon needs no connection: an owner looks in the inbox when it starts, and then every second.
func (o *spoolOwner) Summon(ctx context.Context, done func() (bool, error)) error {
	greeting, cancel := context.WithCancel(ctx)
	defer cancel()
	var watch owner.Watch
	var greeted string
	unheard := fault.Unavailable.Errorf("the owner of %s has not answered its inbox", o.store.Location())
	return persist(ctx, func() error {
		record, err := watch.Find(ctx, o.store)
		// In this order, a journal that was removed is not taken for one without an owner.
		if over, doneErr := done(); over || doneErr != nil {
			return doneErr
		}
		if err != nil {
			return err
		}
		if record != nil && watch.Overdue() == 0 {
			if greeted != record.ID {
				greeted = record.ID
				go greet(greeting, record)
			}
			return unheard
		}
		own, err := Start(ctx, o.store, Options{Transient: true, Watched: true, Overdue: watch.Overdue()})
		if _, held := errors.AsType[*owner.HeldError](err); held {
			return unheard
		}
		if err == nil {
			err = own.Close(context.WithoutCancel(ctx), false)
		}
		return cmp.Or(err, unheard)
	})
}

// greet has an owner look in the inbox at once, if it can be reached.
func greet(ctx context.Context, record *owner.Record) {
	if conn, _, err := wire.Greet(ctx, record); err == nil {
		_ = conn.Close()
	}
}
