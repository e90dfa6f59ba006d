package zarr

import (
	"bytes"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

const gridField = "chunk_grid"

// parseV3Grid sets the array's chunks, unless the kind of grid is unknown.
func (a *Array) parseV3Grid(spelled value) error {
	grid := spelled.extension()
	shape := grid.config.get("chunk_shape")
	axes, _ := shape.list(MaxDimensions)
	switch {
	case grid.name == "regular" && !slices.ContainsFunc(axes, value.isList):
		return a.setRegularChunks(shape)
	case grid.name == "regular": // some versions of zarr-python wrote lists under this name
		return a.setRectilinearChunks(shape)
	case grid.name == "rectilinear" && grid.config.get("kind").text() == "inline":
		return a.setRectilinearChunks(grid.config.get("chunk_shapes"))
	}
	a.refuse(fault.Unsupported.Errorf("chunk grid %v is not supported: only regular and inline rectilinear ones are", spelled))
	return nil
}

func (a *Array) setRegularChunks(v value) error {
	chunks, err := v.axes("chunk shape")
	if err != nil {
		return err
	}
	if len(chunks) != len(a.Shape) {
		return fault.Invalid.Errorf("chunk shape %v does not fit the %d dimensions of shape %v", chunks, len(a.Shape), a.Shape)
	}
	for axis, n := range chunks {
		chunks[axis] = max(n, 1) // zarr-python has written 0 for an empty axis, and reads it as 1
	}
	a.Chunks = RegularGrid(chunks)
	a.Units = a.Chunks
	return nil
}

// setRectilinearChunks reads, for each axis, one length for all chunks, or a list of lengths and
// [length, count] pairs.
func (a *Array) setRectilinearChunks(v value) (err error) {
	items, ok := v.list(MaxDimensions)
	if !ok || len(items) != len(a.Shape) {
		return fault.Invalid.Errorf("chunk shapes %v do not fit the %d dimensions of shape %v", v, len(a.Shape), a.Shape)
	}
	axes := make([][]Run, len(items))
	for axis, item := range items {
		if axes[axis], ok = parseRuns(item); !ok {
			return fault.Invalid.Errorf("chunk lengths %v are not positive whole numbers and [length, count] pairs", item)
		}
	}
	if a.Chunks, err = NewGrid(axes); err != nil {
		return err
	}
	for axis, list := range a.Chunks.listed {
		if list != nil && list.end() < a.Shape[axis] {
			return fault.Invalid.Errorf("the chunks of axis %d add up to %d, which does not cover shape %v", axis, list.end(), a.Shape)
		}
	}
	a.Units = a.Chunks
	return nil
}

func parseRuns(v value) (runs []Run, ok bool) {
	if !v.isList() {
		length, ok := v.natural(maxAxisLength)
		return []Run{{Length: length}}, ok
	}
	for item := range v.parts() {
		run := Run{Count: 1}
		if pair, _ := item.list(2); len(pair) == 2 {
			item = pair[0]
			run.Count, _ = pair[1].natural(maxAxisLength)
		}
		if run.Length, _ = item.natural(maxAxisLength); run.Length == 0 || run.Count == 0 {
			return nil, false
		}
		runs = append(runs, run)
	}
	return runs, true
}

// spell returns the grid as a v3 document has it.
func (g *Grid) spell() value {
	if g.Regular() {
		return spellExtension("regular", `"chunk_shape": %s`, []byte(axesValue(g.largest)))
	}
	axes := make([]value, len(g.largest))
	for axis, list := range g.listed {
		items := make([]value, len(list))
		for i, run := range list {
			if items[i] = integerValue(run.Length); run.Count > 1 {
				items[i] = axesValue([]int64{run.Length, run.Count})
			}
		}
		if axes[axis] = listOf(items...); list == nil {
			axes[axis] = integerValue(g.largest[axis])
		}
	}
	return spellExtension("rectilinear", `"kind": "inline", "chunk_shapes": %s`, []byte(listOf(axes...)))
}

// chunksFor returns the array's grid with the chunks that it lacks to cover a shape. As in zarr-python,
// an axis gets one chunk for all that is new. With split, it gets chunks as long as its longest.
func (a *Array) chunksFor(shape []int64, split bool) *Grid {
	return a.Chunks.withLists(func(axis int, list lengths) lengths {
		gap, longest := shape[axis]-list.end(), a.Chunks.largest[axis]
		switch {
		case gap <= 0:
			return list
		case split && gap > longest:
			return slices.Clone(list).add(Run{longest, ceilDiv(gap, longest)})
		case len(a.form.shards) > 0: // a shard holds whole inner chunks
			inner := a.form.shards[0].inner[axis]
			gap = ceilDiv(gap, inner) * inner
		}
		return slices.Clone(list).add(Run{gap, 1})
	})
}

// growGrid makes the grid in a document cover a shape, if it is one that lists its chunks.
func growGrid(fields *object, shape []int64) error {
	if grid := fields.get(gridField); bytes.Count(grid, []byte("[")) < 2 {
		return nil // no list of lengths is in it, so an append need not parse the array
	}
	old, _ := parseArray(V3Document, fields)
	if old == nil || old.Chunks == nil || old.Chunks.Regular() || old.Chunks.extends(old.chunksFor(shape, false)) {
		return nil
	}
	var err error
	for _, split := range []bool{false, true} { // one chunk may be too large to decode
		var grown *Array
		fields.set("shape", axesValue(shape)).set(gridField, old.chunksFor(shape, split).spell())
		if grown, err = parseArray(V3Document, fields); err != nil || old.unreadable != nil {
			return err
		}
		if err = grown.unreadable; err == nil {
			break
		}
	}
	return err
}
