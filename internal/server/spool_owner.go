package server

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/wire"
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

// settledHead returns a version that has the store's present metadata. Usually the newest has. Otherwise
// the first task to notice adopts the store or compacts it, as its owner for a moment.
func settledHead(ctx context.Context, store storage.Store) (*manifest.Snapshot, error) {
	return backoff.Retry(ctx, func() (*manifest.Snapshot, error) {
		err := settle(ctx, store)
		if _, held := errors.AsType[*owner.HeldError](err); held || errors.Is(err, fault.Unavailable) {
			return nil, err
		}
		var head *manifest.Snapshot
		if err == nil {
			head, err = loadHead(ctx, store)
		}
		if err != nil {
			return nil, backoff.Permanent(err)
		}
		return head, nil
	}, quickRetries(), backoff.WithMaxElapsedTime(settlePatience))
}

func settle(ctx context.Context, store storage.Store) error {
	settled, err := owner.Settled(ctx, store)
	if err != nil {
		return err
	}
	head, headErr := loadHead(ctx, store)
	if settled && headErr == nil {
		if current, err := compactor.HasPlainMetadata(ctx, head); err != nil || current {
			return err
		}
	}
	record, err := owner.Find(ctx, store)
	if err != nil {
		return err
	}
	if record != nil {
		if err := compactMetadata(ctx, record); !errors.Is(err, fault.Unavailable) {
			return err
		}
	}
	s, err := Start(ctx, store, Options{Transient: true})
	if held, ok := errors.AsType[*owner.HeldError](err); ok && !held.Record.Transient && record != nil && held.Record.ID == record.ID && headErr == nil {
		return nil // a journald that is out of reach compacts by itself
	}
	if err != nil {
		return err
	}
	return errors.Join(compactMetadata(ctx, s.Record()), s.Close(context.WithoutCancel(ctx), false))
}

// compactMetadata has an owner compact if metadata is waiting. It is fault.Unavailable if that is out of reach.
func compactMetadata(ctx context.Context, record *owner.Record) error {
	conn, _, err := wire.Greet(ctx, record)
	if err != nil {
		return fault.Unavailable.Errorf("%s", err.Error())
	}
	defer conn.Close()
	service := api.NewJournalServiceClient(conn)
	status, err := service.Status(ctx, &api.StatusRequest{})
	if err != nil || !status.WaitingMetadata {
		return wire.Error(err)
	}
	progress, err := service.Compact(ctx, &api.CompactRequest{})
	for err == nil {
		_, err = progress.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return wire.Error(err)
}

// herald sees to it that an owner, if there is one, has taken a spool before its write returns.
type herald struct {
	store storage.Store

	mu sync.Mutex
	// silent is an owner that could not be reached, and took no spool for a whole lease.
	silent string
}

func (h *herald) tell(ctx context.Context, number uint64) error {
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
