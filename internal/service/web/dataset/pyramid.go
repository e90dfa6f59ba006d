package dataset

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"path"
	"slices"

	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Pyramid is a group whose arrays hold one image at several resolutions.
type Pyramid struct {
	Path string
	// Levels are those that exist, finest first. There is at least one.
	Levels []*Level

	axes     []map[string]any
	channels []any
}

// Level is one array of a pyramid.
type Level struct {
	*catalog.Array
	// Factors has, for each axis, how many cells of the finest level one of this level spans.
	Factors []float64

	// A cell lies at its index*scale + translation. Both are nil if the metadata does not say.
	scale, translation []float64
}

// PyramidAt returns the first image in a group's multiscales, or nil.
func PyramidAt(view *merge.View, group string) *Pyramid {
	// Most groups have none, and those with consolidated metadata are slow to parse.
	if !slices.ContainsFunc([]string{zarr.V3Document, zarr.V2Attributes}, func(name string) bool {
		document := view.Catalog.Get(catalog.Prefix(group) + name)
		return document != nil && bytes.Contains(document.Data, []byte("multiscales"))
	}) {
		return nil
	}
	attributes := attributesAt(view, group)
	if nested, ok := attributes["ome"].(map[string]any); ok { // since OME-NGFF 0.5
		attributes = nested
	}
	images := as[[]any](attributes["multiscales"])
	if len(images) == 0 {
		return nil
	}
	image := as[map[string]any](images[0])
	p := &Pyramid{Path: group, channels: as[[]any](as[map[string]any](attributes["omero"])["channels"])}
	for _, listed := range as[[]any](image["datasets"]) {
		p.addLevel(view, as[map[string]any](listed), image)
	}
	if len(p.Levels) == 0 {
		return nil
	}
	if axes := as[[]any](image["axes"]); len(axes) == len(p.Levels[0].Shape) {
		for _, axis := range axes {
			if name, ok := axis.(string); ok { // in OME-NGFF 0.3
				axis = map[string]any{"name": name}
			}
			p.axes = append(p.axes, as[map[string]any](axis))
		}
	}
	return p
}

func (p *Pyramid) addLevel(view *merge.View, listed, image map[string]any) {
	array, _ := view.Catalog.ArrayAt(path.Join(p.Path, as[string](listed["path"]))) // a malformed one is listed on its own
	if array == nil || !catalog.IsBelow(array.Path, p.Path) || array.Path == p.Path ||
		len(p.Levels) > 0 && len(array.Shape) != len(p.Levels[0].Shape) {
		return
	}
	level := &Level{Array: array}
	for _, step := range slices.Concat(as[[]any](listed["coordinateTransformations"]), as[[]any](image["coordinateTransformations"])) {
		level.transform(as[map[string]any](step))
	}
	p.Levels = append(p.Levels, level)
	finest := p.Levels[0]
	for axis, length := range array.Shape {
		factor := float64(max(finest.Shape[axis], 1)) / float64(max(length, 1))
		// Shapes are rounded, so scales are more exact, but some writers give every level the same.
		if level.scale != nil && finest.scale != nil {
			if declared := level.scale[axis] / finest.scale[axis]; math.Abs(float64(finest.Shape[axis])/declared-float64(length)) <= 1 {
				factor = declared
			}
		}
		level.Factors = append(level.Factors, factor)
	}
}

// transform applies a scale or a translation.
func (l *Level) transform(step map[string]any) {
	kind := as[string](step["type"])
	var numbers []float64
	for _, listed := range as[[]any](step[kind]) {
		if number, err := as[json.Number](listed).Float64(); err == nil {
			numbers = append(numbers, number)
		}
	}
	if len(numbers) != len(l.Shape) {
		return
	}
	if l.scale == nil {
		l.scale, l.translation = slices.Repeat([]float64{1}, len(numbers)), make([]float64, len(numbers))
	}
	for axis, number := range numbers {
		switch kind {
		case "scale":
			l.scale[axis], l.translation[axis] = l.scale[axis]*number, l.translation[axis]*number
		case "translation":
			l.translation[axis] += number
		}
	}
}

// Open returns one of the pyramid's levels as a variable.
func (p *Pyramid) Open(view *merge.View, level *Level) *Variable {
	v := newVariable(view, level.Array)
	v.Pyramid, v.Level = p, level
	for axis, described := range p.axes {
		v.Dimensions[axis] = cmp.Or(as[string](described["name"]), v.Dimensions[axis])
	}
	return v
}

// Locate returns the level's cell that lies over a cell of the finest level.
func (l *Level) Locate(finest []int64) []int64 {
	cell := make([]int64, len(finest))
	for axis, at := range finest {
		cell[axis] = max(min(int64(float64(at)/l.Factors[axis]), l.Shape[axis]-1), 0)
	}
	return cell
}
