package merge

import (
	"cmp"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// WholeCoverage returns the coverage of a chunk that was stored whole. What lies past the array's
// edge does not count, so that it is missing once the array grows.
func WholeCoverage(array *catalog.Array, coords []int64) *stored.Coverage {
	if array == nil || array.Chunks == nil {
		return nil
	}
	return boxCoverage(array.Chunks.Shape(coords), array.Inside(coords))
}

func boxCoverage(chunk, box []int64) *stored.Coverage {
	if slices.Equal(box, chunk) {
		return nil
	}
	return &stored.Coverage{Extent: box}
}

// baseCoverage returns the cells written in the chunk's base, before any shrink. Nil means all.
func (c *chunk) baseCoverage() *stored.Coverage {
	switch {
	case c.whole != nil:
		return boxCoverage(c.form.Shape, c.whole.Count)
	case c.entry != nil:
		return c.entry.Coverage
	}
	return &stored.Coverage{}
}

// written returns the cells of a unit that were written: those of the base that no shrink has cleared,
// and those in more, which may be nil.
func (c *chunk) written(unit int64, more *mask) (*mask, error) {
	if c.isStale(unit) {
		return c.reducedCoverage(unit)
	}
	if more != nil && more.full() {
		return more, nil
	}
	coverage, shape := c.baseCoverage(), c.form.Unit
	_, full := slices.BinarySearch(coverage.GetFullUnits(), unit)
	slot, partial := slices.BinarySearchFunc(coverage.GetPartialUnits(), unit, func(p *stored.PartialUnit, unit int64) int {
		return cmp.Compare(p.Unit, unit)
	})
	written := newMask(shape)
	switch {
	case c.patchwork != nil:
		var err error
		if written, err = c.patchworkCoverage(unit); err != nil {
			return nil, err
		}
	case coverage == nil || full:
		written = boxMask(shape, shape)
	case partial:
		var err error
		if written, err = decodeMask(shape, coverage.PartialUnits[slot].Mask); err != nil {
			return nil, err
		}
	case len(coverage.Extent) == len(shape) && len(shape) > 0:
		written = boxMask(shape, c.inUnit(coverage.Extent, unit))
	}
	if written = written.within(c.inUnit(least(c.kept(c.seq), c.inside), unit)); more != nil {
		written = written.union(more)
	}
	return written, nil
}

// coverageBuilder collects the coverage of a chunk, unit by unit.
type coverageBuilder struct {
	chunk *chunk
	// own collects that of [chunk.ownCells], or is nil.
	own *coverageBuilder

	mu       sync.Mutex
	coverage stored.Coverage
	added    map[int64]bool
	// boxed are masks of a few boxes. They are encoded last, since after an append they prove not to be needed.
	boxed    map[int64]*mask
	cells    int64
	newCells int64 // those that the waiting pieces cover
}

func newCoverageBuilder(c *chunk) *coverageBuilder {
	b := &coverageBuilder{chunk: c}
	if own := c.ownCells(); own != nil {
		b.own = &coverageBuilder{chunk: own}
	}
	return b
}

func (b *coverageBuilder) add(unit int64, more *mask) error {
	written, err := b.chunk.written(unit, more)
	if err == nil && b.own != nil {
		err = b.own.add(unit, more)
	}
	if err != nil {
		return err
	}
	var partial *stored.PartialUnit
	if !written.full() && written.count > 0 {
		if partial = (&stored.PartialUnit{Unit: unit}); written.words != nil {
			partial.Mask = written.encode()
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.added == nil {
		b.added, b.boxed = map[int64]bool{}, map[int64]*mask{}
	}
	b.added[unit], b.cells = true, b.cells+written.count
	if more != nil {
		b.newCells += more.count
	}
	if partial != nil {
		if b.coverage.PartialUnits = append(b.coverage.PartialUnits, partial); partial.Mask == nil {
			b.boxed[unit] = written
		}
	} else if written.count > 0 {
		b.coverage.FullUnits = append(b.coverage.FullUnits, unit)
	}
	return nil
}

// finish takes the units that were not added from the base. It also reports whether any cell was written.
func (b *coverageBuilder) finish() (*stored.Coverage, bool, error) {
	c := b.chunk
	for _, unit := range c.unitsIn(c.inside) {
		if !b.added[unit] {
			if err := b.add(unit, nil); err != nil {
				return nil, false, err
			}
		}
	}
	if b.cells == zarr.Cells(c.inside) {
		return boxCoverage(c.form.Shape, c.inside), b.cells > 0, nil
	}
	for _, partial := range b.coverage.PartialUnits {
		if partial.Mask == nil {
			partial.Mask = b.boxed[partial.Unit].encode()
			delete(b.boxed, partial.Unit)
		}
	}
	slices.Sort(b.coverage.FullUnits)
	slices.SortFunc(b.coverage.PartialUnits, func(a, b *stored.PartialUnit) int { return cmp.Compare(a.Unit, b.Unit) })
	return &b.coverage, b.cells > 0, nil
}

// entry returns the chunk's new entry without its object, and whether any cell of the chunk was written.
func (b *coverageBuilder) entry() (*stored.Entry, bool, error) {
	c := b.chunk
	written, some, err := b.finish()
	entry := &stored.Entry{Coverage: written, Adopted: c.isAdopted() && b.newCells < zarr.Cells(c.inside)}
	if err == nil && entry.Adopted && b.own != nil {
		entry.Own, _, err = b.own.finish()
		entry.Own = cmp.Or(entry.Own, &stored.Coverage{Extent: c.form.Shape})
	}
	return entry, some, err
}
