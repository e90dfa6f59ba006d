package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	maxAttempts = 12
	firstPause  = 25 * time.Millisecond
	longPause   = 5 * time.Second
	// An attempt counts as stalled after attemptTime, plus its bytes at slowestRate a second.
	attemptTime = time.Minute
	slowestRate = 64 << 10
	// assumedSize stands in for the size of an object that is copied unseen.
	assumedSize = 64 << 20
)

var (
	errCondition = errors.New("the key has changed")
	errPastEnd   = errors.New("the range is past the end")
	// signature is the secret of an Azure SAS token, which a network error quotes as part of the URL.
	signature = regexp.MustCompile(`sig=[^&\s"]+`)
)

// service is a driver with retries, and with errors that mean the same in every cloud.
type service struct {
	Config
	journalPrefix string
	probed        atomic.Pointer[abilities]
}

// pause returns how long a wait that usually takes so long should be.
func (s *service) pause(usual time.Duration) time.Duration {
	if s.NoPauses {
		return 0
	}
	return usual
}

// try repeats a request for a key, of about so many bytes, until it succeeds or fails for good.
// The error matches fs.ErrNotExist, errCondition or errPastEnd where the service said so.
func (s *service) try(ctx context.Context, key string, bytes int64, request func(context.Context) error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: s.pause(firstPause), RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: s.pause(longPause)}
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		attempt, cancel := context.WithTimeout(ctx, attemptTime+time.Duration(bytes/slowestRate)*time.Second)
		defer cancel()
		if err = ctx.Err(); err == nil {
			err = request(attempt)
		}
		if err != nil && !s.transient(err) {
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxAttempts), backoff.WithMaxElapsedTime(0))
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return s.explain(s.URL+key, err)
}

func (s *service) transient(err error) bool {
	status, code := s.Driver.Reply(err)
	switch {
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return true
	case status >= http.StatusInternalServerError:
		return status != http.StatusNotImplemented
	case status == http.StatusOK: // a reply that broke off, or a copy that failed after its headers
		return true
	case status != 0:
		return code == Redirected || code == "ConditionalRequestConflict" || code == "OperationAborted" || code == "RequestTimeout"
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return !lookup.IsNotFound
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// explain never wraps the cause: a missing credentials file, say, must not match fs.ErrNotExist.
func (s *service) explain(name string, err error) error {
	status, code := s.Driver.Reply(err)
	cause := signature.ReplaceAllString(err.Error(), "sig=...")
	switch {
	case code == "NoSuchBucket", code == "ContainerNotFound":
		return s.noBucket()
	case status == http.StatusNotFound:
		return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case status == http.StatusPreconditionFailed, code == "BlobAlreadyExists", errors.Is(err, errCondition):
		return fault.Conflict.Errorf("%s: %w", name, errCondition)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return fault.Internal.Errorf("%s: %w", name, errPastEnd)
	case (status == http.StatusUnauthorized || status == http.StatusForbidden) && s.Driver.Quirks().Unsigned:
		return fault.Denied.Errorf("%s: %w; no credentials were given or found, and the bucket is not open to everyone for this (%s)", name, fs.ErrPermission, cause)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.Denied.Errorf("%s: %w; check the credentials and the bucket's policy (%s)", name, fs.ErrPermission, cause)
	case status == http.StatusMovedPermanently:
		return fault.Invalid.Errorf("%s is in another region: set AWS_REGION to the bucket's (%s)", s.URL, cause)
	case status == http.StatusNotImplemented:
		return fault.Unsupported.Errorf("%s: the service lacks a request that the journal needs (%s)", name, cause)
	}
	return fault.Internal.Errorf("a request for %s failed: %s", name, cause)
}

func (s *service) noBucket() error {
	return fault.NotFound.Errorf("the bucket %s does not exist: create it, or check the endpoint", s.URL)
}

// changed reports whether a key was not as a request expected it.
func changed(err error) bool { return errors.Is(err, errCondition) || errors.Is(err, fs.ErrNotExist) }

func (s *service) conflict(key string) error {
	return fault.Conflict.Errorf("another program changed or removed %s%s", s.URL, key)
}

func (s *service) stat(ctx context.Context, key string) (Object, error) {
	return share(ctx, s, "stat", key, func(ctx context.Context) (found Object, err error) {
		err = s.try(ctx, key, 0, func(ctx context.Context) (err error) {
			found, err = s.Driver.Stat(ctx, key)
			return err
		})
		return found, err
	})
}

func (s *service) put(ctx context.Context, key string, data *Upload, when Condition) (stored Object, err error) {
	defer storage.OutdateReads(ctx)
	err = s.try(ctx, key, data.Size, func(ctx context.Context) (err error) {
		stored, err = s.Driver.Put(ctx, key, data, when)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = s.noBucket()
	}
	return stored, err
}

func (s *service) copy(ctx context.Context, source Object, key string, when Condition) error {
	defer storage.OutdateReads(ctx)
	storage.BehindOf(ctx).Await(source.Key)
	return s.try(ctx, source.Key, max(source.Size, assumedSize), func(ctx context.Context) error { return s.Driver.Copy(ctx, source, key, when) })
}

func (s *service) remove(ctx context.Context, key, version string) error {
	defer storage.OutdateReads(ctx)
	storage.BehindOf(ctx).Await(key)
	err := s.try(ctx, key, 0, func(ctx context.Context) error { return s.Driver.Remove(ctx, key, version) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// page is part of a listing, with the token of the next part.
type page struct {
	objects []Object
	next    string
}

func (s *service) list(ctx context.Context, prefix, delimiter, token string) (page, error) {
	if token != "" { // A long listing must not stay in memory.
		ctx = storage.Afresh(ctx)
	}
	return share(ctx, s, "list"+delimiter, prefix, func(ctx context.Context) (found page, err error) {
		err = s.try(ctx, prefix, 0, func(ctx context.Context) (err error) {
			found.objects, found.next, err = s.Driver.List(ctx, prefix, delimiter, token)
			return err
		})
		if errors.Is(err, fs.ErrNotExist) {
			err = s.noBucket()
		}
		return found, err
	})
}

// each calls visit for all that a listing holds, in the service's order.
func (s *service) each(ctx context.Context, prefix, delimiter string, visit func(Object) error) error {
	for token, more := "", true; more; more = token != "" {
		found, err := s.list(ctx, prefix, delimiter, token)
		for i := 0; err == nil && i < len(found.objects); i++ {
			err = visit(found.objects[i])
		}
		if err != nil {
			return err
		}
		token = found.next
	}
	return nil
}
