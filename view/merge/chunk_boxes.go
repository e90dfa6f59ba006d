package merge

import (
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The boxes here count from the array's corner, and may reach past its end. Their callers may change them.

func chunkBox(array *catalog.Array, coords []int64) zarr.Region {
	return zarr.Box(array.Chunks.Corner(coords), slices.Clone(array.Chunks.Shape(coords)))
}

func unitBox(array *catalog.Array, coords []int64, unit int64) zarr.Region {
	form := array.Form(coords)
	box := zarr.Box(array.Chunks.Corner(coords), slices.Clone(form.Unit))
	for axis, number := range zarr.Unravel(unit, form.UnitCount) {
		box.Start[axis] += number * form.Unit[axis]
	}
	return box
}

// unitsMeeting returns, in order, the units that some boxes within a chunk meet.
func unitsMeeting(array *catalog.Array, coords []int64, within []zarr.Region) []int64 {
	form, found := array.Form(coords), map[int64]bool{}
	for _, box := range within {
		for unit := range box.Minus(array.Chunks.Corner(coords)).Tiles(form.Units) {
			found[zarr.Ravel(unit, form.UnitCount)] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// heldBy returns the boxes of a chunk in which its entry, or a base without one, can have written cells.
func heldBy(array *catalog.Array, coords []int64, entry *stored.Entry) (held []zarr.Region) {
	coverage := entry.GetCoverage()
	if coverage == nil || len(coverage.Extent) > 0 || entry.Adopted {
		return []zarr.Region{chunkBox(array, coords)}
	}
	for _, unit := range coverage.FullUnits {
		held = append(held, unitBox(array, coords, unit))
	}
	for _, partial := range coverage.PartialUnits {
		held = append(held, unitBox(array, coords, partial.Unit))
	}
	return held
}

// within returns the parts of the boxes that lie in a shape, joined and each once. They may still overlap.
func (b *boxes) within(shape []int64) []zarr.Region {
	var inside boxes
	for _, box := range *b {
		if part, ok := box.Intersect(zarr.Whole(shape)); ok {
			inside = append(inside, part.Region)
		}
	}
	slices.SortFunc(inside, func(a, b zarr.Region) int { return compareBesides(a, b, -1) })
	inside = slices.CompactFunc(inside, func(a, b zarr.Region) bool { return compareBesides(a, b, -1) == 0 })
	return inside.joined()
}
