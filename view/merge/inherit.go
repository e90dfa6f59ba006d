package merge

import (
	"context"
	"iter"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// A waiting move or shift changes no piece and no entry. It divides the log into layers instead: the pieces after
// it go by the new keys and positions, and apply to what the key inherits from the view just before it. That is
// another key's entry or whole value where it can be, which costs nothing, and otherwise a [patchwork].

// before returns the view just before a rearrangement. Its arrays come from [catalog.Rearrangement.Source].
func (v *View) before(r *catalog.Rearrangement) *View {
	waiting := v.Waiting
	if later, ok := waiting.(earlierPieces); ok {
		waiting = later.Waiting
	}
	return &View{Catalog: v.Catalog.Before(r), Base: v.Base, Waiting: earlierPieces{waiting, r.Seq}}
}

// earlierPieces leaves out the pieces from a sequence number on. Its Keys may still yield theirs.
type earlierPieces struct {
	Waiting
	until uint64
}

func (e earlierPieces) Units(key string, after uint64) (units []int64, _ error) {
	all, err := e.Waiting.Units(key, after)
	for _, unit := range all {
		for _, err := range e.Pieces(key, unit, after, OldestFirst) {
			if units = append(units, unit); err != nil {
				return nil, err
			}
			break
		}
	}
	return units, err
}

func (e earlierPieces) Pieces(key string, unit int64, after uint64, order Order) iter.Seq2[*stored.Piece, error] {
	return func(yield func(*stored.Piece, error) bool) {
		for piece, err := range e.Waiting.Pieces(key, unit, after, order) {
			if isLater := err == nil && piece.Seq >= e.until; isLater && order == OldestFirst || !isLater && !yield(piece, err) {
				return
			}
		}
	}
}

// origin returns the rearrangement that a base has yet to inherit through, or nil.
func (b base) origin() *catalog.Rearrangement {
	if b.seq == 0 || b.whole != nil {
		return nil
	}
	return b.view.Catalog.Origin(b.key)
}

// inherit follows a key back through the layers, for as long as one stored value is all that it holds.
func (b base) inherit(ctx context.Context, origin *catalog.Rearrangement) (base, error) {
	array, coords := b.view.Catalog.ChunkAt(b.key)
	isChunk, earlier := array != nil && array.Chunks != nil, b
	for r, source, at := origin, array, coords; r != nil; r = earlier.origin() {
		key := r.Back(earlier.key)
		if isChunk {
			var whole, mixed bool
			if at, whole, mixed = r.SourceChunk(source, at); mixed {
				return b.patch(ctx, origin, array, coords)
			} else if !whole {
				return b, nil
			}
			source = r.Source(source)
			key = source.ChunkKey(at)
		}
		var err error
		if earlier, err = earlier.view.before(r).ownBase(ctx, key); err != nil {
			return b, err
		}
		if isChunk {
			c := newChunk(earlier, source, at)
			units, err := earlier.view.Waiting.Units(key, c.seq)
			if err != nil {
				return b, err
			}
			if len(units) > 0 || !slices.Equal(c.kept(c.seq), c.form.Shape) {
				return b.patch(ctx, origin, array, coords)
			}
		}
	}
	b.whole, b.entry, b.storedAt = earlier.whole, earlier.entry, earlier.key
	return b, nil
}

// InheritedEntry returns the entry of the base version that a key's waiting changes apply to, and the key that has it there.
func (v *View) InheritedEntry(ctx context.Context, key string) (from string, _ *stored.Entry, _ error) {
	b, err := v.baseOf(ctx, key)
	return b.storedAt, b.entry, err
}
