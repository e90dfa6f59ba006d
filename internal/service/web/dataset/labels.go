package dataset

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/web/decoding"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// labelBytes is the most that is decoded of a coordinate for one list of labels.
const labelBytes = 256 << 20

// Labels are the coordinate's values at some positions of an axis.
type Labels struct {
	// Texts is nil if the axis has no coordinate. A text is empty where the coordinate was never written.
	Texts []string `json:"texts"`
	Units string   `json:"units"`
	// Northward says that the coordinate is a latitude that rises with the position.
	Northward bool `json:"northward"`
}

// Labels returns the labels at positions of an axis.
func (v *Variable) Labels(ctx context.Context, axis int, positions []int64) (Labels, error) {
	if coordinate := v.coordinate(axis); coordinate != nil && len(positions) > 0 && v.Shape[axis] > 0 {
		labels, err := coordinate.read(ctx, positions)
		if err != nil {
			return Labels{}, fmt.Errorf("the labels of %s cannot be shown: %w", v.Name(axis), err)
		}
		return labels, nil
	}
	if v.Pyramid == nil || v.Pyramid.axes == nil {
		return Labels{}, nil
	}
	described, channels := v.Pyramid.axes[axis], v.Pyramid.channels
	labels := Labels{Units: as[string](described["unit"])}
	for _, at := range positions {
		switch {
		case described["type"] == "channel" && at < int64(len(channels)):
			labels.Texts = append(labels.Texts, as[string](as[map[string]any](channels[at])["label"]))
		case labels.Units != "" && v.Level.scale != nil:
			labels.Texts = append(labels.Texts, decoding.Scaled(float64(at), v.Level.scale[axis], v.Level.translation[axis]).Text)
		default:
			labels.Texts = append(labels.Texts, "")
		}
	}
	return labels, nil
}

// coordinate returns the nearest array that is named after an axis and runs along it, or nil. In a
// tree, a group inherits the coordinates of those above it.
func (v *Variable) coordinate(axis int) *Variable {
	name := v.Dimensions[axis]
	if name == "" {
		return nil
	}
	for _, folder := range slices.Backward(slices.Collect(catalog.Folders(v.Path))) {
		if array, _ := v.view.Catalog.ArrayAt(catalog.Prefix(folder) + name); array != nil {
			found := newVariable(v.view, array)
			if array.Path != v.Path && slices.Equal(array.Shape, v.Shape[axis:axis+1]) && cmp.Or(found.Dimensions[0], name) == name {
				return found
			}
			break
		}
	}
	return nil
}

// read decodes cells of a coordinate.
func (v *Variable) read(ctx context.Context, positions []int64) (Labels, error) {
	decoder, err := v.Decoder()
	if err != nil {
		return Labels{}, err
	}
	var wire []byte
	for _, at := range positions {
		wire = binary.LittleEndian.AppendUint64(wire, uint64(min(at, v.Shape[0]-1))) // a map may be older than a shrink
	}
	points, err := merge.GroupPoints(v.Array, wire)
	if err != nil {
		return Labels{}, err
	}
	if int64(len(points.Groups)) > labelBytes/merge.UnitBytes(v.Array) {
		return Labels{}, fault.Unsupported.Errorf("%v is too large to read for a preview", v.Array)
	}
	cells := zarr.NewBlock([]int64{points.Count}, v.Type.Size)
	defer cells.Release()
	if err := v.view.ReadPoints(ctx, v.Array, points, cells); err != nil {
		return Labels{}, err
	}
	holes, err := v.view.Missing(ctx, &api.ArrayRef{Path: v.Path})
	if err != nil {
		return Labels{}, err
	}
	labels, rise := Labels{Texts: make([]string, len(positions)), Units: decoder.Units}, 0.0
	var first *decoding.Value
	for i, at := range positions {
		next, _ := slices.BinarySearchFunc(holes, at+1, func(hole zarr.Region, at int64) int { return cmp.Compare(hole.Start[0], at) })
		if at >= v.Shape[0] || next > 0 && at < holes[next-1].Start[0]+holes[next-1].Count[0] {
			continue
		}
		value := decoder.Decode(cells.Item(int64(i)))
		if labels.Texts[i] = value.Text; !value.Blank {
			first = cmp.Or(first, &value)
			rise = value.Above(*first)
		}
	}
	labels.Northward = rise > 0 && v.isLatitude()
	return labels, nil
}

func (v *Variable) isLatitude() bool {
	_, name := catalog.Split(strings.ToLower(v.Path))
	units := strings.ToLower(as[string](v.Attributes["units"]))
	return name == "lat" || name == "latitude" || v.Attributes["axis"] == "Y" ||
		strings.HasPrefix(units, "degree") && (strings.HasSuffix(units, "north") || strings.HasSuffix(units, "n")) ||
		slices.Contains([]string{"latitude", "grid_latitude", "projection_y_coordinate"}, as[string](v.Attributes["standard_name"]))
}
