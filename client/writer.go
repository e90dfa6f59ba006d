package client

import (
	"cmp"
	"context"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	// shareUpTo is the size at which a message of small writes is sent.
	shareUpTo = 512 << 10
	// pipelineSize bounds the bytes that a Writer has sent without a response. More would
	// only take its copies out of the processor's cache.
	pipelineSize = 8 << 20
	// A write that is sent weighs at least this, which bounds the responses that wait to be read.
	leastWeight = pipelineSize / 1024
	// A write larger than copyUpTo is not pipelined: it is sent from the caller's memory, and waited for.
	copyUpTo = pipelineSize / 2
)

// Writer pipelines writes: it sends them in order without waiting for each to be durable, and small
// ones share a message. It holds at most about 16 MiB. Only [Writer.Flush] and [Writer.Close] acknowledge.
//
// Once a write was refused or interrupted, every call returns that error, and any of the writes
// since the last successful Flush may be missing, each as a whole. Use a [Job] for all or nothing.
type Writer struct {
	tree *Tree

	mutex   sync.Mutex
	session *session
	framer  framer
	frames  []frame // The full frames, which come before the one that the framer has open.
	size    int
	err     error
}

// Writer returns a new pipeline. Close it before the store.
func (t *Tree) Writer() *Writer {
	w := &Writer{tree: t, err: t.checkWritable()}
	if w.err == nil {
		w.session = t.link.takeSession()
	}
	w.framer.emit = func(f frame) error {
		w.frames = append(w.frames, f)
		return nil
	}
	return w
}

// Add queues one write, whose ops apply together. The values may be changed once it returns.
// An error in the ops themselves, such as too few values, leaves the Writer usable.
func (w *Writer) Add(ctx context.Context, ops ...Op) error {
	all := join(ops)
	if all.err != nil {
		return all.err
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.err != nil {
		return w.err
	}
	if err := ctx.Err(); err != nil {
		return canceled(ctx)
	}
	if all.key != "" || w.size+all.size > wire.FrameSize {
		if w.ship(ctx, ""); w.err != nil {
			return w.err
		}
	}
	if all.size > copyUpTo {
		w.submit(ctx, all.write(w.tree.job, w.note), 0)
		return w.err
	}
	w.fail(all.pack(&w.framer))
	if w.size += all.size; all.key != "" || w.size >= shareUpTo {
		w.ship(ctx, all.key)
	}
	return w.err
}

// Flush returns once every write that was added is durable.
func (w *Writer) Flush(ctx context.Context) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.flush(ctx)
}

var errWriterClosed = fault.Invalid.Errorf("the writer is closed")

// Close flushes and ends the pipeline. Closing it again does nothing.
func (w *Writer) Close(ctx context.Context) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.session == nil {
		return nil
	}
	err := w.flush(ctx)
	if err != nil {
		w.session.abandon()
	}
	w.tree.link.returnSession(w.session)
	w.session = nil
	w.fail(errWriterClosed)
	return err
}

func (w *Writer) flush(ctx context.Context) error {
	if w.ship(ctx, ""); w.err == nil && len(w.session.pending) > 0 {
		w.submit(ctx, nil, 0)
	}
	return w.err
}

// ship sends what has gathered as one write.
func (w *Writer) ship(ctx context.Context, key string) {
	if w.err != nil || len(w.framer.open.ops) == 0 {
		return
	}
	w.frames = append(w.frames, w.framer.take())
	frames, size := w.frames, w.size
	w.frames, w.size = nil, 0
	// The frames are kept for a resend, so the stream only borrows them.
	kept := func(f frame) frame { return frame{ops: f.ops, data: f.data, borrowed: true} }
	w.submit(ctx, &write{
		header: &api.WriteRequest{Job: w.tree.job, Key: key},
		size:   max(size, leastWeight),
		frames: func(emit func(frame) error) (frame, error) {
			for _, f := range frames[:len(frames)-1] {
				if err := emit(kept(f)); err != nil {
					return frame{}, err
				}
			}
			return kept(frames[len(frames)-1]), nil
		},
		done: func(outcome *api.Outcome) {
			w.note(outcome)
			for _, f := range frames {
				f.release()
			}
		},
	}, pipelineSize)
}

func (w *Writer) submit(ctx context.Context, next *write, room int) {
	w.fail(w.session.submit(ctx, next, room))
}

func (w *Writer) note(outcome *api.Outcome) { w.fail(advice.Add(outcome.Err())) }

func (w *Writer) fail(err error) { w.err = cmp.Or(w.err, err) }
