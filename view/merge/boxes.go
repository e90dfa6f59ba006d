package merge

import (
	"cmp"
	"slices"

	"github.com/zarrjournal/zarrjournal/zarr"
)

// runBoxes calls add with the few boxes that make up a C-order run of a shape's cells.
func runBoxes(shape []int64, first, count int64, add func(zarr.Region)) {
	for count > 0 {
		box := zarr.Box(zarr.Unravel(first, shape), slices.Repeat([]int64{1}, len(shape)))
		cells := int64(1)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			box.Count[axis] = min(shape[axis]-box.Start[axis], count/cells)
			if cells *= box.Count[axis]; box.Count[axis] < shape[axis] {
				break
			}
		}
		add(box)
		first, count = first+cells, count-cells
	}
}

// boxes collects disjoint boxes, and joins those that together make a box.
type boxes []zarr.Region

func (b *boxes) add(box zarr.Region) {
	if last := len(*b) - 1; last >= 0 {
		for axis := range box.Start {
			if extend((*b)[last], box, axis) {
				return
			}
		}
	}
	*b = append(*b, box)
}

// compareBesides orders boxes by all but one axis.
func compareBesides(a, b zarr.Region, skipped int) int {
	for axis := range a.Start {
		if order := cmp.Or(cmp.Compare(a.Start[axis], b.Start[axis]), cmp.Compare(a.Count[axis], b.Count[axis])); order != 0 && axis != skipped {
			return order
		}
	}
	return 0
}

// extend adds next to box if it continues it along an axis.
func extend(box, next zarr.Region, axis int) bool {
	continues := box.Start[axis]+box.Count[axis] == next.Start[axis] && compareBesides(box, next, axis) == 0
	if continues {
		box.Count[axis] += next.Count[axis]
	}
	return continues
}

// joined joins what can be joined, and returns the boxes in C order of their corners.
func (b *boxes) joined() []zarr.Region {
	all := []zarr.Region(*b)
	for before := 0; len(all) > 1 && len(all) != before; {
		before = len(all)
		for axis := len(all[0].Start) - 1; axis >= 0; axis-- {
			slices.SortFunc(all, func(a, b zarr.Region) int {
				return cmp.Or(compareBesides(a, b, axis), cmp.Compare(a.Start[axis], b.Start[axis]))
			})
			kept := all[:1]
			for _, box := range all[1:] {
				if !extend(kept[len(kept)-1], box, axis) {
					kept = append(kept, box)
				}
			}
			all = kept
		}
	}
	slices.SortFunc(all, func(a, b zarr.Region) int { return slices.Compare(a.Start, b.Start) })
	return all
}
