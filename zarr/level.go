package zarr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Axis describes an axis of an image, as OME-NGFF does.
type Axis struct {
	Name string
	// Type is "time", "channel", [Space], or something else.
	Type string
}

// Space is the type of the axes that a pyramid reduces, unless it is told otherwise.
const Space = "space"

var axisTypes = map[string]string{"t": "time", "time": "time", "c": "channel", "channel": "channel", "channels": "channel", "band": "channel"}

// GuessAxes describes the axes of an array by their names. One without a name gets that of its place in t, c, z, y, x.
// The last three that are neither time nor a channel are space.
func GuessAxes(names []string) []Axis {
	usual, axes, spaces := []string{"x", "y", "z", "c", "t"}, make([]Axis, len(names)), 0
	for axis, name := range slices.Backward(names) {
		if place := len(names) - 1 - axis; name == "" && place < len(usual) && !slices.Contains(names, usual[place]) {
			name = usual[place]
		}
		axes[axis] = Axis{Name: cmp.Or(name, fmt.Sprint("dim_", axis)), Type: axisTypes[strings.ToLower(name)]}
		if axes[axis].Type == "" && spaces < 3 {
			axes[axis].Type, spaces = Space, spaces+1
		}
	}
	return axes
}

// WithDimensionNames returns a v3 array's document with other names for its axes.
func WithDimensionNames(doc []byte, names []string) ([]byte, error) {
	fields, err := parseObject(doc)
	if err != nil {
		return nil, err
	}
	spelled := make([]value, len(names))
	for axis, name := range names {
		spelled[axis] = quote(name)
	}
	return fields.set("dimension_names", listOf(spelled...)).document()
}

// LevelDocument returns the document of the next level of a pyramid, given that of the array that it is made from.
// It has the same type, codecs, attributes and shape of chunk, but for chunks that would reach far past its end.
func (a *Array) LevelDocument(doc []byte, factor []int64) ([]byte, error) {
	fields, err := parseObject(doc)
	if err != nil {
		return nil, err
	}
	shape, chunk := make([]int64, len(factor)), slices.Clone(a.Chunks.Largest())
	for axis, n := range factor {
		// An absent inner chunk of a shard costs nothing, and an axis of length 0 is yet to grow.
		if shape[axis] = ceilDiv(a.Shape[axis], n); len(a.form.shards) == 0 && shape[axis] > 0 {
			chunk[axis] = min(chunk[axis], max(shape[axis], ceilDiv(chunk[axis], n)))
		}
	}
	if fields.set("shape", axesValue(shape)); a.Format == 2 {
		return fields.set("chunks", axesValue(chunk)).document()
	}
	return fields.set(gridField, RegularGrid(chunk).spell()).document()
}
