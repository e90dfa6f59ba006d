package web

import (
	"context"

	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/internal/service/web/dataset"
)

// side is the rows or the columns of a picture.
type side struct {
	heatmap.Side
	Start  int64          `json:"start"`
	End    int64          `json:"end"`
	Labels dataset.Labels `json:"labels"`
}

// labeller labels positions. A coordinate that cannot be read costs the page its labels, and not its picture.
type labeller struct {
	*dataset.Variable
	warning string
}

func (l *labeller) labels(ctx context.Context, axis int, positions ...int64) dataset.Labels {
	if axis == heatmap.NoAxis || axis >= len(l.Shape) {
		return dataset.Labels{}
	}
	labels, err := l.Labels(ctx, axis, positions)
	if err != nil {
		l.warning = err.Error()
	}
	return labels
}

// side labels the first cell of each pixel, and then the last cell of all, which is the one before end.
func (l *labeller) side(ctx context.Context, pixels heatmap.Side, start, end int64) side {
	positions := make([]int64, pixels.Pixels)
	for pixel := range positions {
		positions[pixel] = start + int64(pixel)*pixels.Step
	}
	return side{pixels, start, end, l.labels(ctx, pixels.Axis, append(positions, max(end-1, 0))...)}
}
