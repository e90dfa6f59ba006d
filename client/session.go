package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// stalledAfter is how long gRPC may keep the caller's memory after its stream was reset.
const stalledAfter = 500 * time.Millisecond

// write is what a session needs to send a write, and to send it again.
type write struct {
	// header has the fields that are the same in each frame.
	header *api.WriteRequest
	// frames passes every frame but the last to emit, and returns the last.
	frames func(emit func(frame) error) (frame, error)
	// done gets the response's outcome.
	done func(*api.Outcome)
	size int

	counter uint64
	mark    []byte // The newest mark that the client had at the first attempt.
	tried   bool
	sent    bool // All its frames have been sent once, so it may have been applied.
}

// session sends writes in order, and resends those without a response. It serves one caller at a
// time and has no goroutine, so that nothing touches a write once its caller has returned.
type session struct {
	link    *link
	id      [16]byte
	counter uint64

	pending     []*write
	pendingSize int
	stream      *stream
}

// stream is a session's call to one owner.
type stream struct {
	api.JournalService_WriteStreamClient
	connection *connection
	cancel     context.CancelFunc
	sent       int // how many of the pending writes went this way
	// loans has a channel for each frame of borrowed memory, closed when gRPC returns it.
	loans []chan struct{}
}

func newSession(link *link) *session {
	s := &session{link: link}
	_, _ = rand.Read(s.id[:]) // It never fails.
	return s
}

// submit sends a write, if there is one, and takes responses until at most room bytes are
// pending. After an error, no pending write is ever sent again.
func (s *session) submit(ctx context.Context, next *write, room int) error {
	if next != nil {
		s.counter++
		next.counter = s.counter
		next.size = max(next.size, 1)
		s.pending, s.pendingSize = append(s.pending, next), s.pendingSize+next.size
	}
	err := s.link.retry(ctx, func(connection *connection) error { return s.attempt(ctx, connection, room) })
	if err == nil {
		return nil
	}
	doubtful := len(s.pending) > 0 && s.pending[0].sent
	s.abandon()
	reason, _ := fault.ReasonOf(err)
	switch kind := fault.KindOf(err); {
	case !doubtful, reason == fault.JournalReplaced: // No journal is left in which the write could take effect.
		return err
	case kind == fault.Canceled || kind == fault.Unavailable:
		return kind.Errorf("%w; the write may or may not have been applied", err)
	}
	return advice.Add(restated(fault.OutcomeUnknown, err, "the write may or may not have been applied"))
}

func (s *session) attempt(ctx context.Context, connection *connection, room int) (err error) {
	if s.stream == nil || s.stream.connection != connection {
		s.hangUp()
		s.stream = &stream{connection: connection}
	}
	var calling context.Context
	if s.stream.cancel == nil {
		// The stream outlives this call, so ctx ends it only while the call lasts.
		calling, s.stream.cancel = context.WithCancel(context.WithoutCancel(ctx))
	}
	stop := context.AfterFunc(ctx, s.stream.cancel)
	defer func() {
		if lostOwner(ctx, err) {
			connection.close() // A broken connection never returns the memory that it was lent.
		}
		if !stop() || err != nil || room == 0 && s.stream.indebted() {
			s.hangUp()
		}
	}()
	if calling != nil {
		if s.stream.JournalService_WriteStreamClient, err = connection.service.WriteStream(calling); err != nil {
			return err
		}
	}
	for ; s.stream.sent < len(s.pending); s.stream.sent++ {
		if err := s.send(s.pending[s.stream.sent]); errors.Is(err, errStreamEnded) {
			return s.drain()
		} else if err != nil {
			return err
		}
	}
	for s.pendingSize > room {
		if err := s.receive(); err != nil {
			return err
		}
	}
	return nil
}

var errStreamEnded = fault.Unavailable.Errorf("the journal's owner ended the stream")

func (s *session) send(w *write) error {
	var resentSince []byte
	if w.tried {
		resentSince = w.mark
	} else {
		w.tried, w.mark = true, *s.stream.connection.mark.Load()
	}
	emit := func(f frame, more bool) error {
		return s.stream.lend(f, &api.WriteRequest{
			Session: s.id[:], Counter: w.counter, Answered: s.pending[0].counter - 1, ResentSince: resentSince,
			More: more, Job: w.header.Job, Key: w.header.Key, Control: w.header.Control, JobBase: w.header.JobBase, Ops: f.ops, Data: f.data,
		})
	}
	last, err := w.frames(func(f frame) error { return emit(f, true) })
	if err != nil {
		return err
	}
	w.sent = true
	return emit(last, false)
}

func (s *session) receive() error {
	response, err := s.stream.Recv()
	if errors.Is(err, io.EOF) {
		return errStreamEnded
	} else if err != nil {
		return err
	}
	if len(s.pending) == 0 || response.Counter != s.pending[0].counter {
		return fault.Internal.Errorf("the journal's owner answered write %d out of turn", response.Counter)
	}
	if err := response.Outcome.Err(); errors.Is(err, fault.Unavailable) {
		return err
	}
	if len(response.Mark) > 0 {
		s.stream.connection.mark.Store(&response.Mark)
	}
	answered := s.pending[0]
	s.pending[0] = nil
	s.pending, s.pendingSize = s.pending[1:], s.pendingSize-answered.size
	s.stream.sent--
	answered.done(response.Outcome)
	return nil
}

// drain takes the responses that came before a stream ended, and returns why it did.
func (s *session) drain() error {
	for {
		if err := s.receive(); err != nil {
			return err
		}
	}
}

// abandon gives up the pending writes. Their counters stay spent, so one that reaches the owner
// late cannot land on top of the session's next write.
func (s *session) abandon() {
	s.hangUp()
	s.pending, s.pendingSize = nil, 0
}

// hangUp resets the stream, and returns once nothing more of the caller's memory can be sent.
func (s *session) hangUp() {
	if s.stream == nil {
		return
	}
	s.stream.cancel()
	for _, returned := range s.stream.loans {
		select {
		case <-returned:
		case <-s.stream.connection.closed:
		case <-time.After(stalledAfter):
			s.stream.connection.close()
		}
	}
	s.stream = nil
}

func (s *stream) lend(f frame, request *api.WriteRequest) error {
	loan := wire.Loan{Message: request, Returned: f.release}
	if f.borrowed {
		s.indebted()
		returned := make(chan struct{})
		s.loans, loan.Returned = append(s.loans, returned), func() { close(returned) }
	}
	err := s.SendMsg(loan)
	if errors.Is(err, io.EOF) {
		return errStreamEnded
	}
	return err
}

// indebted forgets the loans that have come back, and reports whether any are left.
func (s *stream) indebted() bool {
	for len(s.loans) > 0 {
		select {
		case <-s.loans[0]:
			s.loans = s.loans[1:]
		default:
			return true
		}
	}
	return false
}
