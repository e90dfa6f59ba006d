package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const progressInterval = 100 * time.Millisecond

// asOwner serves a call that needs the compactor.
func asOwner[R any](ctx context.Context, s *service, serve func(*compactor.Compactor) (*R, error)) (*R, error) {
	c, err := s.owned(ctx)
	if err != nil {
		return nil, err
	}
	return serve(c)
}

func (s *service) Status(ctx context.Context, _ *api.StatusRequest) (*api.StatusResponse, error) {
	return asOwner(ctx, s, func(c *compactor.Compactor) (*api.StatusResponse, error) { return c.Status(), c.Journal().Err() })
}

// Compact sends progress from aside, so that a client that does not read holds up no compaction.
func (s *service) Compact(request *api.CompactRequest, stream api.JournalService_CompactServer) error {
	c, err := s.owned(stream.Context())
	if err != nil {
		return err
	}
	var done, total atomic.Uint64
	var result *api.Compaction
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		result, err = c.Compact(stream.Context(), request, func(merged, all uint64) {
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
	return asOwner(ctx, s, func(c *compactor.Compactor) (*api.TagResponse, error) {
		version, err := c.Tag(ctx, request)
		return &api.TagResponse{Version: version}, err
	})
}

func (s *service) Restore(ctx context.Context, request *api.RestoreRequest) (*api.RestoreResponse, error) {
	return asOwner(ctx, s, func(c *compactor.Compactor) (*api.RestoreResponse, error) {
		version, err := c.Restore(ctx, request)
		return &api.RestoreResponse{Version: version}, err
	})
}

func (s *service) Collect(ctx context.Context, request *api.CollectRequest) (*api.CollectResponse, error) {
	return asOwner(ctx, s, func(c *compactor.Compactor) (*api.CollectResponse, error) {
		defer s.pinned.Purge()
		return c.Collect(ctx, request)
	})
}

func (s *service) Verify(ctx context.Context, _ *api.VerifyRequest) (*api.VerifyResponse, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	if s.compactor == nil {
		return compactor.Verify(ctx, s.history)
	}
	return s.compactor.Verify(ctx)
}

func (s *service) Detach(ctx context.Context, _ *api.DetachRequest) (*api.DetachResponse, error) {
	return asOwner(ctx, s, func(c *compactor.Compactor) (*api.DetachResponse, error) {
		version, err := c.Detach(ctx)
		return &api.DetachResponse{Version: version}, err
	})
}
