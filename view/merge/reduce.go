package merge

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
)

// reducedAtOnce is how many cells of a source are read at a time, unless eight of its units have more.
const reducedAtOnce = 8 << 20

// reduction makes the stale boxes of one chunk of a level.
type reduction struct {
	ctx    context.Context
	view   *View
	boxes  []zarr.Region
	level  *catalog.Array
	source *catalog.Array
	rule   downsample.Rule
	// shards are the source's that stay open, by key, since many units come from each.
	shards sync.Map
}

// reductionOf returns nil for a key with no stale box.
func (v *View) reductionOf(ctx context.Context, key string) (*reduction, error) {
	stale, err := v.StaleIn(ctx, key)
	if len(stale) == 0 {
		return nil, err
	}
	level := v.Catalog.ArrayAbove(key)
	return &reduction{ctx: ctx, view: v, boxes: stale, level: level, source: v.Catalog.SourceOf(level), rule: level.Rule()}, nil
}

func (r *reduction) close() {
	for _, shard := range r.shards.Range {
		shard.(*chunk).close()
	}
}

// sourceKeys returns the keys of the source's chunks under the stale boxes, and under all between them.
func (r *reduction) sourceKeys() (keys []string) {
	around := r.boxes[0].Clone()
	for _, box := range r.boxes {
		widen(around, box)
	}
	for coords := range r.rule.Under(around, r.source.Shape).Tiles(r.source.Chunks) {
		keys = append(keys, r.source.ChunkKey(coords))
	}
	return keys
}

// appendInputs adds to [View.Inputs] what the stale boxes are made from.
func (r *reduction) appendInputs(ctx context.Context, inputs []byte) ([]byte, error) {
	inputs = fmt.Appendln(inputs, r.boxes, r.source.Shape)
	for _, key := range r.sourceKeys() {
		finer, err := r.view.Inputs(ctx, key)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, finer...)
	}
	return inputs, nil
}

func (c *chunk) isStale(unit int64) bool {
	return c.stale != nil && slices.ContainsFunc(c.stale.boxes, unitBox(c.array, c.coords, unit).Overlaps)
}

// insideUnit returns the part of a unit that lies within the array, from the array's corner.
func (c *chunk) insideUnit(unit int64) zarr.Region {
	return zarr.Box(unitBox(c.array, c.coords, unit).Start, c.inUnit(c.inside, unit))
}

// staleOverlay is overlayOf for a unit that is stale.
func (c *chunk) staleOverlay(unit int64) overlay {
	box, written := c.insideUnit(unit), newMask(c.form.Unit)
	patches := c.stale.patches(box)
	for _, patch := range patches {
		written.set(patch.Minus(box.Start))
	}
	return overlay{written: written, covers: written.count == zarr.Cells(box.Count), patches: patches}
}

// applyPatches is applyPieces for a unit that is stale.
func (c *chunk) applyPatches(ctx context.Context, unit int64, patches []zarr.Region, dst *zarr.Block) error {
	r, corner := c.stale, c.insideUnit(unit).Start
	most := max(reducedAtOnce, 8*zarr.Cells(r.source.Units.Largest())) / zarr.Cells(r.rule.Factor)
	for _, patch := range patches {
		for part := range patch.Split(c.array.Units, max(most, 1)) {
			if err := r.reduce(ctx, part.Region, dst, part.Minus(corner).Start); err != nil {
				return err
			}
		}
	}
	c.array.Quantize(dst)
	return nil
}

// patches returns disjoint boxes that hold the stale cells of a unit. No unit of the source lies under two of them,
// so each is read once. Where the source's units hold whole windows, each patch lies over one.
func (r *reduction) patches(unit zarr.Region) (patches []zarr.Region) {
	under, axes := r.rule.Under(unit, r.source.Shape), make([][]zarr.Run, len(unit.Start))
	for axis, factor := range r.rule.Factor {
		for done, at := int64(0), under.Start[axis]; done < unit.Count[axis]; {
			_, start, length := r.source.Units.Find(axis, at)
			if at = start + length; at%factor == 0 || at >= under.Start[axis]+under.Count[axis] {
				end := min((at-1)/factor+1-unit.Start[axis], unit.Count[axis])
				axes[axis], done = append(axes[axis], zarr.Run{Length: end - done, Count: 1}), end
			}
		}
	}
	grid, _ := zarr.NewGrid(axes) // All lengths are positive.
	counts, places := grid.Count(unit.Count), map[int64]int{}
	for _, box := range r.boxes {
		if !box.Overlaps(unit) {
			continue
		}
		inUnit, _ := box.Intersect(unit)
		for coords, tile := range inUnit.Minus(unit.Start).Tiles(grid) {
			part := zarr.Box(slices.Clone(tile.Start), slices.Clone(tile.Count))
			for axis := range part.Start {
				part.Start[axis] += unit.Start[axis]
			}
			if place, known := places[zarr.Ravel(coords, counts)]; known {
				widen(patches[place], part)
			} else {
				places[zarr.Ravel(coords, counts)], patches = len(patches), append(patches, part)
			}
		}
	}
	return patches
}

// widen makes a box hold another one too.
func widen(box, other zarr.Region) {
	for axis, start := range box.Start {
		end := max(start+box.Count[axis], other.Start[axis]+other.Count[axis])
		box.Start[axis] = min(start, other.Start[axis])
		box.Count[axis] = end - box.Start[axis]
	}
}

// reduce makes a box of the level, and puts it in dst from a corner on.
func (r *reduction) reduce(ctx context.Context, box zarr.Region, dst *zarr.Block, corner []int64) error {
	under := r.rule.Under(box, r.source.Shape)
	isOneUnit := under.CountTiles(r.source.Units) == 1
	var gathered *zarr.Block
	if !isOneUnit {
		gathered = zarr.NewBlock(under.Count, dst.ItemSize)
		defer gathered.Release()
	}
	for coords, tile := range under.Tiles(r.source.Units) {
		if err := ctx.Err(); err != nil {
			return err
		}
		part := tile.Minus(r.source.Units.Corner(coords))
		chunk, unit := r.source.Locate(coords)
		use := func(cells *zarr.Block) { zarr.Copy(gathered, tile.At, cells, part) }
		if isOneUnit {
			use = func(cells *zarr.Block) { r.rule.Apply(r.source.Array, dst, corner, cells, part) }
		}
		var err error
		kept := r.view.reductions.borrow(r.source.ChunkKey(chunk), unit)
		switch {
		case kept.Block != nil && !kept.isReduced:
			use(kept.Block)
		case kept.Block != nil && isOneUnit:
			zarr.Copy(dst, zarr.Box(corner, box.Count), kept.Block, r.rule.Over(part))
		default:
			err = r.readSource(ctx, chunk, unit, use)
		}
		if r.view.reductions.giveBack(kept); err != nil {
			return err
		}
	}
	if !isOneUnit {
		r.rule.Apply(r.source.Array, dst, corner, gathered, zarr.Whole(under.Count))
	}
	return nil
}

func (r *reduction) readSource(ctx context.Context, coords []int64, unit int64, use func(*zarr.Block)) error {
	source, err := r.sourceChunk(ctx, coords)
	if err != nil {
		return err
	}
	// A stale shard would keep all the finer ones open too.
	if r.source.Sharded() && source.stale == nil {
		shard, _ := r.shards.LoadOrStore(source.key, source)
		source = shard.(*chunk)
	} else {
		defer source.close()
	}
	cells := zarr.NewBlock(source.form.Unit, r.source.Type.Size)
	defer cells.Release()
	if _, err := source.buildUnit(ctx, unit, cells); err != nil {
		return source.explain(err)
	}
	use(cells)
	return nil
}

func (r *reduction) sourceChunk(ctx context.Context, coords []int64) (*chunk, error) {
	key := r.source.ChunkKey(coords)
	if shard, ok := r.shards.Load(key); ok {
		return shard.(*chunk), nil
	}
	if built, ok := r.view.reductions.builtBase(r.view, key); ok {
		return newChunk(built, r.source, coords), nil
	}
	return r.view.chunkAt(ctx, r.source, coords)
}

// reducedCoverage returns the cells of a stale unit that count as written: those that are made from any written cell.
func (c *chunk) reducedCoverage(unit int64) (*mask, error) {
	r, box, written := c.stale, c.insideUnit(unit), newMask(c.form.Unit)
	windows := r.rule.Under(box, r.source.Shape)
	add := func(cells zarr.Region) {
		if over, ok := r.rule.MadeFrom(cells).Intersect(box); ok {
			written.set(over.Minus(box.Start))
		}
	}
	for coords, tile := range windows.Tiles(r.source.Chunks) {
		source, err := r.sourceChunk(r.ctx, coords)
		if err != nil {
			return nil, err
		}
		for unitCoords := range tile.Minus(r.source.Chunks.Corner(coords)).Tiles(source.form.Units) {
			if err := source.eachWritten(r.ctx, zarr.Ravel(unitCoords, source.form.UnitCount), add); err != nil {
				return nil, err
			}
		}
	}
	return written, nil
}

// eachWritten visits boxes, from the array's corner, that hold the written cells of a unit.
func (c *chunk) eachWritten(ctx context.Context, unit int64, visit func(zarr.Region)) error {
	s, err := c.overlayOf(ctx, unit)
	if err != nil {
		return err
	}
	written, err := c.written(unit, s.written)
	if err != nil || written.count == 0 {
		return err
	}
	inside := c.insideUnit(unit)
	if written.count == zarr.Cells(inside.Count) {
		visit(inside)
		return nil
	}
	found, next := boxes(written.boxes), int64(0)
	if written.words != nil {
		for first, count := range written.gaps() {
			runBoxes(c.form.Unit, next, first-next, found.add)
			next = first + count
		}
		runBoxes(c.form.Unit, next, written.size-next, found.add)
	}
	for _, box := range found {
		box = box.Clone()
		for axis := range box.Start {
			box.Start[axis] += inside.Start[axis]
		}
		visit(box)
	}
	return nil
}
