package engine

import (
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// Stream takes the frames that arrive on one connection, in order. It is not safe for concurrent use.
type Stream struct {
	engine *Engine
	frames *journal.Stream
	// clears says that the write in hand deletes, shrinks or rearranges something.
	clears bool
}

// Stream returns a new stream, which must be closed.
func (e *Engine) Stream() *Stream { return &Stream{engine: e, frames: e.journal.Stream()} }

// Close drops a write whose last frame has not come.
func (s *Stream) Close() { s.frames.Close() }

// Add logs a frame once there is room for it, and earlier spools and edits to its keys are taken in.
// It is done with the request's data when it returns. A refusal comes in the response; after an error
// the stream must be closed, and the write resent.
func (s *Stream) Add(ctx context.Context, request *api.WriteRequest) (*journal.Pending, error) {
	var veto error
	// A job's writes get their place at its commit. Any other may be to an array that a spool has created.
	if (request.Job == 0 || request.GetCommitJob() != 0) && !s.frames.IsWithinWrite() {
		veto = s.engine.inbox.CatchUp(ctx)
	}
	if veto == nil {
		veto = s.engine.noticeNamed(ctx, request)
	}
	if err := s.frames.Receive(ctx, request); err != nil {
		return nil, err
	}
	if veto == nil {
		veto = s.engine.makeRoom(ctx, s.frames.Bytes())
	}
	if veto == nil {
		veto = s.notice(ctx)
	}
	if !request.More && s.clears {
		if s.clears = false; s.engine.inbox.InRound() {
			defer s.engine.inbox.Alert(ctx)
		}
	}
	return s.frames.Log(ctx, veto)
}

// notice takes in the edits to what the received frame touches.
func (s *Stream) notice(ctx context.Context) error {
	for touched, err := range s.frames.Touched(ctx) {
		if err == nil && touched.Rearranges {
			err = s.engine.boundLayers(ctx)
		}
		if err == nil {
			err = s.engine.noticeTouched(ctx, touched)
		}
		if err != nil {
			return err
		}
		s.clears = s.clears || touched.Rearranges || len(touched.Paths) > 0
	}
	return nil
}

// Write is [Stream.Add] for a write of one frame.
func (e *Engine) Write(ctx context.Context, request *api.WriteRequest) (*journal.Pending, error) {
	if request.More {
		return nil, journal.ErrNeedsStream
	}
	return e.Stream().Add(ctx, request)
}

func (e *Engine) checkRoom(bytes int64, afresh bool) error {
	if err := e.journal.CheckIndexRoom(); err != nil {
		return err
	}
	return e.budget.checkRoom(e.journal.LogBytes(), e.journal.ObjectBytes(), bytes, afresh)
}

// makeRoom holds a writer back until a compaction has made room, and refuses it if that does not help.
func (e *Engine) makeRoom(ctx context.Context, bytes int64) error {
	if bytes == 0 || e.checkRoom(bytes, false) == nil {
		return nil
	}
	return e.inTurn(ctx, func() error {
		for {
			e.journal.Files().AwaitFreed()
			full := e.checkRoom(bytes, true)
			if full == nil || !e.journal.HasWork() {
				return full
			}
			if err := e.compactAll(ctx); errors.Is(err, fault.Unavailable) || ctx.Err() != nil {
				return err
			} else if err != nil {
				return fault.NoSpace.Errorf("%w; compacting to make room failed: %s", full, err.Error())
			}
		}
	})
}
