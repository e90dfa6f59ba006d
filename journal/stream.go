package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// ErrNeedsStream refuses the first frame of a longer write where only a whole write can come.
var ErrNeedsStream = fault.Invalid.Errorf("a write of several frames needs a stream")

// Stream takes the frames that arrive on one connection, in order. It is not safe for concurrent use.
//
// Each frame goes through [Stream.Receive] and then [Stream.Log]. In between, the owner makes room for
// its [Stream.Bytes], and looks for other tools' edits to what it has [Stream.Touched].
type Stream struct {
	journal *Journal
	open    *incoming
	// tiles and more describe the frame that was received last.
	tiles Tiles
	more  bool
	// encoding are earlier frames of the open write, which are logged once their whole chunks are encoded.
	encoding []encodingFrame
}

type encodingFrame struct {
	tiles  *Tiles
	finish func() error
	// counted says that it is one of the encoder's frames.
	counted bool
}

// incoming is a write whose frames are arriving.
type incoming struct {
	first  *api.WriteRequest // without its ops and data
	framer Framer
	// partial is what the write's frames share in the log, if it has several.
	partial uint64
	began   time.Time
	bytes   int
	// hasObjects says that the store must be synced before the write's last frame is logged.
	hasObjects bool
	// err waits for the last frame, since a resend is answered as it was the first time, fit or not.
	err error
}

// Pending is a frame that may not be durable yet.
type Pending struct {
	journal  *Journal
	records  uint64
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
		s.open.err = context.Canceled
		s.logEncoded(0)
		s.journal.mu.Lock()
		defer s.journal.mu.Unlock()
		s.journal.dropPartial(s.open.partial)
		s.open = nil
	}
}

// Write is [Stream.Add] for a write of one frame.
func (j *Journal) Write(ctx context.Context, request *api.WriteRequest) (*Pending, error) {
	if request.More {
		return nil, ErrNeedsStream
	}
	return j.Stream().Add(ctx, request)
}

// Add receives a frame and logs it at once.
func (s *Stream) Add(ctx context.Context, request *api.WriteRequest) (*Pending, error) {
	if err := s.Receive(ctx, request); err != nil {
		return nil, err
	}
	return s.Log(ctx, nil)
}

// Receive checks and tiles a frame. Unless it fails, [Stream.Log] must follow, and the request's data must last until then.
func (s *Stream) Receive(ctx context.Context, request *api.WriteRequest) error {
	if s.open == nil {
		if len(request.Session) != sessionIDSize || request.Counter == 0 {
			return fault.Invalid.Errorf("a write needs a session of %d random bytes, and a counter from 1", sessionIDSize)
		}
		s.open = &incoming{began: time.Now(), first: &api.WriteRequest{
			Session: request.Session, Counter: request.Counter, Answered: request.Answered, ResentSince: request.ResentSince,
			Job: request.Job, Control: request.Control, JobBase: request.JobBase, JobDisposable: request.JobDisposable,
		}}
	}
	in := s.open
	if !bytes.Equal(request.Session, in.first.Session) || request.Counter != in.first.Counter {
		return fault.Invalid.Errorf("write %d began before the last frame of write %d", request.Counter, in.first.Counter)
	}
	in.bytes, s.more = in.bytes+len(request.Data), request.More
	if in.err == nil {
		in.err = s.journal.prepare(ctx, in, request, &s.tiles)
	}
	return nil
}

// Bytes returns how much data the received frame adds to the log.
func (s *Stream) Bytes() int64 {
	if s.open.err != nil {
		return 0
	}
	return s.tiles.cellBytes()
}

// IsWithinWrite reports whether the next frame goes on with a write that has begun.
func (s *Stream) IsWithinWrite() bool { return s.open != nil }

// Touched yields, in batches, what the received frame is the first to change since the last version.
// A job's writes touch nothing until its commit, which is their place in the order.
func (s *Stream) Touched(ctx context.Context) iter.Seq2[Touched, error] {
	switch in := s.open; {
	case in.err == nil && in.first.GetCommitJob() != 0:
		return s.touchedByCommit(ctx)
	case in.err == nil && in.first.Job == 0:
		return s.journal.touchedBy(ctx, s.tiles.Steps)
	}
	return s.journal.touchedBy(ctx, nil)
}

// Log logs the received frame or, if veto is not nil, refuses its write for that reason. A refusal
// comes in the response; after an error the stream must be closed, and the write resent.
func (s *Stream) Log(ctx context.Context, veto error) (*Pending, error) {
	j, in := s.journal, s.open
	if in.err = cmp.Or(in.err, veto); in.err != nil {
		s.tiles.Release()
	}
	if s.more {
		s.logPartial(ctx)
		if isPassing(in.err) {
			return nil, in.err
		}
		return &Pending{journal: j, records: j.Records(), logged: true}, nil
	}
	finish := s.tiles.Encode(ctx)
	s.logEncoded(0)
	defer j.release(&s.tiles)
	if in.encoded(&s.tiles, finish()); in.err == nil && in.hasObjects {
		in.err = j.files.store.Sync(ctx)
	}
	if isPassing(in.err) {
		return nil, in.err
	}
	s.open = nil
	return j.finish(ctx, in, &s.tiles)
}

// logPartial logs a frame that is not its write's last. One with whole chunks waits, so that all cores can encode.
func (s *Stream) logPartial(ctx context.Context) {
	tiles, mayWait := new(s.tiles), parallel.Cores()+1
	s.tiles = Tiles{}
	// A frame without whole chunks shares the request's data. And a writer that stalls must not hold up the others.
	counted := len(tiles.whole) > 0 && s.journal.encoder.frames.TryAcquire(1)
	if !counted {
		mayWait = 0
	}
	s.encoding = append(s.encoding, encodingFrame{tiles, tiles.Encode(ctx), counted})
	s.logEncoded(mayWait)
}

// logEncoded logs the oldest frames that wait for their encoding, until only so many are left.
func (s *Stream) logEncoded(left int) {
	for in := s.open; len(s.encoding) > left; s.encoding = s.encoding[1:] {
		oldest := s.encoding[0]
		if in.encoded(oldest.tiles, oldest.finish()); in.err == nil {
			in.err = s.journal.appendPartial(in, oldest.tiles)
		}
		if s.journal.release(oldest.tiles); oldest.counted {
			s.journal.encoder.frames.Release(1)
		}
	}
}

// encoded notes the result of a frame's encoding.
func (in *incoming) encoded(tiles *Tiles, err error) {
	in.err, in.hasObjects = cmp.Or(in.err, err), in.hasObjects || len(objectsOf(tiles.Steps, 0)) > 0
}

// release frees a frame's tiles, and deletes its objects if it is certain that the log does not name them.
func (j *Journal) release(tiles *Tiles) {
	if !tiles.logged && j.Err() == nil {
		j.removeObjects(objectsOf(tiles.Steps, 0))
	}
	tiles.Release()
}

// appendTiles logs a frame with its tiles. The caller holds mu.
func (j *Journal) appendTiles(record *stored.Record, tiles *Tiles) error {
	err := j.append(record, tiles.payload())
	tiles.logged = err == nil
	return err
}

// isPassing reports whether an error says nothing about the write, and so is no outcome.
func isPassing(err error) bool {
	return err != nil && (errors.Is(err, fault.Unavailable) || fault.KindOf(err) == fault.Canceled)
}

func (j *Journal) prepare(ctx context.Context, in *incoming, request *api.WriteRequest, tiles *Tiles) error {
	if in.first.Control != nil && !isLastWrite(in.first) {
		if len(request.Ops) > 0 || request.More {
			return fault.Invalid.Errorf("a request that begins or ends a job cannot have ops")
		}
		return nil
	}
	if in.framer.Editor == nil {
		editor, err := j.editorFor(ctx, in.first.Job)
		if err == nil {
			in.framer, err = NewFramer(editor, request, j.encoder)
		}
		if err != nil {
			return err
		}
	}
	tiles.mayTake = j.options.PooledData
	return in.framer.Tile(request, tiles)
}

// ArrayOf returns the one array that an op writes to or resizes, or nil.
func ArrayOf(op *api.Op) *api.ArrayRef {
	return cmp.Or(op.GetPutCells().GetArray(), op.GetPutChunk().GetArray(), op.GetResize().GetArray(), op.GetPyramid().GetArray())
}

// NewID returns a random id for a job or a partial write, which is never zero.
func NewID() uint64 { return rand.Uint64()>>1 | 1 }

func (j *Journal) appendPartial(in *incoming, tiles *Tiles) error {
	if in.partial == 0 {
		in.partial = NewID()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.Err(); err != nil {
		return err
	}
	return j.appendTiles(&stored.Record{Steps: tiles.Steps, Partial: in.partial, Job: in.first.Job}, tiles)
}

// Wait returns once the frame is durable: with the response, if it was the last of its write.
func (p *Pending) Wait() (*api.WriteResponse, error) {
	err := p.journal.await(p.records)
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
