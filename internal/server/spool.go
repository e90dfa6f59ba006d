package server

import (
	"context"
	"errors"
	"io"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/merge"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/wire"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// spoolService serves one task's writes straight to the store's inbox, under the owner's API.
type spoolService struct {
	*service
	spooler *journal.Spooler
}

// StartSpool serves a store without owning it. Writes go to its inbox. Reads see the version that is
// newest now, with all acknowledged metadata, and are refused for what has been spooled here.
func StartSpool(ctx context.Context, store storage.Store) (*Server, error) {
	head, err := settledHead(ctx, store)
	if err != nil {
		return nil, err
	}
	view, err := merge.Pin(ctx, head)
	if err != nil {
		return nil, err
	}
	spooler := journal.NewSpooler(view, (&herald{store: store}).tell)
	s, service := &Server{}, &service{store: store, ready: make(chan struct{}), unowned: spooler.View}
	service.open(head.History(), nil)
	if s.transport, err = listen(Network{}, &spoolService{service, spooler}); err != nil {
		return nil, err
	}
	s.record = owner.Private(store, s.endpoint)
	return s, nil
}

func (s *spoolService) Hello(ctx context.Context, request *api.HelloRequest) (*api.HelloResponse, error) {
	response, err := s.service.Hello(ctx, request)
	if err == nil {
		response.Mark = spoolMark
	}
	return response, err
}

// spoolMark only has to be there, so that a resend can be told from a first try.
var spoolMark = []byte("spool")

func respond(ctx context.Context, frames *journal.SpoolStream, request *api.WriteRequest) *api.WriteResponse {
	defer wire.Release(request.Data)
	return &api.WriteResponse{Counter: request.Counter, Outcome: frames.Add(ctx, request), Mark: spoolMark}
}

func (s *spoolService) Write(ctx context.Context, request *api.WriteRequest) (*api.WriteResponse, error) {
	if request.More {
		return nil, fault.Invalid.Errorf("a write of several frames needs a stream")
	}
	return respond(ctx, s.spooler.Stream(), request), nil
}

func (s *spoolService) WriteStream(stream api.JournalService_WriteStreamServer) error {
	frames := s.spooler.Stream()
	defer frames.Close(stream.Context())
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			if response := respond(stream.Context(), frames, request); response.Outcome != nil {
				err = stream.Send(response)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *spoolService) checkReadable(view *api.View, name string) error {
	if _, pinned := view.GetKind().(*api.View_Version); pinned || manifest.IsDocument(name) {
		return nil
	}
	return s.spooler.CheckReadable(name)
}

func (s *spoolService) Read(request *api.ReadRequest, stream api.JournalService_ReadServer) error {
	if err := s.checkReadable(request.View, request.Array.GetPath()); err != nil {
		return err
	}
	return s.service.Read(request, stream)
}

func (s *spoolService) Missing(request *api.MissingRequest, stream api.JournalService_MissingServer) error {
	if err := s.checkReadable(request.View, request.Array.GetPath()); err != nil {
		return err
	}
	return s.service.Missing(request, stream)
}

func (s *spoolService) Get(request *api.GetRequest, stream api.JournalService_GetServer) error {
	if err := s.checkReadable(request.View, request.Key); err != nil {
		return err
	}
	return s.service.Get(request, stream)
}
