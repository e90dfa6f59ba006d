package zarr

import (
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// WholeAxis is the length of a chunk or shard that spans its axis.
const WholeAxis = -1

// Lengths asks for the length of chunks or shards on some axes of the arrays in a hierarchy. A length is positive,
// or [WholeAxis]. The zero value asks for nothing.
type Lengths struct {
	// ByName is for every array that has a dimension of such a name.
	ByName map[string]int64
	// ByPosition is for every array that has so many axes. A 0 asks for nothing on that axis.
	ByPosition []int64
}

func (l Lengths) isZero() bool { return len(l.ByName)+len(l.ByPosition) == 0 }

// of returns the lengths that are asked of an array, with 0 for the other axes, or nil if there are none.
func (l Lengths) of(node *arrayNode) []int64 {
	asked := make([]int64, len(node.Shape))
	if len(l.ByPosition) == len(asked) {
		copy(asked, l.ByPosition)
	}
	for axis, name := range node.names {
		if length, ok := l.ByName[name]; ok {
			asked[axis] = length
		}
	}
	if !slices.ContainsFunc(asked, func(length int64) bool { return length != 0 }) {
		return nil
	}
	return asked
}

// check refuses lengths that are malformed, or that no array would take. what is "chunks" or "shards".
func (l Lengths) check(what string, nodes []*arrayNode) error {
	if len(l.ByName) > 0 && len(l.ByPosition) > 0 {
		return fault.Invalid.Errorf("give the %s by name or by position, not both", what)
	}
	names, ranks := map[string]bool{}, map[int]bool{}
	for _, node := range nodes {
		ranks[len(node.Shape)] = true
		for _, name := range node.names {
			names[name] = true
		}
	}
	delete(names, "")
	for _, name := range slices.Sorted(maps.Keys(l.ByName)) {
		switch length := l.ByName[name]; {
		case len(names) == 0:
			return fault.Invalid.Errorf("no array names its dimensions, so there is no %q: give the %s by position", name, what)
		case !names[name]:
			return fault.Invalid.Errorf("no array has a dimension %q: the dimensions are %q", name, slices.Sorted(maps.Keys(names)))
		case length == 0 || length < WholeAxis || length > maxAxisLength:
			return fault.Invalid.Errorf("%s cannot be %d long on %q: give a positive length, or -1 for the whole axis", what, length, name)
		}
	}
	if slices.ContainsFunc(l.ByPosition, func(length int64) bool { return length < WholeAxis || length > maxAxisLength }) {
		return fault.Invalid.Errorf("%s cannot be %v: give positive lengths, or -1 for a whole axis", what, l.ByPosition)
	}
	if rank := len(l.ByPosition); rank > 0 && !ranks[rank] {
		return fault.Invalid.Errorf("%s %v are for %d dimensions, and the arrays have %v", what, l.ByPosition, rank, slices.Sorted(maps.Keys(ranks)))
	}
	return nil
}

// chunking is how an array is divided. inner is nil unless the grid's boxes are shards.
type chunking struct {
	grid  *Grid
	inner []int64
}

func (a *Array) chunking() chunking {
	if len(a.form.shards) == 0 {
		return chunking{grid: a.Chunks}
	}
	return chunking{a.Chunks, a.form.Unit}
}

func (c chunking) equal(other chunking) bool {
	return c.grid.extends(other.grid) && other.grid.extends(c.grid) && slices.Equal(c.inner, other.inner)
}

// chunkingOf returns how an array is to be divided in some format.
func (c Conversion) chunkingOf(node *arrayNode, format int) (chunking, error) {
	chunks, shards := c.Chunks.of(node), c.Shards.of(node)
	if chunks == nil && shards == nil && format == node.Format {
		return node.chunking(), nil
	}
	units := node.Units
	if format == 2 || shards != nil {
		units = RegularGrid(units.Largest())
	}
	axes := units.Runs()
	for axis, length := range chunks {
		if length == WholeAxis {
			length = max(node.Shape[axis], 1)
		}
		// xarray reads all of such a coordinate whenever it opens the group, so smaller chunks would only slow that.
		if len(c.Chunks.ByName) > 0 && node.labelsItsDimension() {
			length = max(length, units.Largest()[axis])
		}
		if length > 0 {
			axes[axis] = []Run{{Length: length}}
		}
	}
	units, err := NewGrid(axes)
	if err != nil || shards == nil {
		return chunking{grid: units}, err
	}
	if format == 2 {
		return chunking{}, fault.Invalid.Errorf("Zarr format 2 has no shards: convert to format 3")
	}
	inner := units.Largest()
	for axis, length := range shards {
		switch {
		case length == WholeAxis:
			length = node.Shape[axis]
		case length%inner[axis] != 0 && length < node.Shape[axis] && !node.labelsItsDimension():
			return chunking{}, fault.Invalid.Errorf("a shard of length %d on axis %d does not hold whole chunks of length %d", length, axis, inner[axis])
		}
		shards[axis] = max(ceilDiv(length, inner[axis]), 1) * inner[axis]
	}
	return chunking{RegularGrid(shards), inner}, nil
}
