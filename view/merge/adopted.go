package merge

import (
	"bytes"
	"cmp"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Another tool's chunk counts as written in full, though that tool may have left cells at the fill value. Where the
// fill value is NaN, to combine with those cells would lose every value. So they take a value as it is, as holes do.
// A NaN that was written through the journal must still spread, and the entry's own coverage tells the two apart.

// ownCells returns the chunk with only those cells written that the journal has seen written,
// or nil if no cell can be a hole that another tool left.
func (c *chunk) ownCells() *chunk {
	if !c.array.FillsWithNaN() || c.patchwork == nil && !c.entry.GetAdopted() {
		return nil
	}
	return newChunk(c.counting(ownPart), c.array, c.coords)
}

func ownPart(entry *stored.Entry) *stored.Entry {
	if !entry.GetAdopted() {
		return entry
	}
	return &stored.Entry{Coverage: cmp.Or(entry.Own, &stored.Coverage{})}
}

// withoutForeignHoles returns the written cells of a unit's base, but for those that another tool left at NaN.
func (c *chunk) withoutForeignHoles(unit int64, written *mask, cells *zarr.Block) (*mask, error) {
	ownCells := c.ownCells()
	if ownCells == nil {
		return written, nil
	}
	own, err := ownCells.written(unit, nil)
	if err != nil {
		return nil, err
	}
	return maskOf(c.form.Unit, func(i int) uint64 {
		var holes uint64
		for bit := range min(64, written.size-int64(i)*64) {
			if bytes.Equal(cells.Item(int64(i)*64+bit), c.array.Fill) {
				holes |= 1 << bit
			}
		}
		return written.word(i) & (own.word(i) | ^holes)
	}), nil
}
