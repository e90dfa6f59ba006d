package server

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

func (s *service) RemovePyramid(ctx context.Context, request *api.RemovePyramidRequest) (*api.RemovePyramidResponse, error) {
	if err := checkPath(request.Path); err != nil {
		return nil, err
	}
	e, err := s.owned(ctx)
	if err != nil {
		return nil, err
	}
	levels, err := e.RemovePyramid(ctx, request.Path)
	return &api.RemovePyramidResponse{Levels: levels}, err
}

func (*spoolService) RemovePyramid(context.Context, *api.RemovePyramidRequest) (*api.RemovePyramidResponse, error) {
	return nil, errSpooling
}

func (s *service) Changed(request *api.ChangedRequest, stream api.JournalService_ChangedServer) error {
	ctx, path := stream.Context(), request.Array.GetPath()
	if err := checkPath(path); err != nil {
		return err
	}
	if err := s.await(ctx); err != nil {
		return err
	}
	number, err := s.history.Resolve(ctx, request.Since)
	if err != nil {
		return err
	}
	since, err := s.pin(ctx, number)
	if err != nil {
		return err
	}
	notice := func(e *engine.Engine, view *merge.View) error { return e.Notice(ctx, nil, withSources(view, path)) }
	return s.view(ctx, request.View, notice, func(view *merge.View) error {
		changed, err := view.Changed(ctx, request.Array, since)
		for boxes := range slices.Chunk(changed, itemsPerMessage) {
			if err := stream.Send(&api.ChangedResponse{Boxes: catalog.SelectionsOf(boxes)}); err != nil {
				return err
			}
		}
		return err
	})
}

func (s *spoolService) Changed(request *api.ChangedRequest, stream api.JournalService_ChangedServer) error {
	if err := s.prepareRead(stream.Context(), request.View, new(request.Array.GetPath())); err != nil {
		return err
	}
	return s.service.Changed(request, stream)
}

// withSources returns a path and, if it is a level's, those of all the finer arrays of its pyramid.
func withSources(view *merge.View, path string) []string {
	paths := []string{path}
	array, _ := view.Catalog.ArrayAt(path)
	for _, source := range view.Catalog.SourcesOf(array) {
		paths = append(paths, source.Path)
	}
	return paths
}

// noticeReduced is [engine.Engine.Notice] for some keys, and for those that a read of their stale boxes goes on to.
func noticeReduced(ctx context.Context, e *engine.Engine, view *merge.View, keys []string) error {
	for i := 0; i < len(keys) && view.Catalog.HasLevels(); i++ {
		sources, err := view.SourceKeys(ctx, keys[i])
		if err != nil {
			return err
		}
		keys = append(keys, sources...)
	}
	return e.Notice(ctx, keys, nil)
}
