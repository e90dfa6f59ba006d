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

func (s *service) Status(ctx context.Context, _ *api.StatusRequest) (*api.StatusResponse, error) {
	return asOwner(ctx, s, func(e *engine.Engine) (*api.StatusResponse, error) { return e.Status(), e.Journal().Err() })
}

// Compact sends progress from aside, so that a client that does not read holds up no compaction.
func (s *service) Compact(request *api.CompactRequest, stream api.JournalService_CompactServer) error {
	e, err := s.owned(stream.Context())
	if err != nil {
		return err
	}
	var done, total atomic.Uint64
	var result *api.Compaction
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		result, err = e.Compact(stream.Context(), request, func(merged, all uint64) {
			done.Store(merged)
			total.Store(all)
		})
	}()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			if err != nil {
				return err
			}
			return stream.Send(&api.CompactResponse{DoneKeys: done.Load(), TotalKeys: total.Load(), Result: result})
		case <-ticker.C:
			if total.Load() > 0 {
				_ = stream.Send(&api.CompactResponse{DoneKeys: done.Load(), TotalKeys: total.Load()}) // a lost client ends the context
			}
		}
	}
}

func (s *service) Tag(ctx context.Context, request *api.TagRequest) (*api.TagResponse, error) {
	return asOwner(ctx, s, func(e *engine.Engine) (*api.TagResponse, error) {
		version, err := e.Tag(ctx, request)
		return &api.TagResponse{Version: version}, err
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
