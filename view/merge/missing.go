package merge

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Missing returns disjoint boxes that hold exactly the cells of an array that nobody has written.
// Its time follows the chunks that were written to, not the array's size.
func (v *View) Missing(ctx context.Context, ref *api.ArrayRef) ([]zarr.Region, error) {
	return v.MissingFrom(ctx, ref, api.MissingRequest_WRITERS_UNSPECIFIED)
}

// MissingFrom is Missing if only the writes of some writers count.
func (v *View) MissingFrom(ctx context.Context, ref *api.ArrayRef, writers api.MissingRequest_Writers) ([]zarr.Region, error) {
	counts := everyEntry
	switch writers {
	case api.MissingRequest_WRITERS_UNSPECIFIED:
	case api.MissingRequest_WRITERS_JOURNAL:
		counts = unlessAdopted
	case api.MissingRequest_WRITERS_JOB:
		ofJob := *v.WithStale(nil) // No job writes to a level.
		ofJob.Waiting = jobPieces{v.Waiting}
		v, counts = &ofJob, noEntry
	default:
		return nil, fault.Invalid.Errorf("there is no kind of writers with the number %d", writers)
	}
	missing, _, err := v.gaps(ctx, ref, counts, false)
	return missing, err
}

func everyEntry(entry *stored.Entry) *stored.Entry { return entry }
func noEntry(*stored.Entry) *stored.Entry          { return nil }

func unlessAdopted(entry *stored.Entry) *stored.Entry {
	if entry.GetAdopted() {
		return nil
	}
	return entry
}

// FirstJobSeq is where the sequence numbers of an open job's pieces begin, after all of the journal's own.
const FirstJobSeq = 1 << 63

// jobPieces leaves out the pieces that are not a job's.
type jobPieces struct{ Waiting }

func (j jobPieces) Units(key string, after uint64) ([]int64, error) {
	return j.Waiting.Units(key, max(after, FirstJobSeq))
}

func (j jobPieces) Pieces(key string, unit int64, after uint64, order Order) iter.Seq2[*stored.Piece, error] {
	return j.Waiting.Pieces(key, unit, max(after, FirstJobSeq), order)
}

// Gaps is Missing, and also returns the cells that no waiting write covers, the missing ones included.
func (v *View) Gaps(ctx context.Context, ref *api.ArrayRef) (missing, notWaiting []zarr.Region, _ error) {
	return v.gaps(ctx, ref, everyEntry, true)
}

func (v *View) gaps(ctx context.Context, ref *api.ArrayRef, counts counter, both bool) (missing, notWaiting []zarr.Region, _ error) {
	array, err := v.Catalog.Resolve(ref)
	if err != nil {
		return nil, nil, err
	}
	if array.Chunks == nil {
		return nil, nil, fault.Unsupported.Errorf("%v: %w", array, array.Unreadable())
	}
	grid := array.Chunks.Count(array.Shape)
	if zarr.Cells(grid) == math.MaxInt64 {
		return nil, nil, fault.Invalid.Errorf("%v has too many chunks to count", array)
	}
	var unwritten, uncovered gaps
	prefix := catalog.Prefix(array.Path)
	rowKey, itself := func(row manifest.Row[*stored.Entry]) string { return row.Key }, func(key string) string { return key }
	for pair, err := range sorted.Join(v.Base.ObjectTable().Scan(ctx, prefix, ""), rowKey, v.withStaleKeys(ctx, v.waitingOrInherited(ctx, prefix), prefix, ""), itself) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, nil, err
		}
		coords, ok := array.ParseChunkKey(pair.Key[len(prefix):])
		if !ok || zarr.Cells(array.Inside(coords)) == 0 || !pair.InB && counts(pair.A.Value) == nil {
			continue
		}
		index := zarr.Ravel(coords, grid)
		unwritten.touched = append(unwritten.touched, index)
		// Where nothing waits, the scan has already given what a lookup would.
		b := base{view: v, key: pair.Key, entry: pair.A.Value}
		if pair.InB || v.Catalog.DeletedAt(pair.Key) > 0 {
			b, err = v.baseOf(ctx, pair.Key)
		} else if b.entry.Coverage == nil && !v.Catalog.AwaitsClearing(array.Path) {
			continue
		}
		b = b.counting(counts)
		covered := false
		if both && pair.InB && err == nil {
			covered, err = uncovered.addUncovered(ctx, b, array, coords, index)
		}
		if !covered && err == nil {
			err = newChunk(b, array, coords).addMissing(ctx, &unwritten.boxes)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return unwritten.finish(array, grid), uncovered.finish(array, grid), nil
}

// gaps is a set of cells: some boxes within the chunks that were touched, and all of every other chunk.
type gaps struct {
	boxes
	touched []int64 // C-order indexes of chunks
}

// addUncovered adds what would be missing from a chunk if nothing were stored, and reports whether that is nothing.
func (g *gaps) addUncovered(ctx context.Context, b base, array *catalog.Array, coords []int64, index int64) (covered bool, _ error) {
	var found boxes
	b, g.touched = b.counting(noEntry), append(g.touched, index)
	err := newChunk(b, array, coords).addMissing(ctx, &found)
	for _, box := range found {
		g.add(box)
	}
	return len(found) == 0, err
}

func (g *gaps) finish(array *catalog.Array, grid []int64) []zarr.Region {
	slices.Sort(g.touched)
	next := int64(0)
	for _, index := range append(g.touched, zarr.Cells(grid)) {
		runBoxes(grid, next, index-next, func(chunks zarr.Region) {
			g.add(array.Chunks.Span(array.Shape, chunks))
		})
		next = index + 1
	}
	return g.joined()
}

// eachGap visits boxes, counted from a unit's corner, that hold the cells of the unit that nobody has written.
func (c *chunk) eachGap(ctx context.Context, unitCoords []int64, visit func(zarr.Region)) error {
	unit := zarr.Ravel(unitCoords, c.form.UnitCount)
	s, err := c.overlayOf(ctx, unit)
	if err != nil {
		return err
	}
	written, err := c.written(unit, s.written)
	if err != nil {
		return err
	}
	for first, count := range written.gaps() {
		runBoxes(c.form.Unit, first, count, visit)
	}
	return nil
}

func (c *chunk) addMissing(ctx context.Context, missing *boxes) error {
	if coverage := c.baseCoverage(); len(c.clips) == 0 && c.stale == nil && (coverage == nil || len(coverage.Extent) > 0 && slices.Equal(coverage.Extent, c.inside)) {
		return nil
	}
	chunkCorner := c.array.Chunks.Corner(c.coords)
	for coords, inside := range zarr.Whole(c.inside).Tiles(c.form.Units) {
		var inUnit boxes
		if err := c.eachGap(ctx, coords, inUnit.add); err != nil {
			return err
		}
		for _, box := range inUnit.joined() {
			if part, ok := box.Intersect(zarr.Whole(inside.Count)); ok {
				for axis := range part.Start {
					part.Start[axis] += chunkCorner[axis] + inside.Start[axis]
				}
				missing.add(part.Region)
			}
		}
	}
	return nil
}
