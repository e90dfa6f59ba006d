package server

import (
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
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// settlePatience is how long a spooler waits for another process that is adopting or compacting the store.
const settlePatience = 10 * time.Minute

func quickRetries() backoff.RetryOption {
	return backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 10 * time.Millisecond, MaxInterval: time.Second, Multiplier: 1.5, RandomizationFactor: 0.5,
	})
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
	names, err := head.History().Store().Plain().Children(ctx, "")
	return len(names) == 0, err
}

// Head usually returns the newest version. If that lacks metadata, the first task to notice has the
// store adopted or compacted.
func (h *herald) Head(ctx context.Context) (*manifest.Snapshot, error) {
	settled, err := owner.Settled(ctx, h.store)
	if err != nil {
		return nil, err
	}
	head, err := loadHead(ctx, h.store)
	if err == nil && settled {
		if current, err := isCurrent(ctx, head); err != nil || current {
			return head, err
		}
	}
	if err == nil && h.isOutOfReach(ctx) {
		return head, nil // that journald compacts by itself
	}
	err = throughOwner(ctx, h.store, func(service api.JournalServiceClient) error {
		status, err := service.Status(ctx, &api.StatusRequest{LookForEdits: head != nil && settled})
		if err != nil || !status.WaitingMetadata {
			return err
		}
		before := status.Version
		err = compact(ctx, service, &api.CompactRequest{}, func(*api.CompactResponse) error { return nil })
		if status, _ = service.Status(ctx, &api.StatusRequest{}); status.GetVersion() > before {
			return nil // what failed after the swap, such as another task's spool, is not this task's failure
		}
		return err
	})
	if held, ok := errors.AsType[*owner.HeldError](err); ok && head != nil {
		h.outOfReach.Store(held.Record.ID, true)
	} else if err != nil {
		return nil, err
	}
	return loadHead(ctx, h.store)
}

func (h *herald) isOutOfReach(ctx context.Context) bool {
	record, err := owner.Find(ctx, h.store)
	if err != nil || record == nil {
		return false
	}
	_, known := h.outOfReach.Load(record.ID)
	return known
}

// throughOwner makes calls to a store's owner, which this process is for the while if there is none.
// The error wraps an [*owner.HeldError] if a journald is alive but out of reach.
func throughOwner(ctx context.Context, store storage.Store, call func(api.JournalServiceClient) error) error {
	_, err := backoff.Retry(ctx, func() (none struct{}, _ error) {
		err := tryOwner(ctx, store, call)
		if held, ok := errors.AsType[*owner.HeldError](err); ok && !held.Record.Transient {
			if _, routeErr := wire.RouteTo(held.Record); errors.Is(routeErr, wire.ErrOutOfReach) || !held.Record.Local() && greet(ctx, held.Record) != nil {
				return none, backoff.Permanent(fault.Denied.Errorf("%w; it cannot be reached from here", held))
			}
		} else if !ok && !errors.Is(err, fault.Unavailable) {
			return none, backoff.Permanent(err)
		}
		return none, err
	}, quickRetries(), backoff.WithMaxElapsedTime(settlePatience))
	return err
}

func tryOwner(ctx context.Context, store storage.Store, call func(api.JournalServiceClient) error) error {
	ask := func(record *owner.Record) error {
		conn, _, err := wire.Greet(ctx, record)
		if err != nil {
			return err
		}
		defer conn.Close()
		return wire.Error(call(api.NewJournalServiceClient(conn)))
	}
	record, err := owner.Find(ctx, store)
	if err != nil {
		return err
	}
	if record != nil {
		if err := ask(record); !errors.Is(err, fault.Unavailable) {
			return err
		}
	}
	s, err := Start(ctx, store, Options{Transient: true})
	if err != nil {
		return err
	}
	return errors.Join(ask(s.Record()), s.Close(context.WithoutCancel(ctx), false))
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

// herald is a spooler's way to the store's owner.
type herald struct {
	store storage.Store
	// outOfReach has the ids of journalds that were alive, but could not be asked for metadata.
	outOfReach sync.Map

	mu sync.Mutex
	// silent is an owner that could not be reached, and took no spool for a whole lease.
	silent string
}

// Tell sees to it that an owner, if there is one, has taken a spool.
func (h *herald) Tell(ctx context.Context, number uint64) error {
	began, tried := time.Now(), ""
	_, err := backoff.Retry(ctx, func() (none struct{}, _ error) {
		// With no owner, the next one takes the inbox before any other write.
		record, err := owner.Find(ctx, h.store)
		if err != nil || record == nil || h.isSilent(record.ID, time.Since(began) > record.Lease) {
			return none, backoff.Permanent(err)
		}
		if tried != record.ID {
			tried = record.ID
			if greet(ctx, record) == nil { // which has it look in the inbox
				return none, nil
			}
		}
		if ingested, err := journal.Ingested(ctx, h.store); err != nil || ingested >= number {
			return none, backoff.Permanent(err)
		}
		return none, fault.Unavailable
	}, quickRetries(), backoff.WithMaxElapsedTime(0))
	return err
}

func greet(ctx context.Context, record *owner.Record) error {
	ctx, cancel := context.WithTimeout(ctx, record.Lease/4)
	defer cancel()
	conn, _, err := wire.Greet(ctx, record)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (h *herald) isSilent(id string, overdue bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if overdue {
		h.silent = id
	}
	return h.silent == id
}
