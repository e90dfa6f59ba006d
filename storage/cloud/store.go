package cloud

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

type store struct {
	*service
	plain, journal *area
	transport      *http.Transport
}

func (s *store) Location() string      { return s.plain.Name("") }
func (s *store) Plain() storage.Area   { return s.plain }
func (s *store) Journal() storage.Area { return s.journal }

func (s *store) Traits() storage.Traits {
	return storage.Traits{Medium: storage.InBucket, SlowRequests: true, Parallel: parallel}
}

// Sync has nothing to do: an object is durable once its request returns.
func (s *store) Sync(ctx context.Context) error { return ctx.Err() }

func (s *store) Close() error {
	s.transport.CloseIdleConnections()
	return nil
}

// Init has no folders to make. It checks that the service honours the conditions that safety rests on.
func (s *store) Init(ctx context.Context) error {
	source := s.journal.prefix + "probe-" + rand.Text()
	target := source + "-target"
	defer func() {
		// A probe that stays behind does no harm.
		_ = errors.Join(s.remove(ctx, source, ""), s.remove(ctx, target, ""))
	}()
	other, err := s.put(ctx, source, uploadOf([]byte("source")), false)
	if err == nil {
		_, err = s.put(ctx, target, uploadOf([]byte("target")), false)
	}
	if err != nil {
		return err
	}
	honoured := func(what string, err error) error {
		if err == nil {
			return fault.Unsupported.Errorf("the service behind %s ignores conditions on %s, so writers could undo each other: upgrade it, or use a folder", s.url, what)
		}
		if errors.Is(err, errCondition) {
			return nil
		}
		return err
	}
	_, err = s.put(ctx, target, uploadOf([]byte("again")), true)
	if err = honoured("writes", err); err != nil || s.bucket.quirks().copiesBlindly {
		return err
	}
	for _, when := range []condition{{absent: true}, {version: other.version}} {
		if err := honoured("copies", s.copy(ctx, other, target, when)); err != nil {
			return err
		}
	}
	return honoured("deletes", s.remove(ctx, target, other.version))
}

func (s *store) Create(ctx context.Context, key string, data []byte, _ storage.Access) error {
	if err := errors.Join(storage.CheckCreateKey(key), ctx.Err()); err != nil {
		return err
	}
	_, putErr := s.put(ctx, s.journal.prefix+key, uploadOf(data), true)
	if putErr == nil {
		return nil
	}
	// A resent request conflicts with its own first attempt.
	stored, err := s.journal.ReadAll(ctx, key)
	switch {
	case err == nil && bytes.Equal(stored, data):
		return nil
	case err == nil:
		return fault.Exists.Errorf("%s: %w", s.journal.Name(key), fs.ErrExist)
	case errors.Is(putErr, fault.Denied), errors.Is(putErr, fault.NotFound):
		return putErr
	}
	return fault.OutcomeUnknown.Errorf("cannot tell whether %s was created: %s", s.journal.Name(key), putErr.Error())
}

func (s *store) Replace(ctx context.Context, key string, data []byte, _ storage.Access) error {
	key, err := s.journal.keyOf(key)
	if err == nil {
		_, err = s.put(ctx, key, uploadOf(data), false)
	}
	return err
}

func (s *store) Put(ctx context.Context, key string, data io.WriterTo) (storage.Info, error) {
	key, err := s.journal.keyOf(key)
	if err != nil {
		return storage.Info{}, err
	}
	body := uploadOf(nil)
	defer body.close()
	if _, err := data.WriteTo(body); err != nil {
		return storage.Info{}, err
	}
	stored, err := s.put(ctx, key, body, false)
	return s.journal.infoOf(stored), err
}

// versionOf returns the version of a key that a caller has described, or else an error that is changed.
func (s *store) versionOf(ctx context.Context, key string, info storage.Info) (object, error) {
	if s.bucket.quirks().stampIsVersion && info.Stamp != "" {
		return object{key: key, size: info.Size, stamp: info.Stamp, version: info.Stamp}, nil
	}
	found, err := s.stat(ctx, key)
	if err == nil && (found.size != info.Size || found.stamp != info.Stamp) {
		err = errCondition
	}
	return found, err
}

func (s *store) Keep(ctx context.Context, plain storage.Info, key string) error {
	if _, err := s.Link(ctx, plain, key); err != nil {
		return err
	}
	source, err := s.versionOf(ctx, s.plain.prefix+plain.Key, plain)
	if err == nil {
		err = s.copy(ctx, source, s.journal.prefix+key, condition{})
	}
	if changed(err) {
		return s.conflict(s.plain.prefix + plain.Key)
	}
	return err
}

func (s *store) Link(_ context.Context, plain storage.Info, key string) (bool, error) {
	return false, errors.Join(storage.CheckKey(plain.Key), storage.CheckKey(key))
}

// Unshare has nothing to do: no two objects share their bytes.
func (s *store) Unshare(_ context.Context, key string) (int64, error) {
	return 0, storage.CheckKey(key)
}

func (s *store) Delete(ctx context.Context, key string) error {
	key, err := s.journal.keyOf(key)
	if err != nil {
		return err
	}
	return s.remove(ctx, key, "")
}

// RemoveJournal takes the manifests first, so that a crash leaves no version whose chunks are gone.
func (s *store) RemoveJournal(ctx context.Context) error {
	for _, folder := range []string{"manifests", ""} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallel)
		for info, err := range s.journal.List(ctx, folder) {
			group.Go(func() error {
				if err != nil {
					return err
				}
				return s.Delete(ctx, info.Key)
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}
