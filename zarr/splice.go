package zarr

import (
	"slices"
)

// Splice drops some positions of an axis from one on, or else inserts some before it.
type Splice struct{ At, Dropped, Inserted int64 }

// Stretch is positions that stay next to each other when an axis is spliced.
type Stretch struct{ From, To, Count int64 }

// Stretches returns, in order, what is left of an axis of some length after splices, which must be in order.
func Stretches(length int64, splices []Splice) (stretches []Stretch) {
	var from, to int64
	for _, splice := range append(slices.Clip(splices), Splice{At: length}) {
		if count := splice.At - from; count > 0 {
			stretches, to = append(stretches, Stretch{from, to, count}), to+count
		}
		from, to = splice.At+splice.Dropped, to+splice.Inserted
	}
	return stretches
}

// Spliced returns the array's document after splices of an axis, which must be in order. A rectilinear grid
// changes with them where it can, so that the chunks that they do not meet keep their cells.
func (a *Array) Spliced(doc []byte, axis int, splices []Splice) ([]byte, error) {
	shape := slices.Clone(a.Shape)
	for _, splice := range splices {
		shape[axis] += splice.Inserted - splice.Dropped
	}
	if a.Chunks.list(axis) == nil {
		return WithShape(doc, shape)
	}
	grid, multiple := a.Chunks, int64(1)
	if len(a.form.shards) > 0 {
		multiple = a.form.shards[0].inner[axis]
	}
	for _, splice := range slices.Backward(splices) {
		grid = grid.spliced(axis, splice, multiple, shape[axis])
	}
	fields, err := parseObject(doc)
	if err != nil {
		return nil, err
	}
	covered := slices.Clone(shape)
	covered[axis] = min(shape[axis], grid.list(axis).end())
	fields.set("shape", axesValue(covered)).set(gridField, grid.spell())
	// A chunk may have grown too large to decode.
	if spliced, err := parseArray(V3Document, fields); err == nil && spliced.unreadable == nil {
		if doc, err = fields.document(); err != nil {
			return nil, err
		}
	}
	return WithShape(doc, shape)
}

// spliced returns the grid after one splice of a listed axis, which is to get a final length. It stays as it is
// where a box would get a length that is no multiple of some number.
func (g *Grid) spliced(axis int, splice Splice, multiple, final int64) *Grid {
	list := g.list(axis)
	_, start, length := g.Find(axis, splice.At)
	end, middle := start+length, []int64{length + splice.Inserted - splice.Dropped}
	shortest := slices.MinFunc(list, func(a, b placedRun) int { return int(a.Length - b.Length) }).Length
	switch after := splice.At + splice.Dropped; {
	case after > end:
		_, last, length := g.Find(axis, after-1)
		end = last + length
		middle = []int64{splice.At - start, end - after}
	case splice.Dropped > 0:
	case splice.At == start && 2*splice.Inserted >= shortest: // It is about a chunk's worth, such as a month.
		end, middle = start, []int64{splice.Inserted}
	case final <= list.end(): // Whoever listed the chunks ahead has made room for these positions.
		return g
	}
	changed := list.addWithin(nil, 0, start)
	for _, length := range middle {
		if length%multiple != 0 {
			return g
		}
		if length > 0 {
			changed = changed.add(Run{length, 1})
		}
	}
	if changed = list.addWithin(changed, end, list.end()); changed == nil {
		return g
	}
	return g.withLists(func(other int, list lengths) lengths {
		if other == axis {
			return changed
		}
		return list
	})
}

// addWithin adds to another list the boxes between two of this one's boundaries.
func (l lengths) addWithin(to lengths, start, end int64) lengths {
	for _, run := range l {
		if cells := min(end, run.start+run.Length*run.Count) - max(start, run.start); cells > 0 {
			to = to.add(Run{run.Length, cells / run.Length})
		}
	}
	return to
}

// Reshaped returns the array as it was with another shape and, unless that is nil, another rectilinear grid.
func (a *Array) Reshaped(shape []int64, chunks *Grid) *Array {
	other := *a
	if other.Shape = shape; chunks != nil {
		if other.Chunks = chunks; a.Units == a.Chunks {
			other.Units = chunks
		}
	}
	return &other
}

// Extent returns how many positions of an axis lie from the region's first to its last.
func (r Region) Extent(axis int) int64 {
	if r.Count[axis] == 0 {
		return 0
	}
	return r.Last(axis) + 1 - r.Start[axis]
}

// Between returns the part of the region in a range of one axis, and whether it has any cells.
func (r Region) Between(axis int, start, count int64) (Tile, bool) {
	tile := Tile{r, Whole(r.Count)}.Clone()
	r.confine(tile, axis, start, count)
	return tile, Cells(tile.Count) > 0
}
