package web

import (
	"context"
	"net/http"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/internal/service/web/decoding"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A slice has at most so many samples on a side. Each goes to the page as text, and that of strings is long.
const (
	sliceSide     = 384
	textSliceSide = 128
)

// slice samples a plane of an array or a pyramid.
func slice(ctx context.Context, r *http.Request, of subject) (object, error) {
	decoder, err := of.Decoder()
	if err != nil {
		return nil, err
	}
	wished, err := parseWish(r, of, decoder)
	if err != nil {
		return nil, err
	}
	variable, factors := of.Variable, slices.Repeat([]float64{1}, len(of.Shape))
	var w window
	if of.wholePyramid {
		level, shown, err := bestLevel(ctx, of.view, of.Pyramid, wished)
		if err != nil {
			return nil, err
		}
		variable, factors, w = of.Pyramid.Open(of.view, level), level.Factors, shown
		if decoder, err = variable.Decoder(); err != nil {
			return nil, err
		}
	} else if w, err = windowOf(ctx, of.view, of.Array, wished); err != nil {
		return nil, err
	}
	cells := zarr.NewBlock(w.Count, variable.Type.Size)
	defer cells.Release()
	if err := of.view.ReadRegion(ctx, variable.Array, w.Region, cells, of.view.Workers(variable.Array)); err != nil {
		return nil, err
	}

	labeller, sides, fixed := &labeller{Variable: variable}, [2]side{}, []side{}
	sideAlong := func(axis int) side {
		if axis == heatmap.NoAxis {
			return side{Side: heatmap.Side{Axis: axis, Step: 1, Pixels: 1}, End: 1}
		}
		return labeller.side(ctx, heatmap.Side{Axis: axis, Step: w.Step[axis], Pixels: int(w.Count[axis])}, w.Start[axis], w.Start[axis]+w.extent[axis])
	}
	for i, axis := range wished.plane {
		sides[i] = sideAlong(axis)
	}
	for axis := range variable.Shape {
		if !slices.Contains(wished.plane[:], axis) {
			fixed = append(fixed, sideAlong(axis))
		}
	}
	result := shade(decoder, cells, w.missing, sides[0].Side, sides[1].Side, parseEnds(r.FormValue("ends"), decoder, cells.ItemSize))
	result["rows"], result["columns"], result["fixed"], result["warning"] = sides[0], sides[1], fixed, labeller.warning
	result["path"], result["shape"], result["factors"], result["narrowed"] = variable.Path, variable.Shape, factors, w.narrowed
	result["units"], result["scale"], result["fill"] = decoder.Units, decoder.Scale, decoder.Decode(variable.Fill).Text
	return result, nil
}

func parseWish(r *http.Request, of subject, decoder *decoding.Decoder) (w wish, _ error) {
	axes, err := numbers[int](r, "axes")
	if err != nil {
		return w, err
	}
	if w.plane[0], w.plane[1], err = heatmap.CheckAxes(axes, len(of.Shape)); err != nil {
		return w, err
	}
	if w.at, err = numbers[int64](r, "at"); err != nil {
		return w, err
	}
	if len(w.at) != len(of.Shape) {
		return w, fault.Invalid.Errorf("%v has %d axes, and the position %v", of.Array, len(of.Shape), w.at)
	}
	if w.zoom, err = number(r, "zoom", 1); err != nil {
		return w, err
	}
	w.zoom = max(w.zoom, 1)
	limit := sliceSide
	if decoder.Scale == decoding.ByIdentity {
		limit = textSliceSide
	}
	w.size, err = pictureSize(r, limit)
	return w, err
}
