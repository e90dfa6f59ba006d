// Package simbucket is an object store in memory that can fail, pause and count requests, for tests.
// Its stores run the same code as those in a real bucket, down to the single request, and it links no cloud's client.
//
//	b := simbucket.New(simbucket.Options{NewETags: true})
//	b.SetHook(func(request simbucket.Request) error {
//		if request.Count == 7 {
//			return simbucket.LostReply(simbucket.ErrBusy)
//		}
//		return nil
//	})
//	store := b.Open("data.zarr")
//
// It is safe for concurrent use.
package simbucket

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/google/btree"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

// Options describe a service. The zero value is plain S3.
type Options struct {
	// NewETags gives each put and copy an ETag of its own, as S3 does under KMS encryption.
	NewETags bool
	// ConditionsOnPutAlone ignores conditions on a copy's destination and on a delete, and lets a put
	// that names a version through if the key is absent, as MinIO does.
	ConditionsOnPutAlone bool
	// RealFolders goes on listing a folder that was emptied, as SeaweedFS and Azure's hierarchical namespace do.
	RealFolders bool
}

// Kind is a kind of request.
type Kind string

// The kinds of request.
const (
	Head   Kind = "HEAD"
	Get    Kind = "GET"
	List   Kind = "LIST"
	Put    Kind = "PUT"
	Copy   Kind = "COPY"
	Delete Kind = "DELETE"
)

// Mutates reports whether the request can change the bucket.
func (k Kind) Mutates() bool { return k == Put || k == Copy || k == Delete }

// Request is one attempt at a request.
type Request struct {
	Kind Kind
	// Key starts with the store's path. It is a listing's prefix, and a copy's destination.
	Key string
	// Count numbers a view's mutating requests from 1. It is 0 for the others.
	Count int
}

// Hook is called in the caller's goroutine and with no lock held, so it may block or use the bucket.
// The store tries again after [ErrBusy], and gives up after any other error.
type Hook func(Request) error

// ErrBusy is an error for a Hook to return: a status of 503.
var ErrBusy error = status(http.StatusServiceUnavailable)

// LostReply is an error for a Hook to return: the request is carried out, and reports err.
func LostReply(err error) error { return Late(err, func(land func()) { land() }) }

// Late is an error for a Hook to return: the request reports err at once, and is carried out, if its
// condition then holds, whenever the function that hold is given is called.
func Late(err error, hold func(land func())) error { return late{err, hold} }

type late struct {
	error
	hold func(land func())
}

type status int

func (s status) Error() string { return http.StatusText(int(s)) }

// Bucket is one view of a bucket: what one process sees.
type Bucket struct {
	*contents
	before, after atomic.Pointer[Hook]
	count         atomic.Int64

	// alone is held during each request, once [Bucket.OneAtATime] has made it.
	alone *sync.Mutex

	tally     sync.Mutex
	requests  map[Kind]int
	bytesRead atomic.Int64
}

// New returns an empty bucket.
func New(options Options) *Bucket {
	return &Bucket{contents: &contents{options: options, objects: map[string]object{}, listed: btree.NewOrderedG[string](16)}}
}

// View returns another view of the same bucket, with its own hooks and counts.
func (b *Bucket) View() *Bucket { return &Bucket{contents: b.contents} }

// Snapshot returns a new bucket that holds what this one does now, which is what a crash leaves.
func (b *Bucket) Snapshot() *Bucket {
	b.mu.Lock()
	defer b.mu.Unlock()
	return &Bucket{contents: &contents{options: b.options, serial: b.serial, objects: maps.Clone(b.objects), listed: b.listed.Clone()}}
}

// Open returns the store at a path of the bucket, whose location is sim://bucket/path. It makes no request.
func (b *Bucket) Open(path string) storage.Store {
	const sortLimit = 2 * pageSize
	return bucket.Open(bucket.Config{Driver: driver{b}, URL: "sim://bucket/", SortLimit: sortLimit, NoPauses: true}, path)
}

// SetHook sets the hook that sees each of this view's requests first. An error fails the request instead.
// A request whose hook blocks is under way: it is carried out even if its context ends meanwhile. nil removes the hook.
func (b *Bucket) SetHook(hook Hook) { b.before.Store(&hook) }

// SetAfterHook sets the hook that sees each request once it was carried out. An error takes the reply's place.
func (b *Bucket) SetAfterHook(hook Hook) { b.after.Store(&hook) }

// OneAtATime has a new view send one request after another, so that a hook which blocks pauses all of its process.
func (b *Bucket) OneAtATime() *Bucket {
	b.alone = new(sync.Mutex)
	return b
}

// Count returns how many mutating requests this view has begun.
func (b *Bucket) Count() int { return int(b.count.Load()) }

// Usage is what a view has asked of the bucket.
type Usage struct {
	Requests  map[Kind]int
	BytesRead int64
}

// Total returns the number of requests of all kinds.
func (u Usage) Total() (total int) {
	for _, count := range u.Requests {
		total += count
	}
	return total
}

// TakeUsage returns the view's usage since the last call.
func (b *Bucket) TakeUsage() Usage {
	b.tally.Lock()
	defer b.tally.Unlock()
	usage := Usage{Requests: b.requests, BytesRead: b.bytesRead.Swap(0)}
	b.requests = nil
	return usage
}

func call(hook *atomic.Pointer[Hook], request Request) error {
	if set := hook.Load(); set != nil && *set != nil {
		return (*set)(request)
	}
	return nil
}

// failure hides what a hook's error is made of, since the store would try again after one that looks like the network's.
func failure(err error) error {
	if errors.Is(err, ErrBusy) {
		return ErrBusy
	}
	return errors.New(err.Error())
}

// send carries out one request under the bucket's lock, between the hooks.
func send[T any](ctx context.Context, b *Bucket, kind Kind, key string, perform func() (T, error)) (none T, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	if b.alone != nil {
		b.alone.Lock()
		defer b.alone.Unlock()
	}
	request := Request{Kind: kind, Key: key}
	if kind.Mutates() {
		request.Count = int(b.count.Add(1))
	}
	b.tally.Lock()
	if b.requests == nil {
		b.requests = map[Kind]int{}
	}
	b.requests[kind]++
	b.tally.Unlock()

	locked := func() (T, error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		return perform()
	}
	err := call(&b.before, request)
	if delayed, ok := errors.AsType[late](err); ok {
		delayed.hold(func() { _, _ = locked() })
		err = delayed.error
	}
	if err != nil {
		return none, failure(err)
	}
	reply, err := locked()
	if lost := call(&b.after, request); lost != nil {
		return none, failure(lost)
	}
	return reply, err
}
