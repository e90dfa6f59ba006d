package merge

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// heirs returns, in order, the keys with a prefix that inherit something, and perhaps more. If shallow, it may
// leave out those of the nodes below the prefix.
func (v *View) heirs(ctx context.Context, prefix string, shallow bool) ([]string, error) {
	finder, found := heirFinder{ctx, map[string][]string{}}, map[string]bool{}
	for _, origin := range v.Catalog.Origins(prefix) {
		if shallow && len(catalog.Prefix(origin.To)) > len(prefix) {
			continue
		}
		err := finder.add(found, v, origin, prefix, func(path string) *catalog.Array {
			array, _ := v.Catalog.ArrayAt(path)
			return array
		})
		if err != nil {
			return nil, err
		}
	}
	maps.DeleteFunc(found, func(key string, _ bool) bool { return !strings.HasPrefix(key, prefix) })
	return slices.Sorted(maps.Keys(found)), nil
}

// waitingOrInherited yields, in order, the keys with a prefix that have pieces, or may inherit something.
func (v *View) waitingOrInherited(ctx context.Context, prefix string) iter.Seq2[string, error] {
	heirs, err := v.heirs(ctx, prefix, false)
	switch {
	case err != nil:
		return func(yield func(string, error) bool) { yield("", err) }
	case len(heirs) == 0:
		return v.Waiting.Keys(prefix, "")
	}
	return sorted.Union(v.Waiting.Keys(prefix, ""), parallel.Over(slices.Values(heirs)))
}

// heirFinder finds the keys that inherit through rearrangements.
type heirFinder struct {
	ctx context.Context
	// waiting has the keys with pieces in any layer, by prefix, so that the index is scanned once for all layers.
	waiting map[string][]string
}

// add adds those with a prefix that inherit through one of a view's origins. arrayAt gives that view's arrays.
func (f heirFinder) add(found map[string]bool, v *View, r *catalog.Rearrangement, prefix string, arrayAt func(string) *catalog.Array) error {
	if r.IsShift() || len(prefix) < len(catalog.Prefix(r.To)) {
		prefix = catalog.Prefix(r.To)
	}
	earlier, sources := v.before(r), map[string]bool{}
	prefix = r.Back(prefix)
	for _, origin := range earlier.Catalog.Origins(prefix) {
		err := f.add(sources, earlier, origin, prefix, func(path string) *catalog.Array {
			if catalog.IsBelow(catalog.Prefix(path), r.From) {
				if array := arrayAt(r.Forth(path)); array != nil {
					return r.Source(array)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if err := f.addOwn(sources, earlier, prefix); err != nil {
		return err
	}
	var array, source *catalog.Array
	if r.IsShift() {
		if array = arrayAt(r.To); array == nil {
			return nil // It has been deleted since.
		}
		source = r.Source(array)
	}
	for key := range sources {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if source != nil {
			if coords, ok := source.ParseChunkKey(key[len(prefix):]); ok {
				addShifted(found, r, array, source, coords)
				continue
			}
		}
		found[r.Forth(key)] = true
	}
	return nil
}

// addOwn adds the keys with a prefix that may have an entry or pieces in a view's last layer.
func (f heirFinder) addOwn(found map[string]bool, v *View, prefix string) error {
	waiting, known := f.waiting[prefix]
	keys := parallel.Over(slices.Values(waiting))
	if !known {
		keys = v.Waiting.Keys(prefix, "")
	}
	for key, err := range keys {
		if found[key] = true; err != nil {
			return err
		} else if !known {
			waiting = append(waiting, key)
		}
	}
	if f.waiting[prefix] = waiting; v.Catalog.DeletedAt(prefix) > 0 {
		return nil
	}
	for key, err := range v.StoredKeys(f.ctx, prefix, "") {
		if found[key] = true; err != nil {
			return err
		}
	}
	return nil
}

// addShifted adds the keys of the chunks that a shift takes the cells of one chunk to.
func addShifted(found map[string]bool, r *catalog.Rearrangement, array, source *catalog.Array, coords []int64) {
	axis := int(r.Axis)
	if zarr.Cells(source.Inside(coords)) == 0 {
		return
	}
	for stretch := range r.StretchesFrom(source.Chunks.Corner(coords)[axis], source.Inside(coords)[axis]) {
		first, _, _ := array.Chunks.Find(axis, stretch.To)
		last, _, _ := array.Chunks.Find(axis, stretch.To+stretch.Count-1)
		for coords[axis] = first; coords[axis] <= last; coords[axis]++ {
			found[array.ChunkKey(coords)] = true
		}
	}
}
