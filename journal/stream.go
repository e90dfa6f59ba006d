package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

const maxKeySize = 1024

// Stream takes the frames that arrive on one connection, in order. It is not safe for concurrent use.
type Stream struct {
	journal *Journal
	open    *incoming
}

// incoming is a write whose frames are arriving.
type incoming struct {
	first *api.WriteRequest // without its ops and data
	// editor checks the frames as they come. The write is checked again when it takes its place.
	editor *catalog.Editor
	draft  uint64
	scope  uint64 // the generation of its first array
	began  time.Time
	bytes  int
	// err waits for the last frame, since a resend is answered as it was the first time, fit or not.
	err error
}

// Pending is a frame that may not be durable yet.
type Pending struct {
	journal  *Journal
	ticket   uint64
	logged   bool
	response *api.WriteResponse
	bytes    int
	began    time.Time
}

// Stream returns a new stream, which must be closed.
func (j *Journal) Stream() *Stream { return &Stream{journal: j} }

// Close drops a write whose last frame has not come.
func (s *Stream) Close() {
	if s.open != nil {
		s.journal.mu.Lock()
		defer s.journal.mu.Unlock()
		s.journal.dropDraft(s.open.draft)
		s.open = nil
	}
}

// Write is [Stream.Add] for a write of one frame.
func (j *Journal) Write(ctx context.Context, request *api.WriteRequest) (*Pending, error) {
	if request.More {
		return nil, fault.Invalid.Errorf("a write of several frames needs a stream")
	}
	return j.Stream().Add(ctx, request)
}

// Add logs a frame. It is done with the request's data when it returns. A refusal comes in the
// response; after an error the stream must be closed, and the write resent.
func (s *Stream) Add(ctx context.Context, request *api.WriteRequest) (*Pending, error) {
	if s.open == nil {
		if len(request.Session) != sessionIDSize || request.Counter == 0 {
			return nil, fault.Invalid.Errorf("a write needs a session of %d random bytes, and a counter from 1", sessionIDSize)
		}
		s.open = &incoming{began: time.Now(), first: &api.WriteRequest{
			Session: request.Session, Counter: request.Counter, Answered: request.Answered, ResentSince: request.ResentSince,
			Job: request.Job, Key: request.Key, Control: request.Control,
		}}
	}
	j, in := s.journal, s.open
	if !bytes.Equal(request.Session, in.first.Session) || request.Counter != in.first.Counter {
		return nil, fault.Invalid.Errorf("write %d began before the last frame of write %d", request.Counter, in.first.Counter)
	}
	in.bytes += len(request.Data)
	var tiles tiler
	defer tiles.release()
	if in.err == nil {
		in.err = j.prepare(ctx, in, request, &tiles)
	}
	if in.err == nil && request.More {
		in.err = j.appendDraft(in, &tiles)
	}
	if isPassing(in.err) {
		return nil, in.err
	}
	if request.More {
		return &Pending{journal: j, ticket: j.Records(), logged: true}, nil
	}
	s.open = nil
	return j.finish(ctx, in, &tiles)
}

// isPassing reports whether an error says nothing about the write, and so is no outcome.
func isPassing(err error) bool {
	return err != nil && (errors.Is(err, fault.Unavailable) || fault.KindOf(err) == fault.Canceled)
}

func (j *Journal) prepare(ctx context.Context, in *incoming, request *api.WriteRequest, tiles *tiler) (err error) {
	if in.first.Control != nil {
		if len(request.Ops) > 0 || request.More {
			return fault.Invalid.Errorf("a request that begins or ends a job cannot have ops")
		}
		return j.noticeJob(ctx, in.first.GetCommitJob())
	}
	if len(in.first.Key) > maxKeySize {
		return tooMany("bytes in a write's key", len(in.first.Key), maxKeySize)
	}
	if in.editor == nil {
		if in.editor, err = j.editorFor(ctx, in.first.Job); err != nil {
			return err
		}
	}
	if err := tiles.prepare(in.editor, request.Ops, request.Data); err != nil {
		return err
	}
	in.scope = cmp.Or(in.scope, firstGeneration(tiles.steps))
	if size := len(tiles.payload()); j.options.Admit != nil && size > 0 {
		if err := j.options.Admit(ctx, int64(size)); err != nil {
			return err
		}
	}
	if in.first.Job != 0 {
		return nil // its place in the order is at the job's commit
	}
	return j.notice(ctx, tiles.steps)
}

func firstGeneration(steps []*stored.Step) (generation uint64) {
	for i := 0; generation == 0 && i < len(steps); i++ {
		generation = generationOf(steps[i].Op)
	}
	return generation
}

// scopedKey keeps the keys of different arrays apart, and lets a replaced array start afresh.
func scopedKey(generation uint64, key string) []byte {
	if key == "" {
		return nil
	}
	return append(le.AppendUint64(nil, generation), key...)
}

func generationOf(op *api.Op) uint64 {
	for _, target := range op.GetAppend().GetTargets() {
		return target.Array.GetGeneration()
	}
	return op.GetPutCells().GetArray().GetGeneration() | op.GetPutChunk().GetArray().GetGeneration() | op.GetResize().GetArray().GetGeneration()
}

func newID() uint64 { return rand.Uint64()>>1 | 1 }

func (j *Journal) appendDraft(in *incoming, tiles *tiler) error {
	if in.draft == 0 {
		in.draft = newID()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.Err(); err != nil {
		return err
	}
	return j.append(&stored.Record{Steps: tiles.steps, Draft: in.draft, Job: in.first.Job}, tiles.payload())
}

// Wait returns once the frame is durable: with the response, if it was the last of its write.
func (p *Pending) Wait() (*api.WriteResponse, error) {
	err := p.journal.await(p.ticket)
	if err == nil && !p.logged {
		err = p.journal.checkFence() // no sync of its own has
	}
	if err != nil {
		return nil, err
	}
	if observe := p.journal.options.Acknowledged; observe != nil && p.response != nil {
		observe(p.bytes, time.Since(p.began), p.response.Outcome.Code)
	}
	return p.response, nil
}
