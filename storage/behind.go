package storage

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A put is only durable after the next Sync. So in a bucket a commit need not wait for each of its objects, nor its
// tables for the objects: all go out together.

const (
	// bytesBehind bounds the memory of the puts that are under way. Each counts as leastBytesBehind or more, which
	// bounds their number.
	bytesBehind      = 32 << 20
	leastBytesBehind = bytesBehind / 128
)

type behindKey struct{}

// Behind is work that goes on in the background, and that [Store.Sync] of a bucket waits for.
type Behind struct {
	ctx  context.Context
	room *semaphore.Weighted

	mu      sync.Mutex
	pending map[string]chan struct{}
	failure error
}

// WorkBehind returns a context under which a bucket's Put may return before its request has. Sync under that
// context then waits for it, and reports its failure. The caller must end with [Behind.Wait].
func WorkBehind(ctx context.Context) (context.Context, *Behind) {
	behind := &Behind{ctx: ctx, room: semaphore.NewWeighted(bytesBehind), pending: map[string]chan struct{}{}}
	return context.WithValue(ctx, behindKey{}, behind), behind
}

// BehindOf returns the work behind a context, or nil.
func BehindOf(ctx context.Context) *Behind {
	behind, _ := ctx.Value(behindKey{}).(*Behind)
	return behind
}

// Go starts work that holds so many bytes, under a name that no other has, once there is room for it. It fails
// instead if earlier work has failed.
func (b *Behind) Go(name string, bytes int64, work func(context.Context) error) error {
	weight, done := min(max(bytes, leastBytesBehind), bytesBehind), make(chan struct{})
	if err := b.room.Acquire(b.ctx, weight); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil {
		b.room.Release(weight)
		return b.failure
	}
	b.pending[name] = done
	go func() {
		defer b.room.Release(weight)
		defer close(done)
		err := work(b.ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		if delete(b.pending, name); b.failure == nil {
			b.failure = err
		}
	}()
	return nil
}

// Await returns once the work of one name is over. b may be nil.
func (b *Behind) Await(name string) {
	if b == nil {
		return
	}
	b.mu.Lock()
	done := b.pending[name]
	b.mu.Unlock()
	if done != nil {
		<-done
	}
}

// Wait returns once all work that was started is over, with the first failure. b may be nil.
func (b *Behind) Wait() error {
	if b == nil {
		return nil
	}
	_ = b.room.Acquire(context.Background(), bytesBehind) // That context never ends.
	defer b.room.Release(bytesBehind)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failure
}
