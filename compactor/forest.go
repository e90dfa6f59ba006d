package compactor

import (
	"context"
	"iter"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// forest holds the changed chunks of pyramids. They are built depth first, so that each chunk of a level comes
// right after the finer ones under it, while their cells are still in memory. The order only saves work.
type forest struct {
	view     *merge.View
	branches []*branch
}

// branch is a chunk, with the changed chunks of the next finer array that begin under it.
type branch struct {
	key   string
	finer []*branch
	// over is the key of the next level's chunk over this one's corner, and straddles says that others are over it too.
	over      string
	straddles bool
	built     chan struct{}
}

// claim takes a key if it is that of a pyramid's chunk.
func (f *forest) claim(key string) bool {
	documents := f.view.Catalog
	if !documents.HasLevels() || manifest.IsDocument(key) {
		return false
	}
	array, coords := documents.ChunkAt(key)
	level := documents.LevelOf(array)
	if level == nil && documents.SourceOf(array) == nil {
		return false
	}
	b := &branch{key: key}
	if level != nil {
		over := level.Rule().Over(zarr.Box(array.Chunks.Corner(coords), array.Inside(coords)))
		for first := range over.Tiles(level.Chunks) {
			b.over, b.straddles = level.ChunkKey(first), over.CountTiles(level.Chunks) > 1
			break
		}
	}
	f.branches = append(f.branches, b)
	return true
}

// claiming yields the keys that the forest does not claim.
func (f *forest) claiming(keys iter.Seq2[string, error]) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for key, err := range keys {
			if (err != nil || !f.claim(key)) && !yield(key, err) {
				return
			}
		}
	}
}

// roots joins the branches that were claimed, and returns those that are under no other.
func (f *forest) roots() (roots []*branch) {
	byKey := make(map[string]*branch, len(f.branches))
	for _, b := range f.branches {
		byKey[b.key] = b
	}
	for _, b := range f.branches {
		if over := byKey[b.over]; over != nil {
			over.finer = append(over.finer, b)
		} else {
			roots = append(roots, b)
		}
	}
	return roots
}

// depthFirst yields some branches, each after all that are under it.
func depthFirst(branches []*branch) iter.Seq[*branch] {
	return func(yield func(*branch) bool) {
		for _, b := range branches {
			for finer := range depthFirst(b.finer) {
				if !yield(finer) {
					return
				}
			}
			if !yield(b) {
				return
			}
		}
	}
}

// each calls build for every key that was claimed, once that has returned for the keys under it.
func (f *forest) each(ctx context.Context, workers int, build func(ctx context.Context, key string) error) error {
	// A worker waits only for branches that were handed out before its own, so one of them always goes on.
	return parallel.Each(ctx, workers, func(yield func(*branch, error) bool) {
		for b := range depthFirst(f.roots()) {
			if b.built = make(chan struct{}); !yield(b, nil) {
				return
			}
		}
	}, func(ctx context.Context, b *branch) error {
		for _, finer := range b.finer {
			select {
			case <-finer.built:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := build(ctx, b.key); err != nil {
			return err
		}
		for _, finer := range b.finer {
			f.view.Forget(finer.key)
		}
		close(b.built)
		return nil
	})
}
