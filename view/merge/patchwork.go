package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// patchwork is a base that is put together from the cells of chunks in earlier layers.
//
// A unit's cells are traced back as boxes. A box passes through each layer that has no piece for it without being
// copied, and is built in the first that has. So time and memory follow the pieces, and not the number of layers.
type patchwork struct {
	origin *catalog.Rearrangement
	// wanted, unless it is nil, has the only parts of the unit that will be looked at.
	wanted []part
	// counts is nil unless only some cells count as written.
	counts counter
	*tracing
}

// tracing is what a chunk's patchwork shares with those that it leads to.
type tracing struct {
	ctx context.Context
	// adopted says that some of the cells are from a chunk that another tool stored.
	adopted atomic.Bool
	// shards are kept open, since many units come from each.
	shards sync.Map
}

// part is a box of cells in some layer, and where its corner belongs in the unit that is being built.
type part struct {
	zarr.Region
	to []int64
}

func (p part) target() zarr.Region { return zarr.Box(p.to, p.Count) }

// narrowed returns the part within a box, and whether it has any cells.
func (p part) narrowed(box zarr.Region) (part, bool) {
	tile, ok := p.Intersect(box)
	for axis, corner := range p.to {
		tile.At.Start[axis] += corner
	}
	return part{tile.Region, tile.At.Start}, ok
}

// between returns the part in a range of an axis, and whether it has any cells.
func (p part) between(axis uint32, start, end int64) (part, bool) {
	box := zarr.Box(slices.Clone(p.Start), slices.Clone(p.Count))
	box.Start[axis], box.Count[axis] = start, max(end-start, 0)
	return p.narrowed(box)
}

// plus returns the part as seen from where a box with some corner lies.
func (p part) plus(corner []int64) part {
	p.Start = slices.Clone(p.Start)
	for axis := range corner {
		p.Start[axis] += corner[axis]
	}
	return p
}

// patch makes the base of a chunk a patchwork, unless there is nothing for it to inherit.
func (b base) patch(ctx context.Context, origin *catalog.Rearrangement, array *catalog.Array, coords []int64) (base, error) {
	b.patchwork = &patchwork{origin: origin, tracing: &tracing{ctx: ctx}}
	c, found := newChunk(b, array, coords), errors.New("found")
	all := part{zarr.Whole(least(c.kept(c.seq), c.inside)), make([]int64, len(coords))}
	err := c.trace([]part{all.plus(array.Chunks.Corner(coords))}, func(*chunk, int64, []part) error { return found })
	if errors.Is(err, found) {
		return b, nil
	}
	b.patchwork = nil
	return b, err
}

// counter returns an entry whose coverage has those cells of another that count as written, or nil if none do.
type counter func(*stored.Entry) *stored.Entry

// counting returns the base with only some of its stored cells written. It is good for nothing but coverage.
func (b base) counting(counts counter) base {
	if b.entry = counts(b.entry); b.patchwork != nil {
		counted := *b.patchwork
		counted.counts, b.patchwork = counts, &counted
	}
	return b
}

// isAdopted reports whether the cells that have been read from the base are another tool's.
func (b base) isAdopted() bool {
	return b.entry.GetAdopted() || b.patchwork != nil && b.patchwork.adopted.Load()
}

func (t *tracing) close() {
	for _, shard := range t.shards.Range {
		shard.(*chunk).close()
	}
}

// readPatchwork is readBase for a patchwork.
func (c *chunk) readPatchwork(ctx context.Context, unit int64, dst *zarr.Block) error {
	if c.patchwork.wanted == nil {
		dst.Fill(zarr.Whole(dst.Shape), c.array.Fill)
	}
	for _, p := range c.patchwork.wanted {
		dst.Fill(p.Region, c.array.Fill)
	}
	return c.traceUnit(unit, func(source *chunk, unit int64, parts []part) error {
		cells := zarr.NewBlock(source.form.Unit, dst.ItemSize)
		defer cells.Release()
		if _, err := source.buildUnit(ctx, unit, cells); err != nil {
			return fmt.Errorf("its cells come from %s: %w", source.key, err)
		}
		for _, p := range parts {
			zarr.Copy(dst, p.target(), cells, p.Region)
		}
		return nil
	})
}

// patchworkCoverage returns the cells of a unit that were written in earlier layers.
func (c *chunk) patchworkCoverage(unit int64) (*mask, error) {
	written := newMask(c.form.Unit)
	return written, c.traceUnit(unit, func(source *chunk, unit int64, parts []part) error {
		s, err := source.overlayOf(c.patchwork.ctx, unit)
		if err != nil {
			return err
		}
		earlier, err := source.written(unit, s.written)
		if err != nil {
			return err
		}
		for _, p := range parts {
			if earlier.full() {
				written.set(p.target())
				continue
			}
			zarr.PairedRuns(c.form.Unit, p.target(), source.form.Unit, p.Region, func(to, from, count int) {
				for done := 0; done < count; {
					isSet, length := earlier.runAt(from+done, from+count)
					if isSet {
						written.setRun(to+done, length)
					}
					done += length
				}
			})
		}
		return nil
	})
}

// visitSource is given a unit of a chunk in an earlier layer, and the parts of it, from its corner, that are needed.
type visitSource func(source *chunk, unit int64, parts []part) error

// traceUnit traces the wanted cells of a unit that no shrink has cleared.
func (c *chunk) traceUnit(unit int64, visit visitSource) error {
	wanted := c.patchwork.wanted
	if wanted == nil {
		wanted = []part{{Region: zarr.Whole(c.form.Unit)}}
	}
	corner, kept := c.form.Units.Corner(zarr.Unravel(unit, c.form.UnitCount)), zarr.Whole(c.inUnit(least(c.kept(c.seq), c.inside), unit))
	var parts []part
	for _, p := range wanted {
		if p, ok := (part{p.Region, p.Start}).narrowed(kept); ok {
			parts = append(parts, p.plus(corner).plus(c.array.Chunks.Corner(c.coords)))
		}
	}
	return c.trace(parts, visit)
}

// trace follows parts of the array back through the layers, and visits the units that hold anything for them.
func (c *chunk) trace(parts []part, visit visitSource) error {
	view, array := c.view, c.array
	for r := c.patchwork.origin; r != nil && len(parts) > 0; r = view.Catalog.Origin(array.Key) {
		view, array = view.before(r), r.Source(array)
		groups := groupByUnit(array, shiftBack(r, parts))
		parts = nil
		for _, group := range groups {
			passed, err := c.patchwork.visitUnit(view, array, group, visit)
			if err != nil {
				return err
			}
			parts = append(parts, passed...)
		}
	}
	return nil
}

// shiftBack returns where the cells of some parts were before a rearrangement, if anywhere.
func shiftBack(r *catalog.Rearrangement, parts []part) (earlier []part) {
	if !r.IsShift() {
		return parts
	}
	for _, p := range parts {
		for stretch := range r.StretchesTo(p.Start[r.Axis], p.Count[r.Axis]) {
			moved, _ := p.between(r.Axis, stretch.To, stretch.To+stretch.Count)
			moved.Start[r.Axis] = stretch.From
			if moved, ok := moved.narrowed(zarr.Whole(r.Shape)); ok {
				earlier = append(earlier, moved)
			}
		}
	}
	return earlier
}

// unitParts is the parts that lie in one unit, from its corner.
type unitParts struct {
	unit  []int64
	parts []part
}

func groupByUnit(array *catalog.Array, parts []part) (groups []*unitParts) {
	byName := map[string]*unitParts{}
	for _, p := range parts {
		for unit, tile := range p.Tiles(array.Units) {
			name := string(array.AppendChunkKey(nil, unit))
			if byName[name] == nil {
				byName[name] = &unitParts{unit: slices.Clone(unit)}
				groups = append(groups, byName[name])
			}
			inUnit, _ := p.narrowed(tile.Region)
			inUnit.Region = inUnit.Minus(array.Units.Corner(unit))
			byName[name].parts = append(byName[name].parts, inUnit)
		}
	}
	return groups
}

// visitUnit visits the parts that a unit holds anything for in a view's last layer, and returns those that pass through.
func (d *patchwork) visitUnit(view *View, array *catalog.Array, group *unitParts, visit visitSource) (passed []part, _ error) {
	coords, unit := array.Locate(group.unit)
	b, err := view.ownBase(d.ctx, array.ChunkKey(coords))
	if err != nil {
		return nil, err
	}
	if d.counts != nil {
		b = b.counting(d.counts)
	}
	source, held, origin := newChunk(b, array, coords), group.parts, b.origin()
	if b.entry == nil && b.whole == nil {
		var untouched []part
		if held, untouched, err = source.splitByPieces(unit, group.parts, origin); err != nil {
			return nil, err
		}
		for _, p := range untouched {
			if p, ok := p.narrowed(zarr.Whole(source.inUnit(source.kept(b.seq), unit))); ok && origin != nil {
				passed = append(passed, p.plus(array.Units.Corner(group.unit)))
			}
		}
	}
	if len(held) == 0 {
		return passed, nil
	}
	if b.entry.GetAdopted() {
		d.adopted.Store(true)
	}
	switch {
	case origin != nil:
		source.patchwork = &patchwork{origin: origin, wanted: held, counts: d.counts, tracing: d.tracing}
	case array.Sharded() && d.counts == nil:
		shard, _ := d.shards.LoadOrStore(fmt.Sprint(b.seq, " ", b.key), source)
		source = shard.(*chunk)
	default:
		defer source.close()
	}
	return passed, visit(source, unit, held)
}

// splitByPieces tells the parts of a unit that its pieces meet from the others. Where the layer begins with a shift,
// it divides parts along that axis, since the pieces are usually for the positions that the shift inserted.
func (c *chunk) splitByPieces(unit int64, parts []part, origin *catalog.Rearrangement) (met, others []part, _ error) {
	divides := origin != nil && origin.IsShift()
	ranges := make([]struct{ start, end int64 }, len(parts))
	for piece, err := range c.view.Waiting.Pieces(c.key, unit, c.seq, OldestFirst) {
		if err != nil {
			return nil, nil, err
		}
		if piece.Kind == stored.Piece_KIND_POINTS {
			return parts, nil, nil
		}
		for i, p := range parts {
			tile, ok := partOf(piece, p.Region)
			if !ok {
				continue
			}
			start, end := int64(0), int64(1)
			if divides {
				start, end = tile.Start[origin.Axis], tile.Start[origin.Axis]+tile.Extent(int(origin.Axis))
			}
			if ranges[i].end > 0 {
				start, end = min(start, ranges[i].start), max(end, ranges[i].end)
			}
			ranges[i].start, ranges[i].end = start, end
		}
	}
	for i, p := range parts {
		switch span := ranges[i]; {
		case span.end == 0:
			others = append(others, p)
		case !divides:
			met = append(met, p)
		default:
			middle, _ := p.between(origin.Axis, span.start, span.end)
			before, _ := p.between(origin.Axis, 0, span.start)
			after, _ := p.between(origin.Axis, span.end, c.form.Unit[origin.Axis])
			met, others = append(met, middle), append(others, before, after)
		}
	}
	return met, others, nil
}
