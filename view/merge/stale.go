package merge

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A level of a pyramid has no pieces. Instead, a box of it is stale if its source has changed there since the level
// was stored. Whoever reads or builds a stale box reduces it from the source under the same view.

// staleness holds the stale boxes of a view's levels, each worked out when it is first needed.
type staleness struct {
	mu     sync.Mutex
	levels map[string]*staleLevel // by path
	// given, unless it is nil, has all stale boxes by the keys of their chunks.
	given map[string][]zarr.Region
}

type staleLevel struct {
	boxes []zarr.Region
	// byChunk has the parts of the boxes in each chunk, by its key.
	byChunk map[string][]zarr.Region
	keys    []string
}

// NewView returns the view of a catalog and pieces on top of a version.
func NewView(documents *catalog.Catalog, base *manifest.Snapshot, waiting Waiting) View {
	v := View{Catalog: documents, Base: base, Waiting: waiting}
	if documents.HasLevels() {
		v.Catalog, v.staleness = documents.WithLevelsResized(base.OutdatedLevels), &staleness{levels: map[string]*staleLevel{}}
	}
	return v
}

// WithStale returns the view in which only some boxes of levels are stale. They are given by the keys of their chunks.
func (v *View) WithStale(byChunk map[string][]zarr.Region) *View {
	other := *v
	other.staleness = &staleness{given: byChunk}
	if byChunk == nil {
		other.staleness = nil
	}
	return &other
}

// StaleIn returns the stale boxes in the chunk under a key.
func (v *View) StaleIn(ctx context.Context, key string) ([]zarr.Region, error) {
	if v.staleness == nil {
		return nil, nil
	}
	if v.staleness.given != nil {
		return v.staleness.given[key], nil
	}
	level, err := v.staleLevel(ctx, v.Catalog.ArrayAbove(key))
	return level.byChunk[key], err
}

// Stale returns boxes, which may overlap, that hold the stale cells of an array. Only a level has any.
func (v *View) Stale(ctx context.Context, array *catalog.Array) ([]zarr.Region, error) {
	level, err := v.staleLevel(ctx, array)
	return level.boxes, err
}

var nothingStale = &staleLevel{}

func (v *View) staleLevel(ctx context.Context, array *catalog.Array) (*staleLevel, error) {
	if v.staleness == nil || array == nil || array.Level == nil {
		return nothingStale, nil
	}
	v.staleness.mu.Lock()
	defer v.staleness.mu.Unlock()
	return v.findStale(ctx, array)
}

// findStale is staleLevel for a caller that holds the lock.
func (v *View) findStale(ctx context.Context, array *catalog.Array) (*staleLevel, error) {
	if known := v.staleness.levels[array.Path]; known != nil {
		return known, nil
	}
	source := v.Catalog.SourceOf(array)
	if source == nil || !slices.Equal(array.Shape, array.Rule().Shape(source.Shape)) {
		return nothingStale, nil
	}
	finer, err := v.findStale(ctx, source)
	if err != nil {
		return nothingStale, err
	}
	found, err := v.staleBoxes(ctx, source, array)
	if err != nil {
		return nothingStale, err
	}
	for _, box := range finer.boxes {
		found.add(array.Rule().Over(box))
	}
	level := &staleLevel{boxes: found.within(array.Shape), byChunk: map[string][]zarr.Region{}}
	for _, box := range level.boxes {
		for coords, tile := range box.Tiles(array.Chunks) {
			key := array.ChunkKey(coords)
			level.byChunk[key] = append(level.byChunk[key], tile.Clone().Region)
		}
	}
	level.keys, v.staleness.levels[array.Path] = slices.Sorted(maps.Keys(level.byChunk)), level
	return level, nil
}

// withStaleKeys adds to some sorted keys those of the chunks with stale boxes that start with prefix, and are not less than from.
func (v *View) withStaleKeys(ctx context.Context, keys iter.Seq2[string, error], prefix, from string) iter.Seq2[string, error] {
	if v.staleness == nil {
		return keys
	}
	return sorted.Union(keys, func(yield func(string, error) bool) {
		for _, array := range v.Catalog.LevelsAround(prefix) {
			if catalog.Prefix(array.Path)+"\xff" < from {
				continue
			}
			level, err := v.staleLevel(ctx, array)
			if err != nil {
				yield("", err)
				return
			}
			first, _ := slices.BinarySearch(level.keys, max(prefix, from))
			for _, key := range level.keys[first:] {
				if strings.HasPrefix(key, prefix) && !yield(key, nil) {
					return
				}
			}
		}
	})
}

// SourceKeys returns the keys that the stale boxes under a key are reduced from: the source's document, and some chunks.
func (v *View) SourceKeys(ctx context.Context, key string) ([]string, error) {
	r, err := v.reductionOf(ctx, key)
	if r == nil {
		return nil, err
	}
	return append(r.sourceKeys(), r.source.Key), nil
}
