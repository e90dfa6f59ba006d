package zarr

import "slices"

// Form says how the chunks of one shape are stored. On a regular grid, all chunks share one.
type Form struct {
	// Shape is that of the chunk, and Unit that of the parts of it that are encoded on their own.
	Shape, Unit []int64
	// Units divides the chunk, from its own corner, and UnitCount is how many it holds on each axis.
	// A unit's index is its C-order place among them.
	Units     *Grid
	UnitCount []int64

	array *Array
	encoding
}

func (a *Array) newForm(e encoding) *Form {
	units := RegularGrid(e.unit.shape)
	return &Form{Shape: e.chunk, Unit: e.unit.shape, Units: units, UnitCount: units.Count(e.chunk), array: a, encoding: e}
}

// Form returns the form of the chunk at some coordinates.
func (a *Array) Form(coords []int64) *Form {
	if a.Chunks == nil || a.Chunks.Regular() {
		return a.form
	}
	e := a.form.encoding
	e.chunk = a.Chunks.Shape(coords)
	switch {
	case a.unreadable != nil:
		e.unit.shape = e.chunk
	case len(e.shards) == 0:
		e.unit = e.unit.withShape(e.chunk)
	default:
		e.shards = slices.Clone(e.shards)
		e.shards[0] = e.shards[0].withShape(e.chunk)
	}
	return a.newForm(e)
}

// Sharded reports whether a chunk can hold more than one unit.
func (a *Array) Sharded() bool { return Cells(a.form.UnitCount) > 1 }

// Inside returns the shape of the part of a chunk that lies within the array.
func (a *Array) Inside(coords []int64) []int64 { return a.Chunks.Inside(a.Shape, coords) }

// InsideOf is Inside for another shape of the array. If that is unset, it is the whole chunk.
func (a *Array) InsideOf(shape, coords []int64) []int64 {
	if len(shape) != len(a.Shape) {
		return a.Chunks.Shape(coords)
	}
	return a.Chunks.Inside(shape, coords)
}

// Locate returns the chunk that holds the unit at some coordinates, and the unit's index there.
func (a *Array) Locate(unit []int64) (chunk []int64, index int64) {
	chunk = make([]int64, len(unit))
	return chunk, a.locate(chunk, unit)
}

func (a *Array) locate(chunk, unit []int64) (index int64) {
	if a.Units == a.Chunks {
		copy(chunk, unit)
		return 0
	}
	for axis, size := range a.form.Unit {
		number, start, length := a.Chunks.Find(axis, unit[axis]*size)
		chunk[axis], index = number, index*(length/size)+unit[axis]-start/size
	}
	return index
}

// unitOrigin returns the first cell of a unit, within its chunk.
func (f *Form) unitOrigin(unit int64) []int64 {
	origin := Unravel(unit, f.UnitCount)
	for axis, size := range f.Unit {
		origin[axis] *= size
	}
	return origin
}
