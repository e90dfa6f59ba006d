package server

import (
	"context"
	"errors"
	"io"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	// pipelineDepth is how many of a stream's frames may be logged and not yet answered.
	pipelineDepth = 1024
	// maxInFlight bounds the data that waits in memory for the log. It holds the largest message.
	maxInFlight = 768 << 20
)

// hold counts a request's data for as long as log runs, and then frees it. Past the limit, the
// client is told to send it again, which keeps the data on its side meanwhile.
func hold[R any](ctx context.Context, s *service, request *api.WriteRequest, log func() (*R, error)) (*R, error) {
	size := int64(len(request.Data))
	defer keepTurn(ctx)()
	defer func() { wire.Release(request.Data) }()
	defer s.inFlight.Add(-size)
	if s.inFlight.Add(size) > maxInFlight {
		return nil, fault.Unavailable.Errorf("journald is busy: %d MiB of writes are waiting for the log", maxInFlight>>20)
	}
	return log()
}

func (s *service) Write(ctx context.Context, request *api.WriteRequest) (*api.WriteResponse, error) {
	e, err := s.owned(ctx)
	if err != nil {
		return nil, err
	}
	pending, err := hold(ctx, s, request, func() (*journal.Pending, error) { return e.Write(ctx, request) })
	if err != nil {
		return nil, err
	}
	return pending.Wait()
}

// WriteStream logs the next frames while the last ones are being synced.
func (s *service) WriteStream(stream api.JournalService_WriteStreamServer) error {
	e, err := s.owned(stream.Context())
	if err != nil {
		return err
	}
	logged, answered := make(chan *journal.Pending, pipelineDepth), make(chan error, 1)
	go func() { answered <- answer(stream, logged) }()
	err = s.receive(stream, e, logged)
	close(logged)
	return errors.Join(err, <-answered)
}

func (s *service) receive(stream api.JournalService_WriteStreamServer, e *engine.Engine, logged chan<- *journal.Pending) error {
	frames := e.Stream()
	defer frames.Close()
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		pending, err := hold(stream.Context(), s, request, func() (*journal.Pending, error) { return frames.Add(stream.Context(), request) })
		if err != nil {
			return err
		}
		// A frame with more to come only starts a sync early. It must not wait behind responses that its sender has yet to read.
		if !request.More || len(logged) == 0 {
			logged <- pending
		}
	}
}

// answer takes every frame, also after a failure. A failed journal closes the server, which ends the stream.
func answer(stream api.JournalService_WriteStreamServer, logged <-chan *journal.Pending) (failure error) {
	for pending := range logged {
		if failure != nil {
			continue
		}
		response, err := pending.Wait()
		if failure = err; response != nil {
			failure = stream.Send(response)
		}
	}
	return failure
}
