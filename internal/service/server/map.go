package server

import (
	"context"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

func (s *service) Map(ctx context.Context, request *api.MapRequest) (response *api.MapResponse, err error) {
	path := request.Array.GetPath()
	if err := checkPath(path); err != nil {
		return nil, err
	}
	notice := func(e *engine.Engine, _ *merge.View) error { return e.Notice(ctx, nil, []string{path}) }
	err = s.view(ctx, request.View, notice, func(view *merge.View) error {
		response, err = heatmap.Answer(ctx, view, request)
		return err
	})
	return response, err
}
