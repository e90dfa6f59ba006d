package web

import (
	"context"
	"math"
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

// A sample's shade is one of these or, from lowestShade to 255, its place on the colour scale.
const (
	unwrittenShade = iota
	blankShade
	lowestShade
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
	result := shade(decoder, cells, w.missing, sides[0].Side, sides[1].Side)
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

// shade returns the shade and the text of each sample, row by row, and the ends of the colour scale.
// Only the values that somebody wrote count towards those ends.
func shade(decoder *decoding.Decoder, cells *zarr.Block, missing []bool, rows, columns heatmap.Side) object {
	values, shades, texts := make([]decoding.Value, len(missing)), make([]byte, len(missing)), make([]string, len(missing))
	var least, most *decoding.Value
	for pixel := range values {
		index := pixel
		if rows.Axis > columns.Axis {
			index = pixel%columns.Pixels*rows.Pixels + pixel/columns.Pixels
		}
		if missing[index] {
			shades[pixel] = unwrittenShade
			continue
		}
		value := &values[pixel]
		*value = decoder.Decode(cells.Item(int64(index)))
		if texts[pixel], shades[pixel] = value.Text, blankShade; value.Blank {
			continue
		}
		shades[pixel] = lowestShade
		if least == nil || value.Above(*least) < 0 {
			least = value
		}
		if most == nil || value.Above(*most) > 0 {
			most = value
		}
	}
	ends := []string{}
	if least != nil {
		ends = []string{decoder.OnScale(*least), decoder.OnScale(*most)}
		for pixel, value := range values {
			if span := most.Above(*least); shades[pixel] == lowestShade && span > 0 {
				shades[pixel] += byte(math.Round((255 - lowestShade) * (value.Above(*least) / span)))
			}
		}
	}
	return object{"shades": shades, "texts": texts, "range": ends}
}
