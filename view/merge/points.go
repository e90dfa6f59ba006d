package merge

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// PointGroup is the points of a selection that fall in one unit, in the selection's order.
type PointGroup struct {
	// Unit is the unit's coordinates in the array's grid of units.
	Unit []int64
	// Positions are the points' places in the selection.
	Positions []uint32
	// indexes has, by position, every point's C-order place in its unit.
	indexes []uint32
	count   int
}

// Points is a selection of single cells.
type Points struct {
	Count  int64
	Groups []*PointGroup
	// Bounds is the least box that holds them.
	Bounds zarr.Region
}

const (
	// unitMultiplier is odd and large, so that the hashes of a grid's units seldom meet.
	unitMultiplier = 0x9e3779b97f4a7c15
	recentBits     = 12
)

// groupFinder numbers the units that points fall in.
type groupFinder struct {
	groups []*PointGroup
	byHash map[uint64]uint32
	// recent guesses the number from the top of a hash, which is several times quicker than the map.
	recent [1 << recentBits]uint32
}

func (f *groupFinder) find(unit []int64) uint32 {
	var hash uint64
	for _, number := range unit {
		hash = (hash + uint64(number)) * unitMultiplier
	}
	guess := &f.recent[hash>>(64-recentBits)]
	for known := len(f.groups) > 0; !known || !slices.Equal(f.groups[*guess].Unit, unit); hash++ {
		if *guess, known = f.byHash[hash]; !known {
			*guess, known = uint32(len(f.groups)), true
			f.byHash[hash], f.groups = *guess, append(f.groups, &PointGroup{Unit: slices.Clone(unit)})
		}
	}
	return *guess
}

// GroupPoints checks the points of a selection, and sorts them by unit.
func GroupPoints(array *catalog.Array, wire []byte) (*Points, error) {
	rank := len(array.Shape)
	if rank == 0 || len(wire)%(8*rank) != 0 {
		return nil, fault.Invalid.Errorf("%d bytes do not make points of the %d dimensions of %v", len(wire), rank, array)
	}
	count := len(wire) / (8 * rank)
	if count > math.MaxUint32 {
		return nil, fault.Invalid.Errorf("%d points are past the limit of %d: split the work", count, math.MaxUint32)
	}
	starts, ends, unit := slices.Clone(array.Shape), make([]int64, rank), make([]int64, rank)
	finder, homes, indexes := &groupFinder{byHash: map[uint64]uint32{}}, make([]uint32, count), make([]uint32, count)
	for position := range count {
		var index int64
		for axis := range rank {
			at := int64(binary.LittleEndian.Uint64(wire[8*(position*rank+axis):]))
			if at < 0 || at >= array.Shape[axis] {
				return nil, fault.OutOfBounds.Errorf("%v: index %d is out of bounds for shape %v on axis %d", array, at, array.Shape, axis)
			}
			number, start, length := array.Units.Find(axis, at)
			unit[axis], index = number, index*length+at-start
			starts[axis], ends[axis] = min(starts[axis], at), max(ends[axis], at+1)
		}
		homes[position], indexes[position] = finder.find(unit), uint32(index)
		finder.groups[homes[position]].count++
	}
	room := make([]uint32, count)
	for _, group := range finder.groups {
		group.Positions, group.indexes, room = room[:0:group.count], indexes, room[group.count:]
	}
	for position, home := range homes {
		group := finder.groups[home]
		group.Positions = append(group.Positions, uint32(position))
	}
	for axis, start := range starts {
		ends[axis] -= start
	}
	return &Points{Count: int64(count), Groups: finder.groups, Bounds: zarr.Box(starts, ends)}, nil
}

// AppendTile appends the group's tile, as a piece of kind POINTS holds it. cells has the values of all points.
func (g *PointGroup) AppendTile(dst []byte, cells *zarr.Block) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(g.Positions)))
	for _, position := range g.Positions {
		dst = binary.LittleEndian.AppendUint32(dst, g.indexes[position])
	}
	mine := zarr.NewBlock([]int64{int64(len(g.Positions))}, cells.ItemSize)
	defer mine.Release()
	if len(cells.Shape) == 0 { // One cell stands for all.
		mine.Fill(zarr.Whole(mine.Shape), cells.Item(0))
	} else {
		for i, position := range g.Positions {
			mine.SetItem(int64(i), cells.Item(int64(position)))
		}
	}
	return mine.AppendWire(dst, zarr.Whole(mine.Shape))
}
