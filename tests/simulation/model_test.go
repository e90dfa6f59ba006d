package simulation

import (
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
)

const fill = 7

// modelArray holds the cells that were written, by their coordinates. It is never changed once shared.
type modelArray struct {
	spec       zarr.Spec
	generation uint64
	shape      []int64
	cells      map[[3]int64]int32
	shifts     shifts
	// pyramid is nil unless the array has levels.
	pyramid *downsample.Rule
}

// model is what a store should hold.
type model struct {
	arrays map[string]*modelArray
	blobs  map[string]string
	groups map[string]bool
	keys   map[writeKey]string // to the digest of the write
}

type writeKey struct {
	generation uint64
	key        string
}

func newModel() *model {
	return &model{arrays: map[string]*modelArray{}, blobs: map[string]string{}, groups: map[string]bool{}, keys: map[writeKey]string{}}
}

func (m *model) clone() *model {
	return &model{arrays: maps.Clone(m.arrays), blobs: maps.Clone(m.blobs), groups: maps.Clone(m.groups), keys: maps.Clone(m.keys)}
}

// edit returns a copy of an array to change, or nil if a handle of that generation is stale.
func (m *model) edit(path string, generation uint64) *modelArray {
	old := m.arrays[path]
	if old == nil || old.generation != generation {
		return nil
	}
	m.arrays[path] = &modelArray{old.spec, generation, slices.Clone(old.shape), maps.Clone(old.cells), old.shifts, old.pyramid}
	return m.arrays[path]
}

func cell(coords []int64) (key [3]int64) {
	copy(key[:], coords)
	return key
}

func (a *modelArray) holds(coords []int64) bool {
	for axis, size := range a.shape {
		if coords[axis] >= size {
			return false
		}
	}
	return true
}

func (a *modelArray) set(points [][]int64, values []int32) bool {
	for i, coords := range points {
		if !a.holds(coords) {
			return false
		}
		a.cells[cell(coords)] = values[i%len(values)]
	}
	return true
}

// combine is set for an op that may have an operator or a mask.
func (a *modelArray) combine(points [][]int64, values []int32, op *api.PutCells) bool {
	for i, coords := range points {
		value := values[i%len(values)]
		if old, written := a.cells[cell(coords)]; written {
			value = map[string]int32{"": value, "add": old + value, "max": max(old, value), "min": min(old, value)}[op.Combine]
		}
		if (len(op.Where) == 0 || op.Where[i] == 1) && !a.set([][]int64{coords}, []int32{value}) {
			return false
		}
	}
	return true
}

func (a *modelArray) resize(shape []int64) {
	a.shape = slices.Clone(shape)
	maps.DeleteFunc(a.cells, func(at [3]int64, _ int32) bool { return !a.holds(at[:]) })
}

func pointsOf(region zarr.Region) (points [][]int64) {
	for index := range zarr.Cells(region.Count) {
		coords := zarr.Unravel(index, region.Count)
		for axis := range coords {
			if len(region.Step) > 0 {
				coords[axis] *= region.Step[axis]
			}
			coords[axis] += region.Start[axis]
		}
		points = append(points, coords)
	}
	return points
}

// picture is a store in a form that can be compared.
type picture struct {
	Arrays map[string]arrayPicture
	Blobs  map[string]string
}

type arrayPicture struct {
	Shape   []int64
	Values  []int32
	Missing []bool
}

func (m *model) picture() picture {
	p := picture{Arrays: map[string]arrayPicture{}, Blobs: m.blobs}
	for path, array := range m.withLevels() {
		drawn := arrayPicture{Shape: append([]int64{}, array.shape...)}
		for _, coords := range pointsOf(zarr.Whole(array.shape)) {
			value, written := array.cells[cell(coords)]
			if !written {
				value = fill
			}
			drawn.Values, drawn.Missing = append(drawn.Values, value), append(drawn.Missing, !written)
		}
		p.Arrays[path] = drawn
	}
	return p
}

// withoutCoverage is as much as the plain view can tell.
func (p picture) withoutCoverage() picture {
	for path, array := range p.Arrays {
		array.Missing = nil
		p.Arrays[path] = array
	}
	return p
}
