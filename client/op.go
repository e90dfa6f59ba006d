package client

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// unbounded is the size of an op that cannot be measured. Sums of it do not overflow.
const unbounded = math.MaxInt >> 1

// Op is a step of a write, for [Tree.Apply] or [Writer.Add]. It refers to the values that it was
// made from, so they must not change until that call returns. Its errors come from that call too.
type Op struct {
	// steps add the op to frames. A resend runs them again.
	steps []func(*framer) error
	size  int
	key   string
	err   error
}

func newOp(size int, step func(*framer) error) Op {
	return Op{steps: []func(*framer) error{step}, size: size + opSize}
}

// plainOp is an op without data.
func plainOp(op *api.Op) Op {
	return newOp(0, func(f *framer) error { return f.add(&api.Op{Kind: op.Kind}, nil) })
}

func join(ops []Op) Op {
	if len(ops) == 1 {
		return ops[0]
	}
	var all Op
	for _, op := range ops {
		if op.key != "" && all.key != "" {
			return Op{err: fault.Invalid.Errorf("a write has one key, not both %q and %q", all.key, op.key)}
		}
		all.steps, all.size = append(all.steps, op.steps...), min(all.size+op.size, unbounded)
		all.key, all.err = cmp.Or(all.key, op.key), cmp.Or(all.err, op.err)
	}
	return all
}

func (o Op) pack(f *framer) error {
	for _, step := range o.steps {
		if err := step(f); err != nil {
			return err
		}
	}
	return nil
}

// write returns the op as a write that is sent from the caller's memory.
func (o Op) write(job uint64, done func(*api.Outcome)) *write {
	return &write{
		header: &api.WriteRequest{Job: job, Key: o.key},
		done:   done,
		frames: func(emit func(frame) error) (frame, error) {
			f := &framer{emit: emit, borrow: true}
			err := o.pack(f)
			return f.take(), err
		},
	}
}

// Key makes a write apply once, ever: another with the same key to any of its arrays does nothing, and gets the
// first one's [Result], or fails with [fault.Conflict] if its data differ. Use it in a task that may run twice. "" is no key.
func Key(key string) Op { return Op{key: key, err: checkText("key", key)} }

// Delete removes a group or an array, and all below it.
func Delete(path string) Op {
	path, err := cleanPath(path)
	if err != nil {
		return Op{err: err}
	}
	return plainOp(&api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{Path: path}}})
}

// Stream makes one op of a sequence of them, for a write that is larger than memory. Each is copied
// before the next is asked for, so they can share a buffer. A resend starts the sequence again, and
// it must give the same ops. An error from it ends the write.
func Stream(ops iter.Seq2[Op, error]) Op {
	return newOp(unbounded-opSize, func(f *framer) error {
		defer func(borrow bool) { f.borrow = borrow }(f.borrow)
		f.borrow = false
		for op, err := range ops {
			if err = cmp.Or(err, op.err); err == nil && op.key != "" {
				err = fault.Invalid.Errorf("key %q comes too late inside a stream: give it beside the stream", op.key)
			}
			if err != nil {
				return final{err}
			}
			if err := op.pack(f); err != nil {
				return err
			}
		}
		return nil
	})
}

// Span is a range along one axis.
type Span struct {
	Start int64 `json:"start"`
	Count int64 `json:"count"`
}

// Result describes a write that was applied.
type Result struct {
	// Appended says where each append landed.
	Appended []Span `json:"appended"`
	// Repeated says that the write's [Key] had been used, so that nothing changed.
	Repeated bool `json:"repeated"`
	// Inserted counts the labels that upserts added, and Dropped the positions that drops removed.
	Inserted int64 `json:"inserted"`
	Dropped  int64 `json:"dropped"`
}

// Apply makes one write of its ops, which may span arrays. They apply in order, and all or none.
// It returns once they are durable. After an error of kind [fault.Canceled], [fault.Unavailable]
// or [fault.OutcomeUnknown] the write may have been applied; after any other it was not.
func (t *Tree) Apply(ctx context.Context, ops ...Op) (Result, error) {
	outcome, err := t.apply(ctx, join(ops))
	result := Result{Repeated: outcome.GetRepeated(), Inserted: outcome.GetInserted(), Dropped: outcome.GetDropped()}
	for _, span := range outcome.GetAppended() {
		result.Appended = append(result.Appended, Span{span.Start, span.Count})
	}
	return result, err
}

func (t *Tree) apply(ctx context.Context, op Op) (*api.Outcome, error) {
	if err := cmp.Or(t.checkWritable(), op.err); err != nil || len(op.steps) == 0 {
		return nil, err
	}
	return t.link.write(ctx, op.write(t.job, nil))
}

// applyWith applies an op and, in the same write, more.
func (t *Tree) applyWith(ctx context.Context, op Op, more []Op) (Result, error) {
	return t.Apply(ctx, slices.Concat([]Op{op}, more)...)
}

// write sends a write and waits for its outcome.
func (l *link) write(ctx context.Context, w *write) (outcome *api.Outcome, err error) {
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return nil, canceled(ctx)
	}
	session := l.takeSession()
	defer l.returnSession(session)
	w.done = func(got *api.Outcome) { outcome = got }
	if err := session.submit(ctx, w, 0); err != nil {
		return nil, err
	}
	return outcome, advice.Add(outcome.Err())
}

func checkText(what string, texts ...string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fault.Invalid.Errorf("%s %q is not UTF-8", what, text)
		}
	}
	return nil
}
