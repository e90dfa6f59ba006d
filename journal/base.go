package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// baseCheck compares what a job writes over with the version that the job is based on. It compares values, so it
// is exact to the cell whatever was compacted, restored or edited in between. It reads only the chunks that differ.
type baseCheck struct {
	ctx       context.Context
	then, now *merge.View
}

// checkBase refuses a job that writes over what has changed since a version. The caller holds mu.
func (j *Journal) checkBase(ctx context.Context, number uint64, writes []*write, effects *stored.Effects) error {
	tip := j.tip.Load()
	version, err := tip.base.History().Load(ctx, number)
	if errors.Is(err, fault.NotFound) {
		return fault.Conflict.Errorf("its base is gone: %s", fault.Text(err))
	}
	c := baseCheck{ctx: ctx, now: tipKeys{ctx, j}.view(tip.catalog)}
	if err == nil {
		c.then, err = merge.Pin(ctx, version)
	}
	cleared := ClearedPaths(effects)
	for _, r := range effects.Rearrangements {
		cleared = append(cleared, r.To)
	}
	if err == nil {
		err = c.cleared(cleared)
	}
	if err != nil {
		return err
	}
	// What the job deletes or rearranges has been compared as a whole.
	deleted, seq := tip.catalog.With(&stored.Effects{Deletions: effects.Deletions, Rearrangements: effects.Rearrangements}), effects.FirstSeq
	for _, w := range writes {
		for f, err := range j.frames(w) {
			if err != nil {
				return err
			}
			offset := f.payload
			for _, step := range f.record.Steps {
				path, _ := dataPath(step.Op)
				if _, skipped := slices.BinarySearch(effects.Skipped, seq); !skipped && deleted.DeletedAt(catalog.Prefix(path)) < effects.FirstSeq {
					if err := cmp.Or(c.step(step, f.segment, offset), c.upserted(step, effects, seq)); err != nil {
						return err
					}
				}
				for _, size := range step.TileSizes {
					offset += int64(size)
				}
				seq++
			}
		}
	}
	return nil
}

func (c baseCheck) changed(what string) error {
	return fault.Conflict.Errorf("others have changed %s since version %d, on which it is based", what, c.then.Base.Version)
}

// cleared compares every key below some paths.
func (c baseCheck) cleared(paths []string) error {
	isCleared := map[string]bool{}
	for _, path := range paths {
		isCleared[path] = true
		prefix := catalog.Prefix(path)
		for now := range c.now.Catalog.Documents(prefix, "") {
			if then := c.then.Catalog.Get(now.Key); then == nil || then.Generation != now.Generation || !bytes.Equal(then.Data, now.Data) {
				return c.changed(now.Key)
			}
		}
		for key, err := range c.now.Waiting.Keys(prefix, "") {
			if err != nil {
				return err
			}
			return c.changed(key)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	for change, err := range manifest.Changes(c.ctx, c.then.Base, c.now.Base) {
		if err != nil {
			return err
		}
		for folder := range catalog.Folders(change.Key) {
			if isCleared[folder] && !manifest.IsDocument(change.Key) && !manifest.SameObject(change.Old, change.New) {
				return c.changed(change.Key)
			}
		}
	}
	return nil
}

// mayDiffer reports whether anything was done to a key that is not a document.
func (c baseCheck) mayDiffer(key string) (bool, error) {
	for waiting, err := range c.now.Waiting.Keys(key, "") {
		if err != nil || waiting == key {
			return true, err
		}
		break
	}
	for folder := range catalog.Folders(key) {
		if c.now.Catalog.AwaitsClearing(folder) {
			return true, nil
		}
	}
	then, err := c.then.Base.Entry(c.ctx, key)
	if err != nil {
		return false, err
	}
	now, err := c.now.Base.Entry(c.ctx, key)
	return !manifest.SameObject(then, now), err
}

func (c baseCheck) key(key string) error {
	differs, err := c.mayDiffer(key)
	if err == nil && differs {
		return c.changed(key)
	}
	return err
}

// step compares what one step writes over. Its tiles begin at an offset of a file.
func (c baseCheck) step(step *stored.Step, file uint64, offset int64) error {
	cells, chunk := step.Op.GetPutCells(), step.Op.GetPutChunk()
	if key := step.Op.GetPutKey().GetKey() + step.Op.GetDeleteKey().GetKey(); key != "" && !manifest.IsDocument(key) {
		return c.key(key)
	}
	if chunk == nil && (cells == nil || cells.Appended) {
		return nil
	}
	now, _ := c.now.Catalog.ArrayAt(ArrayOf(step.Op).GetPath())
	if now == nil {
		return nil // The job creates it.
	}
	then, _ := c.then.Catalog.ArrayAt(now.Path)
	switch {
	case then == nil || then.Generation != now.Generation:
		return c.changed(now.String())
	case len(step.PointUnits) > 0:
		return c.points(then, now, step, &stored.Piece{Segment: file, Offset: offset})
	case step.Masked:
		return c.masked(then, now, step, &stored.Piece{Segment: file, Offset: offset})
	case cells != nil:
		return c.region(then, now, catalog.RegionOf(cells.Selection))
	}
	if coords, ok := now.ParseChunkKey(chunk.Key); ok && now.Unreadable() == nil {
		return c.region(then, now, zarr.Box(now.Chunks.Corner(coords), now.Chunks.Shape(coords)))
	}
	return c.key(catalog.Prefix(now.Path) + chunk.Key)
}

func (c baseCheck) region(then, now *catalog.Array, region zarr.Region) error {
	// The job itself adds the cells that are past the array's end.
	region.Count = slices.Clone(region.Count)
	for axis, size := range now.Shape {
		step := int64(1)
		if len(region.Step) > 0 {
			step = region.Step[axis]
		}
		if size <= region.Start[axis] || region.Count[axis] == 0 {
			return nil
		}
		region.Count[axis] = min(region.Count[axis], (size-region.Start[axis]-1)/step+1)
	}
	if region.Check(then.Shape) != nil {
		return c.changed("the shape of " + now.String())
	}
	for unit, tile := range region.Tiles(now.Units) {
		if err := c.cells(now, unit, &api.Selection{Start: tile.Start, Count: tile.Count, Step: tile.Step}, tile.Count); err != nil {
			return err
		}
	}
	return nil
}

func (c baseCheck) points(then, now *catalog.Array, step *stored.Step, tile *stored.Piece) error {
	grid, err := catalog.TileGrid(step, now)
	if err != nil {
		return err
	}
	for i, unit := range slices.Collect(slices.Chunk(step.PointUnits, len(now.Shape))) {
		data, err := c.nextTile(step, i, tile)
		if err != nil {
			return err
		}
		var indexes []int64
		for index := range slices.Chunk(data[4:][:4*le.Uint32(data)], 4) {
			indexes = append(indexes, int64(le.Uint32(index)))
		}
		if err := c.inUnit(then, now, grid, unit, indexes); err != nil {
			return err
		}
	}
	return nil
}

// nextTile moves a piece on to a step's tile number i, from the one before, and reads it.
func (c baseCheck) nextTile(step *stored.Step, i int, tile *stored.Piece) ([]byte, error) {
	moveToTile(tile, step, i)
	data := make([]byte, tile.Size)
	return data, c.now.Waiting.ReadTile(c.ctx, tile, data)
}

// inUnit compares the cells at some C-order indexes of a unit.
func (c baseCheck) inUnit(then, now *catalog.Array, grid *zarr.Grid, unit, indexes []int64) error {
	corner, shape, selection, count := grid.Corner(unit), grid.Shape(unit), &api.Selection{}, int64(0)
	for _, index := range indexes {
		cell := zarr.Box(zarr.Unravel(index, shape), slices.Repeat([]int64{1}, len(shape)))
		for axis := range corner {
			cell.Start[axis] += corner[axis]
		}
		if cell.Check(now.Shape) != nil {
			continue
		}
		if cell.Check(then.Shape) != nil {
			return c.changed("the shape of " + now.String())
		}
		for _, at := range cell.Start {
			selection.Points = le.AppendUint64(selection.Points, uint64(at))
		}
		count++
	}
	switch {
	case count == 0:
		return nil
	case len(shape) == 0:
		return c.cells(now, unit, selection, nil)
	}
	return c.cells(now, unit, selection, []int64{count})
}

// cells compares a selection within one unit.
func (c baseCheck) cells(array *catalog.Array, unit []int64, selection *api.Selection, shape []int64) error {
	chunk, _ := array.Locate(unit)
	key := array.ChunkKey(chunk)
	if differs, err := c.mayDiffer(key); err != nil || !differs {
		return err
	}
	var values [2][]byte
	for i, view := range []*merge.View{c.then, c.now} {
		block := zarr.NewBlock(shape, array.Type.Size)
		if err := view.ReadInto(c.ctx, &api.ArrayRef{Path: array.Path}, selection, block); err != nil {
			return err
		}
		values[i] = block.AppendWire(nil, zarr.Whole(shape))
		block.Release()
	}
	if !bytes.Equal(values[0], values[1]) {
		return c.changed("cells that it writes in " + key)
	}
	return nil
}
