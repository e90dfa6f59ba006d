package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/internal/service/web/dataset"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	mapSide    = 512
	shownHoles = 100
)

// coverage maps an array, and lists some of its holes.
func (s *site) coverage(ctx context.Context, r *http.Request, of subject) (object, error) {
	axes, err := numbers[int](r, "axes")
	if err != nil {
		return nil, err
	}
	size, err := pictureSize(r, mapSide)
	if err != nil {
		return nil, err
	}
	skipped, err := number(r, "holes", 0)
	if err != nil {
		return nil, err
	}
	version := r.FormValue("version")
	survey, err := s.surveys.get(ctx, arrayName{version, of.Path}, func(ctx context.Context, read viewReader) error {
		return s.view(ctx, version, read)
	})
	if err != nil {
		return nil, err
	}
	picture, err := survey.Draw(axes, size[0], size[1])
	if err != nil {
		return nil, err
	}
	labeller := &labeller{Variable: of.Variable}
	labelled := func(pixels heatmap.Side) side {
		if pixels.Axis == heatmap.NoAxis {
			return side{Side: pixels, End: 1}
		}
		return labeller.side(ctx, pixels, 0, survey.Shape[pixels.Axis])
	}
	first := min(int(skipped), max(len(survey.Missing)-1, 0)) / shownHoles * shownHoles
	holes := survey.Missing[first:min(first+shownHoles, len(survey.Missing))]
	result := object{
		"lagging": survey.stamp != of.stamp, "age": int(time.Since(survey.taken).Seconds()),
		"rows": labelled(picture.Rows), "columns": labelled(picture.Columns), "states": picture.States,
		"legend": heatmap.Legend(), "counts": survey.Counts(),
		"holes": describeHoles(ctx, labeller, holes), "firstHole": first, "holesAtOnce": shownHoles, "totalHoles": len(survey.Missing),
	}
	result["warning"] = labeller.warning
	return result, nil
}

type hole struct {
	Text  string  `json:"text"`
	Start []int64 `json:"start"`
	Count []int64 `json:"count"`
	// Labels has those of the first and the last position, for each axis.
	Labels []dataset.Labels `json:"labels"`
}

func describeHoles(ctx context.Context, labeller *labeller, boxes []zarr.Region) []hole {
	holes := make([]hole, len(boxes))
	for i, box := range boxes {
		holes[i] = hole{box.String(), append([]int64{}, box.Start...), append([]int64{}, box.Count...), []dataset.Labels{}}
	}
	for axis := 0; len(boxes) > 0 && axis < len(boxes[0].Start); axis++ {
		var ends []int64
		for _, box := range boxes {
			ends = append(ends, box.Start[axis], box.Start[axis]+box.Count[axis]-1)
		}
		all := labeller.labels(ctx, axis, ends...)
		for i := range holes {
			own := dataset.Labels{Units: all.Units}
			if all.Texts != nil {
				own.Texts = slices.Clone(all.Texts[2*i : 2*i+2])
			}
			holes[i].Labels = append(holes[i].Labels, own)
		}
	}
	return holes
}
