package merge

import (
	"encoding/binary"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// PointGroup is the points of a selection that fall in one unit, in the selection's order.
type PointGroup struct {
	// Unit is the unit's coordinates in the array's grid of units.
	Unit []int64
	// Positions are the points' places in the selection, and Indexes their C-order places in the unit.
	Positions []int64
	Indexes   []uint32
}

// Points is a selection of single cells.
type Points struct {
	Count  int64
	Groups []*PointGroup
	// Bounds is the least box that holds them.
	Bounds zarr.Region
}

// unitMultiplier is odd and large, so that the hashes of a grid's units seldom meet.
const unitMultiplier = 0x9e3779b97f4a7c15

// GroupPoints checks the points of a selection, and sorts them by unit.
func GroupPoints(array *catalog.Array, wire []byte) (*Points, error) {
	rank := len(array.Shape)
	if rank == 0 || len(wire)%(8*rank) != 0 {
		return nil, fault.Invalid.Errorf("%d bytes do not make points of the %d dimensions of %v", len(wire), rank, array)
	}
	points := &Points{Count: int64(len(wire) / (8 * rank)), Bounds: zarr.Box(slices.Clone(array.Shape), make([]int64, rank))}
	groups, unit := map[uint64]*PointGroup{}, make([]int64, rank)
	ends := make([]int64, rank)
	for position := range points.Count {
		var index int64
		var hash uint64
		for axis := range rank {
			at := int64(binary.LittleEndian.Uint64(wire[8*(int(position)*rank+axis):]))
			if at < 0 || at >= array.Shape[axis] {
				return nil, fault.OutOfBounds.Errorf("%v: index %d is out of bounds for shape %v on axis %d", array, at, array.Shape, axis)
			}
			number, start, length := array.Units.Find(axis, at)
			unit[axis], index = number, index*length+at-start
			hash = hash*unitMultiplier + uint64(number)
			points.Bounds.Start[axis], ends[axis] = min(points.Bounds.Start[axis], at), max(ends[axis], at+1)
		}
		group := groups[hash]
		for ; group != nil && !slices.Equal(group.Unit, unit); group = groups[hash] {
			hash++
		}
		if group == nil {
			group = &PointGroup{Unit: slices.Clone(unit)}
			groups[hash], points.Groups = group, append(points.Groups, group)
		}
		group.Positions, group.Indexes = append(group.Positions, position), append(group.Indexes, uint32(index))
	}
	for axis, end := range ends {
		points.Bounds.Count[axis] = end - points.Bounds.Start[axis]
	}
	return points, nil
}

// AppendTile appends the group's tile, as a piece of kind POINTS holds it. cells has the values of all points.
func (g *PointGroup) AppendTile(dst []byte, cells *zarr.Block) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(g.Indexes)))
	for _, index := range g.Indexes {
		dst = binary.LittleEndian.AppendUint32(dst, index)
	}
	mine := zarr.NewBlock([]int64{int64(len(g.Positions))}, cells.ItemSize)
	defer mine.Release()
	if len(cells.Shape) == 0 { // One cell stands for all.
		mine.Fill(zarr.Whole(mine.Shape), cells.Item(0))
	} else {
		for i, position := range g.Positions {
			mine.SetItem(int64(i), cells.Item(position))
		}
	}
	return mine.AppendWire(dst, zarr.Whole(mine.Shape))
}
