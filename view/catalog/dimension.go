package catalog

import (
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Axis is one axis of an array.
type Axis struct {
	*Array
	Number uint32
}

// Length returns the array's length on the axis.
func (a Axis) Length() int64 { return a.Shape[a.Number] }

// DimensionNames returns a name for each axis of an array, or "" for one that has none.
func (c *Catalog) DimensionNames(array *Array) []string {
	var attributes []byte
	if document := c.Get(Prefix(array.Path) + zarr.V2Attributes); document != nil {
		attributes = document.Data
	}
	return array.DimensionNames(c.Get(array.Key).Data, attributes)
}

// labelsOf returns the array of a group that is named after a dimension and has no other, or nil.
func (c *Catalog) labelsOf(group, dimension string) *Array {
	if array, _ := c.ArrayAt(Prefix(group) + dimension); array != nil && slices.Equal(c.DimensionNames(array), []string{dimension}) {
		return array
	}
	return nil
}

// Along returns the axes that must change together for a dimension of a group to stay whole: those of its arrays
// and, if it has labels for the dimension, those of the groups below that inherit them, as in xarray's DataTree.
// It leaves out levels, which follow by themselves, and the arrays that known, which may be nil, holds for.
func (c *Catalog) Along(group, dimension string, known func(*Array) bool) (axes []Axis, _ error) {
	labels := c.labelsOf(group, dimension)
	for document := range c.Documents(Prefix(group), "") {
		if document.Generation == 0 {
			continue
		}
		array, _ := document.Array()
		if array == nil || c.SourceOf(array) != nil || known != nil && known(array) {
			continue
		}
		parent, _ := Split(array.Path)
		isOwn := parent == group || array.Path == group
		if !isOwn && (labels == nil || c.labelsAbove(array.Path, dimension) != labels) {
			continue
		}
		names := c.DimensionNames(array)
		number := slices.Index(names, dimension)
		if number < 0 || !isOwn && array.Shape[number] != labels.Shape[0] {
			continue
		}
		if slices.Contains(names[number+1:], dimension) {
			return nil, fault.Unsupported.Errorf("%v has the dimension %q twice: give one of those axes another name", array, dimension)
		}
		axes = append(axes, Axis{array, uint32(number)})
	}
	return axes, nil
}

// labelsAbove returns the labels of a dimension in the nearest group above a path that has any, or nil.
func (c *Catalog) labelsAbove(path, dimension string) (labels *Array) {
	if path == "" || strings.Contains(dimension, "/") {
		return nil
	}
	for folder := range Folders(path) {
		if nearer := c.labelsOf(folder, dimension); nearer != nil {
			labels = nearer
		}
	}
	return labels
}

// checkEquallyLong refuses axes that cannot be one dimension.
func checkEquallyLong(axes []Axis) error {
	for _, axis := range axes {
		if axis.Length() != axes[0].Length() {
			return fault.Conflict.Errorf("%v has length %d on that dimension, but %v has length %d: resize them to one length first",
				axis.Array, axis.Length(), axes[0].Array, axes[0].Length())
		}
	}
	return nil
}
