package server

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// spoolViewAge is how long reads go on with metadata that other processes may have changed.
const spoolViewAge = time.Second

// spoolService serves one task's writes straight to the store's inbox, under the owner's API.
type spoolService struct {
	*service
	spooler *spool.Spooler
	owner   *spoolOwner
	greeted atomic.Bool
}

// StartSpool serves a store without owning it. Writes go to its inbox. Reads see the newest version,
// with all acknowledged metadata, and are refused for what is known to wait in a spool.
func StartSpool(ctx context.Context, store storage.Store, network Network) (*Server, error) {
	way := &spoolOwner{store: store, network: network}
	spooler, err := spool.NewSpooler(ctx, store, way)
	if err != nil {
		return nil, err
	}
	history, err := manifest.Open(ctx, store)
	if err != nil {
		return nil, err
	}
	s, service := &Server{spooler: spooler}, &service{store: store, ready: make(chan struct{}), unowned: spooler.View}
	service.open(history, nil)
	if s.transport, err = listen(Network{}, &spoolService{service: service, spooler: spooler, owner: way}); err != nil {
		return nil, err
	}
	s.record = owner.Private(store, s.endpoint)
	return s, nil
}

func (s *spoolService) Hello(ctx context.Context, request *api.HelloRequest) (*api.HelloResponse, error) {
	if s.greeted.Swap(true) {
		if err := s.spooler.Refresh(ctx, 0); err != nil {
			return nil, err
		}
	}
	response, err := s.service.Hello(ctx, request)
	if err == nil {
		response.Mark, response.Journal = spoolMark, s.spooler.JournalID()
	}
	return response, err
}

// spoolMark only has to be there, so that a resend can be told from a first try.
var spoolMark = []byte("spool")

func respond(ctx context.Context, frames *spool.Stream, request *api.WriteRequest) *api.WriteResponse {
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

// prepareRead refreshes the metadata, and refuses to read the data under a name if the view lacks some.
func (s *spoolService) prepareRead(ctx context.Context, view *api.View, name *string) error {
	if _, pinned := view.GetKind().(*api.View_Version); pinned {
		return nil
	}
	if err := s.spooler.Refresh(ctx, spoolViewAge); err != nil || name == nil || manifest.IsDocument(*name) {
		return err
	}
	return s.spooler.CheckReadable(ctx, view.GetJob(), *name)
}

func (s *spoolService) Describe(ctx context.Context, request *api.DescribeRequest) (*api.DescribeResponse, error) {
	if err := s.prepareRead(ctx, request.View, nil); err != nil {
		return nil, err
	}
	return s.service.Describe(ctx, request)
}

func (s *spoolService) Read(request *api.ReadRequest, stream api.JournalService_ReadServer) error {
	if err := s.prepareRead(stream.Context(), request.View, new(request.Array.GetPath())); err != nil {
		return err
	}
	return s.service.Read(request, stream)
}

func (s *spoolService) Missing(request *api.MissingRequest, stream api.JournalService_MissingServer) error {
	if err := s.prepareRead(stream.Context(), request.View, new(request.Array.GetPath())); err != nil {
		return err
	}
	return s.service.Missing(request, stream)
}

func (s *spoolService) Get(request *api.GetRequest, stream api.JournalService_GetServer) error {
	if err := s.prepareRead(stream.Context(), request.View, &request.Key); err != nil {
		return err
	}
	return s.service.Get(request, stream)
}

func (s *spoolService) Status(ctx context.Context, request *api.StatusRequest) (status *api.StatusResponse, err error) {
	err = s.throughOwner(ctx, func(service api.JournalServiceClient) error {
		status, err = service.Status(ctx, request)
		return err
	})
	return status, err
}

func (s *spoolService) Compact(request *api.CompactRequest, stream api.JournalService_CompactServer) error {
	ctx := stream.Context()
	return s.spooler.Compact(ctx, func() error {
		return s.throughOwner(ctx, func(service api.JournalServiceClient) error { return compact(ctx, service, request, stream.Send) })
	})
}

// throughOwner never gives a store whose journal is gone a new one.
func (s *spoolService) throughOwner(ctx context.Context, calls func(api.JournalServiceClient) error) error {
	if err := s.spooler.CheckJournal(ctx); err != nil {
		return err
	}
	return s.owner.call(ctx, nil, calls)
}

var errSpooling = fault.Unsupported.Errorf("a store in spool mode only writes and compacts: open it without spool")

func (*spoolService) Tag(*api.TagRequest, api.JournalService_TagServer) error {
	return errSpooling
}

func (*spoolService) Restore(context.Context, *api.RestoreRequest) (*api.RestoreResponse, error) {
	return nil, errSpooling
}

func (*spoolService) Collect(context.Context, *api.CollectRequest) (*api.CollectResponse, error) {
	return nil, errSpooling
}

func (*spoolService) Detach(context.Context, *api.DetachRequest) (*api.DetachResponse, error) {
	return nil, errSpooling
}
