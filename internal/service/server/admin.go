package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/history"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const progressInterval = 100 * time.Millisecond

// asOwner serves a call that needs the engine.
func asOwner[R any](ctx context.Context, s *service, serve func(*engine.Engine) (*R, error)) (*R, error) {
	e, err := s.owned(ctx)
	if err != nil {
		return nil, err
	}
	return serve(e)
}

func (s *service) Status(ctx context.Context, request *api.StatusRequest) (*api.StatusResponse, error) {
	return asOwner(ctx, s, func(e *engine.Engine) (*api.StatusResponse, error) {
		if err := e.TakeSpools(ctx); err != nil {
			return nil, err
		}
		if request.LookForEdits {
			if err := e.NoticeAll(ctx); err != nil {
				return nil, err
			}
		}
		return e.Status(), e.Journal().Err()
	})
}

// withProgress runs work aside and reports how far it is, so that a client that does not read holds up no work.
func withProgress(ctx context.Context, s *service, work func(*engine.Engine, engine.Progress) error, report func(done, total uint64, last bool) error) error {
	e, err := s.owned(ctx)
	if err != nil {
		return err
	}
	var done, total atomic.Uint64
	finished := make(chan error, 1)
	go func() {
		finished <- work(e, func(some, all uint64) {
			done.Store(some)
			total.Store(all)
		})
	}()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-finished:
			if err != nil {
				return err
			}
			return report(done.Load(), total.Load(), true)
		case <-ticker.C:
			if total.Load() > 0 {
				_ = report(done.Load(), total.Load(), false) // If the client is lost, the context ends.
			}
		}
	}
}

func (s *service) Compact(request *api.CompactRequest, stream api.JournalService_CompactServer) error {
	var result *api.Compaction
	return withProgress(stream.Context(), s, func(_ *engine.Engine, progress engine.Progress) (err error) {
		result, err = s.compact(stream.Context(), request, progress)
		return err
	}, func(done, total uint64, last bool) error {
		response := &api.CompactResponse{DoneKeys: done, TotalKeys: total}
		if last {
			response.Result = result
		}
		return stream.Send(response)
	})
}

func (s *service) Tag(request *api.TagRequest, stream api.JournalService_TagServer) error {
	var version uint64
	return withProgress(stream.Context(), s, func(e *engine.Engine, progress engine.Progress) (err error) {
		version, err = e.Tag(stream.Context(), request, progress)
		return err
	}, func(done, total uint64, last bool) error {
		response := &api.TagResponse{DoneBytes: done, TotalBytes: total}
		if last {
			response.Version = &version
		}
		return stream.Send(response)
	})
}

func (s *service) Restore(ctx context.Context, request *api.RestoreRequest) (*api.RestoreResponse, error) {
	return asOwner(ctx, s, func(e *engine.Engine) (*api.RestoreResponse, error) {
		version, err := e.Restore(ctx, request)
		return &api.RestoreResponse{Version: version}, err
	})
}

func (s *service) Collect(ctx context.Context, request *api.CollectRequest) (*api.CollectResponse, error) {
	return asOwner(ctx, s, func(e *engine.Engine) (*api.CollectResponse, error) {
		defer s.pinned.Purge()
		return e.Collect(ctx, request)
	})
}

func (s *service) Verify(ctx context.Context, _ *api.VerifyRequest) (*api.VerifyResponse, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	if s.engine == nil {
		return history.Verify(ctx, s.history)
	}
	return s.engine.Verify(ctx)
}

func (s *service) Detach(ctx context.Context, _ *api.DetachRequest) (*api.DetachResponse, error) {
	return asOwner(ctx, s, func(e *engine.Engine) (*api.DetachResponse, error) {
		version, err := e.Detach(ctx)
		return &api.DetachResponse{Version: version}, err
	})
}
