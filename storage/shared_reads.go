package storage

import (
	"context"
	"errors"
	"io/fs"
	"sync"
)

// Opening a store takes dozens of small reads, in steps that each belong to another package. In a bucket, each
// would wait for the one before. So they are all sent ahead, and each step then finds its answer waiting.

// maxSharedReads bounds the answers that are kept. Reads past it are sent as usual.
const maxSharedReads = 64

type sharedReadsKey struct{}

type sharedReads struct {
	// background is the context of what is sent ahead, and running counts those goroutines.
	background context.Context
	running    sync.WaitGroup

	mu    sync.Mutex
	reads map[string]*sharedRead // nil once the sharing has ended
}

type sharedRead struct {
	Read
	// answer is nil if the read is outdated.
	answer func() (any, error)
}

// Read is a request whose answer can be shared.
type Read struct {
	// Name is the same for the same request.
	Name string
	// Lasting says that no change to the journal outdates what the request finds.
	Lasting bool
	Send    func(context.Context) (any, error)
}

func sharedReadsOf(ctx context.Context) *sharedReads {
	shared, _ := ctx.Value(sharedReadsKey{}).(*sharedReads)
	return shared
}

// ShareReads returns a context under which a bucket answers equal reads with one request. The answer is from after
// this call and, for a key of the journal that can change, from after each change that has returned under that
// context. To a caller it is as if the process had been paused since then, so one that waits for another process,
// or needs two reads in order, must use [Afresh]. Only one store may be used under the context.
//
// end stops the sharing, and returns once nothing is under way. If ctx shares reads already, it does nothing.
func ShareReads(ctx context.Context) (_ context.Context, end func()) {
	if SharesReads(ctx) {
		return ctx, func() {}
	}
	shared := &sharedReads{reads: map[string]*sharedRead{}}
	ctx = context.WithValue(ctx, sharedReadsKey{}, shared)
	var stop context.CancelFunc
	shared.background, stop = context.WithCancel(ctx)
	return ctx, func() {
		shared.mu.Lock()
		shared.reads = nil
		shared.mu.Unlock()
		stop()
		shared.running.Wait()
	}
}

// SharesReads reports whether [ShareReads] is in effect.
func SharesReads(ctx context.Context) bool {
	shared := sharedReadsOf(ctx)
	if shared == nil {
		return false
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	return shared.reads != nil
}

// Afresh returns a context whose reads are not shared.
func Afresh(ctx context.Context) context.Context {
	if sharedReadsOf(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, sharedReadsKey{}, nil)
}

// ReadAhead runs each function in the background, for the sake of the reads that it makes. It does nothing unless
// reads are shared.
func ReadAhead(ctx context.Context, steps ...func(context.Context)) {
	shared := sharedReadsOf(ctx)
	if shared == nil {
		return
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	for _, step := range steps {
		if shared.reads != nil {
			shared.running.Go(func() { step(shared.background) })
		}
	}
}

// ReadAgain sends all reads that a change has outdated, at once.
func ReadAgain(ctx context.Context) {
	shared := sharedReadsOf(ctx)
	if shared == nil {
		return
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	for _, read := range shared.reads {
		if read.answer == nil {
			answer := read.begin(shared.background)
			shared.running.Go(func() { _, _ = answer() })
		}
	}
}

func (r *sharedRead) begin(ctx context.Context) func() (any, error) {
	r.answer = sync.OnceValues(func() (any, error) { return r.Send(ctx) })
	return r.answer
}

// Share is for an implementation of [Store]. It returns the answer to a read, which must not be changed.
func Share(ctx context.Context, read Read) (any, error) {
	answer, own := sharedReadsOf(ctx).find(ctx, read)
	if answer == nil {
		return read.Send(ctx)
	}
	value, err := answer()
	if own || err == nil || errors.Is(err, fs.ErrNotExist) {
		return value, err
	}
	return read.Send(ctx) // The failure may be that of another caller's context.
}

// find returns nil if a read is not to be shared. own says that it will be sent under ctx.
func (s *sharedReads) find(ctx context.Context, read Read) (answer func() (any, error), own bool) {
	if s == nil {
		return nil, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.reads[read.Name]
	if known == nil {
		if s.reads == nil || len(s.reads) == maxSharedReads {
			return nil, false
		}
		known = &sharedRead{Read: read}
		s.reads[read.Name] = known
	}
	if known.answer != nil {
		return known.answer, false
	}
	return known.begin(ctx), true
}

// OutdateReads is for an implementation of [Store], to call when a change has returned, with or without success.
func OutdateReads(ctx context.Context) {
	shared := sharedReadsOf(ctx)
	if shared == nil {
		return
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	for _, read := range shared.reads {
		if !read.Lasting {
			read.answer = nil
		}
	}
}
