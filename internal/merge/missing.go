package merge

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/catalog"
	"github.com/zarrjournal/zarrjournal/internal/sorted"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Missing returns disjoint boxes that hold exactly the cells of an array that nobody has written.
// Its time follows the chunks that were written to, not the array's size.
func (v *View) Missing(ctx context.Context, ref *api.ArrayRef) ([]zarr.Region, error) {
	array, err := v.Catalog.Resolve(ref)
	if err != nil {
		return nil, err
	}
	if array.Chunks == nil {
		return nil, fault.Unsupported.Errorf("%v: %w", array, array.Unreadable())
	}
	grid := zarr.GridShape(array.Shape, array.Chunks)
	if zarr.Cells(grid) == math.MaxInt64 {
		return nil, fault.Invalid.Errorf("%v has too many chunks to count", array)
	}
	missing, prefix := &boxes{}, catalog.Prefix(array.Path)
	var touched []int64
	rowKey, itself := func(row manifest.Row[*stored.Entry]) string { return row.Key }, func(key string) string { return key }
	for pair, err := range sorted.Join(v.Base.ObjectTable().Scan(ctx, prefix, ""), rowKey, v.Waiting.Keys(prefix, ""), itself) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		key := pair.Key
		coords, ok := array.ParseChunkKey(key[len(prefix):])
		if !ok || zarr.Cells(array.Inside(coords)) == 0 {
			continue
		}
		touched = append(touched, zarr.Ravel(coords, grid))
		// Where nothing waits, the scan has already given what a lookup would.
		b := base{view: v, key: key, entry: pair.A.Value}
		if pair.InB || v.Catalog.DeletedAt(key) > 0 {
			b, err = v.baseOf(ctx, key)
		} else if b.entry.Coverage == nil && !v.Catalog.IsCut(array.Path) {
			continue
		}
		if err == nil {
			err = newChunk(b, array, coords).addMissing(ctx, missing)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(touched)
	next := int64(0)
	for _, index := range append(touched, zarr.Cells(grid)) {
		runBoxes(grid, next, index-next, func(chunks zarr.Region) {
			corner := array.Corner(chunks.Start)
			missing.add(zarr.Box(corner, within(array.Shape, corner, array.Corner(chunks.Count))))
		})
		next = index + 1
	}
	return missing.joined(), nil
}

func (c *chunk) addMissing(ctx context.Context, missing *boxes) error {
	if coverage := c.baseCoverage(); len(c.clips) == 0 && (coverage == nil || len(coverage.Extent) > 0 && slices.Equal(coverage.Extent, c.inside)) {
		return nil
	}
	chunkCorner := c.array.Corner(c.coords)
	for coords, inside := range zarr.Whole(c.inside).Tiles(c.array.Unit) {
		unit := zarr.Ravel(coords, c.grid)
		s, err := c.survey(ctx, unit)
		if err != nil {
			return err
		}
		written, err := c.written(unit, s.written)
		if err != nil {
			return err
		}
		var inUnit boxes
		for first, count := range written.gaps() {
			runBoxes(c.array.Unit, first, count, inUnit.add)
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
