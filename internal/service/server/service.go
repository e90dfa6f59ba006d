package server

import (
	"cmp"
	"context"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

const cachedVersions = 16

// service implements the API. Calls wait until it is opened.
type service struct {
	api.UnimplementedJournalServiceServer
	store storage.Store
	// exports is [Network.Exports].
	exports bool

	inFlight atomic.Int64 // bytes of writes that were received and are not yet logged

	ready   chan struct{}
	history *manifest.History
	engine  *engine.Engine // nil in a server that only reads
	// unowned returns the live view of a server that is not the owner, if it has one.
	unowned func(job uint64) (*merge.View, error)
	pinned  *lru.Cache[uint64, *merge.View]
	// leave and compact are the owner's, and nil in any other server.
	leave   func(context.Context, *api.LeaveRequest) *api.LeaveResponse
	compact func(context.Context, *api.CompactRequest, engine.Progress) (*api.Compaction, error)
}

func (s *service) open(history *manifest.History, owned *engine.Engine) {
	s.history, s.engine = history, owned
	s.pinned, _ = lru.New[uint64, *merge.View](cachedVersions)
	close(s.ready)
}

func (s *service) await(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// owned returns the engine, for calls that only the owner can serve.
func (s *service) owned(ctx context.Context) (*engine.Engine, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	if s.engine == nil {
		return nil, fault.Denied.Errorf("this journald is read-only: it serves versions of %s, and nothing else", s.store.Location())
	}
	return s.engine, nil
}

func (s *service) pin(ctx context.Context, number uint64) (*merge.View, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	if view, ok := s.pinned.Get(number); ok {
		return view, nil
	}
	version, err := s.history.Load(ctx, number)
	if err != nil {
		return nil, err
	}
	view, err := merge.Pin(ctx, version)
	if err == nil {
		s.pinned.Add(number, view)
	}
	return view, err
}

// noticer takes in other tools' edits to what a read is about to see. It is given the view as it is before.
type noticer func(*engine.Engine, *merge.View) error

// view runs read on the view that a request chooses.
func (s *service) view(ctx context.Context, choice *api.View, notice noticer, read func(*merge.View) error) error {
	if pinned, ok := choice.GetKind().(*api.View_Version); ok {
		view, err := s.pin(ctx, pinned.Version)
		if err != nil {
			return err
		}
		return read(view)
	}
	if s.unowned != nil {
		view, err := s.unowned(choice.GetJob())
		if err != nil {
			return err
		}
		return read(view)
	}
	e, err := s.owned(ctx)
	if err != nil {
		return err
	}
	if err := e.TakeSpools(ctx); err != nil {
		return err
	}
	view, err := e.Journal().JobView(ctx, choice.GetJob())
	if err != nil {
		return err
	}
	defer func() { view.Close() }()
	if err := notice(e, &view.View); err != nil {
		return err
	}
	if e.Head() != view.Base {
		newer, err := e.Journal().JobView(ctx, choice.GetJob())
		if err != nil {
			return err
		}
		view.Close()
		view = newer
	}
	return read(&view.View)
}

func (s *service) Hello(ctx context.Context, request *api.HelloRequest) (*api.HelloResponse, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	response := &api.HelloResponse{}
	if e := s.engine; e != nil {
		if err := e.Greet(ctx); err != nil {
			return nil, err
		}
		view, err := e.Journal().View()
		if err != nil {
			return nil, err
		}
		view.Close()
		response.Mark, response.Version, response.Journal = view.Mark(), view.Base.Version, view.Base.JournalId
	}
	if request.Version == "" && s.engine != nil {
		return response, nil
	}
	number, err := s.history.Resolve(ctx, cmp.Or(request.Version, "latest"))
	if err != nil {
		return nil, err
	}
	version, err := s.history.Load(ctx, number)
	if err != nil {
		return nil, err
	}
	response.Version, response.Journal = number, version.JournalId
	return response, nil
}

func (s *service) Leave(ctx context.Context, request *api.LeaveRequest) (*api.LeaveResponse, error) {
	select {
	case <-s.ready:
		if s.leave != nil {
			return s.leave(ctx, request), nil
		}
	default:
	}
	return &api.LeaveResponse{}, nil
}
