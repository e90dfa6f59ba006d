// Package dataset reads the conventions that tie a store's arrays together: xarray's dimensions and
// coordinates, and OME-NGFF's pyramids. Metadata that does not follow them is passed over.
package dataset

import (
	"fmt"

	"github.com/zarrjournal/zarrjournal/internal/service/web/decoding"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// v2Dimensions is the attribute in which xarray names the dimensions of a Zarr 2 array.
const v2Dimensions = "_ARRAY_DIMENSIONS"

// Variable is an array with what its metadata says about it.
type Variable struct {
	*catalog.Array
	Attributes map[string]any
	// Dimensions has a name for each axis, which is empty where the store has none.
	Dimensions []string
	// Pyramid is set if the array is a level of one, and Level is then that level.
	Pyramid *Pyramid
	Level   *Level

	view   *merge.View
	fields map[string]any // those of its document
}

// Open returns the array at a path or, at that of a pyramid, its finest level.
func Open(view *merge.View, path string) (*Variable, error) {
	if pyramid := PyramidAt(view, path); pyramid != nil {
		return pyramid.Open(view, pyramid.Levels[0]), nil
	}
	array, err := view.Catalog.Resolve(&api.ArrayRef{Path: path})
	if err != nil {
		return nil, err
	}
	for folder := range catalog.Folders(path) {
		if pyramid := PyramidAt(view, folder); pyramid != nil {
			for _, level := range pyramid.Levels {
				if level.Path == path {
					return pyramid.Open(view, level), nil
				}
			}
		}
	}
	return newVariable(view, array), nil
}

func newVariable(view *merge.View, array *catalog.Array) *Variable {
	v := &Variable{Array: array, Attributes: attributesAt(view, array.Path), Dimensions: make([]string, len(array.Shape)), view: view}
	v.fields, _ = zarr.Attributes(zarr.V2Attributes, view.Catalog.Get(array.Key).Data) // the array was parsed from it
	names := as[[]any](v.fields["dimension_names"])
	if names == nil {
		names = as[[]any](v.Attributes[v2Dimensions])
	}
	if len(names) == len(array.Shape) {
		for axis, name := range names {
			v.Dimensions[axis] = as[string](name)
		}
	}
	return v
}

// Name returns what to call an axis.
func (v *Variable) Name(axis int) string {
	if name := v.Dimensions[axis]; name != "" {
		return name
	}
	return fmt.Sprint("axis ", axis)
}

// Decoder returns the decoder of the cells, if they can be read.
func (v *Variable) Decoder() (*decoding.Decoder, error) {
	if err := v.Unreadable(); err != nil {
		return nil, fmt.Errorf("%v: %w", v.Array, err)
	}
	// In Zarr 2, xarray keeps _FillValue as the array's fill value. To other writers that is an ordinary value.
	var marker []byte
	if v.Format == 2 && v.Level == nil && v.Attributes[v2Dimensions] != nil && v.fields["fill_value"] != nil {
		marker = v.Fill
	}
	return decoding.New(v.Type, v.Attributes, marker)
}

// attributesAt returns those of a group or an array, or nil if it has none that can be parsed.
func attributesAt(view *merge.View, path string) map[string]any {
	for _, name := range []string{zarr.V3Document, zarr.V2Attributes} {
		if document := view.Catalog.Get(catalog.Prefix(path) + name); document != nil {
			attributes, _ := zarr.Attributes(name, document.Data)
			return attributes
		}
	}
	return nil
}

// as returns a JSON value if it has a type, and otherwise that type's zero.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}
