package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Parallel requests hide each other's latency, and stay within every service's rate for one prefix.
const Parallel = 64

// Config describes a bucket.
type Config struct {
	Driver Driver
	// URL is the bucket's, with a final "/".
	URL string
	// Disconnect, if set, is called when the store is closed.
	Disconnect func()
	// SortLimit is how many keys are sorted in memory, where a service does not list in byte order.
	// A folder with more is listed one subfolder at a time. The default is 250,000.
	SortLimit int
	// NoPauses leaves out the waits between requests, for a simulation.
	NoPauses bool
}

type store struct {
	*service
	plain, journal *area
	probing        sync.Mutex
	// removeProbe is set if Init has left its objects behind.
	removeProbe atomic.Pointer[func()]
}

// Open returns the store whose plain view is below a path of a bucket. It makes no request.
func Open(config Config, path string) storage.Store {
	config.SortLimit = cmp.Or(config.SortLimit, 250_000)
	shared := &service{Config: config, journalPrefix: path + storage.JournalSuffix + "/"}
	return &store{
		service: shared,
		plain:   &area{service: shared, prefix: path + "/"},
		journal: &area{service: shared, prefix: shared.journalPrefix},
	}
}

func (s *store) Location() string      { return s.plain.Name("") }
func (s *store) Plain() storage.Area   { return storage.WithoutJournals(s.plain) }
func (s *store) Journal() storage.Area { return s.journal }

func (s *store) Traits() storage.Traits {
	return storage.Traits{Medium: storage.InBucket, SlowRequests: true, WeakConditions: !s.can().guardsCopies || !s.can().guardsDeletes, Parallel: Parallel}
}

func (s *store) Enclosing(ctx context.Context) (string, error) {
	whole := &area{service: s.service}
	folder, found, err := storage.OutermostAbove(ctx, strings.TrimSuffix(s.plain.prefix, "/"), func(ctx context.Context, key string) error {
		_, err := whole.Stat(ctx, key)
		return err
	})
	if !found {
		return "", err
	}
	return whole.Name(folder), err
}

// Sync only waits, since an object is durable once its request returns.
func (s *store) Sync(ctx context.Context) error {
	return cmp.Or(storage.BehindOf(ctx).Wait(), ctx.Err())
}

func (s *store) Close() error {
	if s.tidyProbe(); s.Disconnect != nil {
		s.Disconnect()
	}
	return nil
}

func (s *store) Create(ctx context.Context, key string, data []byte, _ storage.Access) error {
	if err := errors.Join(storage.CheckCreateKey(key), ctx.Err()); err != nil {
		return err
	}
	_, putErr := s.put(ctx, s.journal.prefix+key, uploadOf(data), Condition{Absent: true})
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
		_, err = s.put(ctx, key, uploadOf(data), Condition{})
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
	if behind := storage.BehindOf(ctx); behind != nil && body.spill == nil {
		return storage.Info{Key: strings.TrimPrefix(key, s.journal.prefix), Size: body.Size, Stamp: body.Stamp()},
			behind.Go(key, body.Size, func(ctx context.Context) error {
				_, err := s.put(ctx, key, body, Condition{})
				return err
			})
	}
	stored, err := s.put(ctx, key, body, Condition{})
	stored.Carried = body.Stamp()
	return s.journal.infoOf(stored), err
}

// atVersion makes a change that needs the version of a key which a caller has described. The error is
// changed if the key is no longer so. A guess saves a request, if the service will check it.
func (s *store) atVersion(ctx context.Context, key string, info storage.Info, mayGuess bool, change func(Object) error) error {
	guess := info.Alias
	if guess == "" && s.can().versionIsMD5 {
		guess = info.Stamp
	}
	if mayGuess && guess != "" {
		if err := change(Object{Key: key, Size: info.Size, Version: guess}); !errors.Is(err, errCondition) {
			return err
		}
	}
	found, err := s.stat(ctx, key)
	if err != nil {
		return err
	}
	if !s.plain.infoOf(found).Matches(info.Size, info.Stamp) {
		return errCondition
	}
	return change(found)
}

func (s *store) Keep(ctx context.Context, plain storage.Info, key string) error {
	if _, err := s.Link(ctx, plain, key); err != nil {
		return err
	}
	err := s.atVersion(ctx, s.plain.prefix+plain.Key, plain, s.can().guardsCopies, func(source Object) error {
		source.Carried = plain.Stamp
		return s.copy(ctx, source, s.journal.prefix+key, Condition{})
	})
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
