package server

import (
	"context"
	"errors"
	"io"

	"github.com/zarrjournal/zarrjournal/internal/wire"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// pipelineDepth is how many of a stream's frames may be logged and not yet answered.
const pipelineDepth = 1024

func (s *service) Write(ctx context.Context, request *api.WriteRequest) (*api.WriteResponse, error) {
	defer wire.Release(request.Data)
	c, err := s.owned(ctx)
	if err != nil {
		return nil, err
	}
	return c.Journal().Write(ctx, request)
}

// WriteStream logs the next frames while the last ones are being synced.
func (s *service) WriteStream(stream api.JournalService_WriteStreamServer) error {
	c, err := s.owned(stream.Context())
	if err != nil {
		return err
	}
	logged, answered := make(chan *journal.Pending, pipelineDepth), make(chan error, 1)
	go func() { answered <- answer(stream, logged) }()
	err = receive(stream, c.Journal(), logged)
	close(logged)
	return errors.Join(err, <-answered)
}

func receive(stream api.JournalService_WriteStreamServer, log *journal.Journal, logged chan<- *journal.Pending) error {
	frames := log.Stream()
	defer frames.Close()
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		pending, err := frames.Add(stream.Context(), request)
		if wire.Release(request.Data); err != nil {
			return err
		}
		logged <- pending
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
