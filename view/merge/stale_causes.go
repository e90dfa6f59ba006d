package merge

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// causes is what has happened, since the base version, to a level and its source.
type causes struct {
	// isNew says that nothing of the level can be trusted.
	isNew bool
	// isShifted says that the level has been shifted with its source.
	isShifted bool
	// written and resized are boxes of the source, and marked are boxes of the level that the version lists as outdated.
	written, resized, marked boxes
}

// staleBoxes returns those of a level, but for the ones over its source's own stale boxes.
func (v *View) staleBoxes(ctx context.Context, source, level *catalog.Array) (boxes, error) {
	_, isPinned := v.Waiting.(nothing)
	c, err := v.causesOf(ctx, source, level, isPinned)
	if err != nil {
		return nil, err
	}
	if c.isNew {
		c.resized = boxes{zarr.Whole(source.Shape)}
	}
	// What another tool wrote may not decode, so a unit into which any of it has been shifted is made anew as a whole.
	if c.isShifted {
		c.marked = wholeUnits(level, c.marked.within(level.Shape))
	}
	if err = v.addHeld(ctx, &c.marked, level, windowsOf(level, c.resized.within(source.Shape))); err == nil {
		err = v.addHeld(ctx, &c.written, source, c.resized)
	}
	for _, box := range c.written.joined() {
		c.marked.add(level.Rule().Over(box))
	}
	return c.marked, err
}

// causesOf goes back through the layers of the log, for as long as a level has moved and shifted with its source.
func (v *View) causesOf(ctx context.Context, source, level *catalog.Array, isPinned bool) (c causes, err error) {
	earlier := source.Shape
	switch ofSource, ofLevel := v.Catalog.Origin(source.Key), v.Catalog.Origin(level.Key); {
	case ofSource != nil && ofLevel != nil && ofSource.Seq == ofLevel.Seq:
		c, err = v.before(ofSource).causesOf(ctx, ofSource.Source(source), ofLevel.Source(level), isPinned)
		if ofSource.IsShift() {
			c.written, c.resized, c.marked = c.written.shifted(ofSource), c.resized.shifted(ofSource), c.marked.shifted(ofSource)
			c.isShifted, earlier = true, slices.Clone(ofSource.Shape)
			for _, splice := range ofSource.Splices {
				earlier[ofSource.Axis] += splice.Inserted - splice.Dropped
			}
		}
	default:
		var shapes [2][]int64
		for i, array := range []*catalog.Array{source, level} {
			if shapes[i], err = v.storedShape(ctx, array); err != nil {
				return c, err
			}
		}
		if c.isNew = shapes[0] == nil || shapes[1] == nil; c.isNew {
			break
		}
		earlier = shapes[0]
		outdated := v.Base.OutdatedLevels[level.Path]
		marked := outdated.GetStale()
		if !isPinned { // A version shows what another tool wrote to a level, and the next one rebuilds that.
			marked = slices.Concat(marked, outdated.GetOverwritten())
		}
		for _, box := range marked {
			c.marked.add(catalog.RegionOf(box).Clone())
		}
	}
	if err != nil {
		return c, err
	}
	c.resized = append(c.resized, v.resizedBoxes(source, earlier, level.Level.Factor)...)
	return c, v.addWaiting(ctx, &c.written, source)
}

// shifted returns where the cells of the boxes are after a shift.
func (b *boxes) shifted(r *catalog.Rearrangement) (after boxes) {
	for _, box := range *b {
		for stretch := range r.StretchesFrom(box.Start[r.Axis], box.Count[r.Axis]) {
			moved := box.Clone()
			moved.Start[r.Axis], moved.Count[r.Axis] = stretch.To, stretch.Count
			after.add(moved)
		}
	}
	return after
}

// storedShape returns an array's shape in the base version, or nil if the array is newer than that.
func (v *View) storedShape(ctx context.Context, array *catalog.Array) ([]int64, error) {
	// An array that was created in a group after its move has no document, changed or not, under its name from before.
	if v.Catalog.Get(array.Key) != nil && !v.Catalog.IsChanged(array.Key) {
		return array.Shape, nil
	}
	entry, err := v.Base.DocumentTable().Get(ctx, array.Key)
	if err != nil || entry.GetGeneration() == 0 || v.Catalog.DeletedAt(array.Key) > 0 {
		return nil, err
	}
	stored, err := catalog.NewDocument(array.Key, entry.Document, entry.Generation).Array()
	if stored == nil || len(stored.Shape) != len(array.Shape) {
		return nil, err
	}
	return stored.Shape, nil
}

// resizedBoxes returns the cells that may have changed with an array's shape since it had another one, in whole windows of
// a factor. Growth counts, since a chunk that another tool stored can hold anything past the array's end.
func (v *View) resizedBoxes(array *catalog.Array, earlier, factor []int64) (slabs boxes) {
	clips := v.Catalog.Clips(array.Path, v.Catalog.DeletedAt(array.Key))
	for axis, size := range array.Shape {
		edge, resized := min(earlier[axis], size), earlier[axis] != size
		for _, clip := range clips {
			edge, resized = min(edge, clip.Shape[axis]), resized || clip.Shape[axis] <= size
		}
		if resized {
			slab := zarr.Whole(slices.Clone(array.Shape))
			slab.Start[axis] = edge - edge%factor[axis]
			slab.Count[axis] = size - slab.Start[axis]
			slabs = append(slabs, slab)
		}
	}
	return slabs
}

// windowsOf returns the boxes of a level over the resized boxes of its source. What the level holds there is stale even
// where the source holds nothing, since it may have been made from a chunk that now lies outside the source.
func windowsOf(level *catalog.Array, resized []zarr.Region) (over boxes) {
	for _, box := range resized {
		over.add(level.Rule().Over(box))
	}
	return over
}

// maxProbes is how many chunks are looked up one by one. For more, all keys of their array are scanned.
const maxProbes = 1 << 14

// addHeld adds the parts of some boxes that lie in chunks with a base. Its time follows the chunks that exist.
func (v *View) addHeld(ctx context.Context, found *boxes, array *catalog.Array, among boxes) error {
	for _, box := range among.within(array.Shape) {
		if err := v.addHeldOf(ctx, found, array, box); err != nil {
			return err
		}
	}
	return nil
}

func (v *View) addHeldOf(ctx context.Context, found *boxes, array *catalog.Array, box zarr.Region) error {
	prefix := catalog.Prefix(array.Path)
	keys := sorted.Union(v.StoredKeys(ctx, prefix, ""), v.waitingOrInherited(ctx, prefix))
	if box.CountTiles(array.Chunks) <= maxProbes {
		keys = func(yield func(string, error) bool) {
			for coords := range box.Tiles(array.Chunks) {
				if !yield(array.ChunkKey(coords), nil) {
					return
				}
			}
		}
	}
	stored := v.WithStale(nil) // The caller may hold the lock.
	for key, err := range keys {
		if err != nil {
			return err
		}
		coords, ok := array.ParseChunkKey(key[len(prefix):])
		if !ok || !chunkBox(array, coords).Overlaps(box) {
			continue
		}
		b, err := stored.baseOf(ctx, key)
		if err != nil {
			return err
		}
		if b.entry == nil && b.patchwork == nil && !b.exists() {
			continue
		}
		for _, held := range heldBy(array, coords, b.entry) {
			if part, ok := held.Intersect(box); ok {
				found.add(part.Region)
			}
		}
	}
	return nil
}

// addWaiting adds the units of an array that have pieces.
func (v *View) addWaiting(ctx context.Context, found *boxes, array *catalog.Array) error {
	prefix, since := catalog.Prefix(array.Path), v.Catalog.DeletedAt(array.Key)
	for key, err := range v.Waiting.Keys(prefix, "") {
		if err != nil {
			return err
		}
		coords, ok := array.ParseChunkKey(key[len(prefix):])
		if !ok {
			continue
		}
		if !array.Sharded() {
			found.add(chunkBox(array, coords))
			continue
		}
		isWhole := false
		for _, err := range v.Waiting.Pieces(key, WholeKey, since, NewestFirst) {
			if isWhole = true; err != nil {
				return err
			}
			break
		}
		if isWhole {
			found.add(chunkBox(array, coords))
			continue
		}
		units, err := v.Waiting.Units(key, since)
		if err != nil {
			return err
		}
		for _, unit := range units {
			found.add(unitBox(array, coords, unit))
		}
	}
	return ctx.Err()
}
