package heatmap

import (
	"context"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// Answer surveys and draws what a request asks for.
func Answer(ctx context.Context, view *merge.View, request *api.MapRequest) (*api.MapResponse, error) {
	survey, err := Take(ctx, view, request.Array)
	if err != nil {
		return nil, err
	}
	var axes []int
	for _, axis := range request.Axes {
		axes = append(axes, int(axis))
	}
	m, err := survey.Draw(axes, int(request.Height), int(request.Width))
	if err != nil {
		return nil, err
	}
	side := func(s Side) *api.MapResponse_Side {
		return &api.MapResponse_Side{Axis: int32(s.Axis), Step: s.Step, Pixels: uint32(s.Pixels)}
	}
	counts := survey.Counts()
	response := &api.MapResponse{
		Rows: side(m.Rows), Columns: side(m.Columns), States: m.States,
		CompactedCells: counts.Compacted, WaitingCells: counts.Waiting, MissingCells: counts.Missing,
	}
	for _, key := range Legend() {
		response.Legend = append(response.Legend, &api.MapResponse_Key{Name: key.Name, Colour: key.Colour})
	}
	response.Png, err = m.PNG()
	return response, err
}

// FromResponse returns the map in a response.
func FromResponse(response *api.MapResponse) *Map {
	side := func(s *api.MapResponse_Side) Side {
		return Side{Axis: int(s.GetAxis()), Step: s.GetStep(), Pixels: int(s.GetPixels())}
	}
	return &Map{Rows: side(response.Rows), Columns: side(response.Columns), States: response.States}
}
