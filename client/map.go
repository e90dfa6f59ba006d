package client

import (
	"context"

	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// MapOptions say how [Store.Map] draws.
type MapOptions struct {
	// Axes run down and across. None means the two with most chunks.
	Axes []uint32
	// Lines and Columns are the most characters on each side.
	Lines, Columns uint32
	// Colour draws with a terminal's escape codes instead of letters.
	Colour bool
}

// Map draws, as text with a legend, which cells of an array are compacted, waiting or never written.
func (s *Store) Map(ctx context.Context, path string, options MapOptions) (string, error) {
	path, err := cleanPath(path)
	if err != nil {
		return "", err
	}
	request := &api.MapRequest{Array: &api.ArrayRef{Path: path}, Axes: options.Axes, Height: options.Lines, Width: options.Columns}
	response, err := call(ctx, s.link, request, api.JournalServiceClient.Map)
	if err != nil {
		return "", err
	}
	return heatmap.FromResponse(response).Text(options.Colour), nil
}
