package merge

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Changed returns disjoint boxes that hold every cell of an array that may differ from what it was in a version: the
// chunks that were written to, and all that the array has grown by. It reads no chunk, and its time follows what has changed.
func (v *View) Changed(ctx context.Context, ref *api.ArrayRef, since *View) ([]zarr.Region, error) {
	array, err := v.Catalog.Resolve(ref)
	if err != nil {
		return nil, err
	}
	if array.Chunks == nil {
		return nil, fault.Unsupported.Errorf("%v: %w", array, array.Unreadable())
	}
	then, _ := since.Catalog.ArrayAt(array.Path)
	if then == nil || then.Generation != array.Generation || v.Catalog.DeletedAt(array.Key) > 0 {
		return (&boxes{zarr.Whole(array.Shape)}).within(array.Shape), nil
	}
	differences, err := v.chunkDifferences(ctx, since, func(other *catalog.Array) bool { return other.Path == array.Path })
	if err != nil {
		return nil, err
	}
	found := differences[array.Path]
	if err := v.addWaiting(ctx, &found, array); err != nil {
		return nil, err
	}
	if err := v.addHeld(ctx, &found, array, v.resizedBoxes(array, array.Shape, slices.Repeat([]int64{1}, len(array.Shape)))); err != nil {
		return nil, err
	}
	for view, level := range map[*View]*catalog.Array{v: array, since: then} {
		stale, err := view.Stale(ctx, level)
		if err != nil {
			return nil, err
		}
		found = append(found, stale...)
	}
	common := least(array.Shape, then.Shape)
	changed := wholeUnits(array, found.within(common))
	changed = changed.within(common)
	for axis, size := range array.Shape {
		grown := zarr.Whole(slices.Concat(common[:axis], array.Shape[axis:]))
		grown.Start[axis], grown.Count[axis] = common[axis], size-common[axis]
		changed = append(changed, grown)
	}
	return changed.within(array.Shape), nil
}

// wholeUnits returns disjoint boxes that hold the units that some boxes meet.
func wholeUnits(array *catalog.Array, found []zarr.Region) (units boxes) {
	byChunk := map[string][]zarr.Region{}
	for _, box := range found {
		for coords, tile := range box.Tiles(array.Chunks) {
			key := string(array.AppendChunkKey(nil, coords))
			byChunk[key] = append(byChunk[key], tile.Clone().Region)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byChunk)) {
		coords, _ := array.ParseChunkKey(key)
		isWhole := func(box zarr.Region) bool { return slices.Equal(box.Count, array.Inside(coords)) }
		if slices.ContainsFunc(byChunk[key], isWhole) {
			units.add(chunkBox(array, coords))
			continue
		}
		for _, unit := range unitsMeeting(array, coords, byChunk[key]) {
			units.add(unitBox(array, coords, unit))
		}
	}
	return units
}

// chunkDifferences returns, by the path of each wanted array, boxes that hold the chunks whose entries differ
// between the base versions of two views.
func (v *View) chunkDifferences(ctx context.Context, since *View, wanted func(*catalog.Array) bool) (map[string]boxes, error) {
	differences := map[string]boxes{}
	for change, err := range since.Base.ObjectTable().Diff(ctx, v.Base.ObjectTable()) {
		if err != nil {
			return nil, err
		}
		if change.Old != nil && change.New != nil && manifest.SameObject(change.Old, change.New) && proto.Equal(change.Old.Coverage, change.New.Coverage) {
			continue
		}
		for view, entry := range map[*View]*stored.Entry{since: change.Old, v: change.New} {
			if array, coords := view.Catalog.ChunkAt(change.Key); entry != nil && array != nil && array.Chunks != nil && wanted(array) {
				differences[array.Path] = append(differences[array.Path], heldBy(array, coords, entry)...)
			}
		}
	}
	return differences, nil
}

// Outdating returns where the step from one version to the next, which has rebuilt nothing, outdates some levels.
// It goes by their paths, and leaves out those on which the step has no bearing. dropped, unless it is nil, chooses
// the documents whose waiting changes the step left out. Levels may have followed those changes, so they are made anew.
func (v *View) Outdating(ctx context.Context, before *View, levels []*catalog.Array, dropped func(key string) bool) (map[string]*stored.OutdatedLevel, error) {
	members := map[string]uint64{}
	for _, level := range levels {
		source := v.Catalog.SourceOf(level)
		members[level.Path], members[source.Path] = level.Generation, source.Generation
	}
	differences, err := v.chunkDifferences(ctx, before, func(array *catalog.Array) bool { return members[array.Path] == array.Generation })
	if err != nil {
		return nil, err
	}
	outdated := map[string]*stored.OutdatedLevel{}
	for _, level := range levels {
		source := v.Catalog.SourceOf(level)
		var stale boxes
		changed, overwritten := differences[source.Path], differences[level.Path]
		resized, over := boxes{zarr.Whole(source.Shape)}, boxes{zarr.Whole(level.Shape)}
		if was, _ := before.Catalog.ArrayAt(source.Path); was != nil && was.Generation == source.Generation && (dropped == nil || !dropped(source.Key)) {
			resized = v.resizedBoxes(source, was.Shape, level.Level.Factor)
			over = windowsOf(level, resized.within(source.Shape))
		}
		if err = v.addHeld(ctx, &changed, source, resized); err == nil {
			err = v.addHeld(ctx, &stale, level, over)
		}
		if err != nil {
			return nil, err
		}
		for _, box := range changed {
			stale.add(level.Rule().Over(box))
		}
		if len(stale)+len(overwritten) > 0 || !slices.Equal(level.Shape, level.Rule().Shape(source.Shape)) {
			outdated[level.Path] = &stored.OutdatedLevel{Stale: stale.selections(), Overwritten: overwritten.selections()}
		}
	}
	return outdated, nil
}

// selections returns the boxes, joined, as messages. What lies past an array's end stays, since it may grow.
func (b *boxes) selections() []*api.Selection {
	if len(*b) == 0 {
		return nil
	}
	return catalog.SelectionsOf(b.within(slices.Repeat([]int64{1 << 62}, len((*b)[0].Start))))
}

// Joined returns some boxes as few.
func Joined(selections []*api.Selection) []*api.Selection {
	var all boxes
	for _, box := range selections {
		all = append(all, catalog.RegionOf(box))
	}
	return all.selections()
}
