package merge_test

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// waiting is a [merge.Waiting] in memory. A copy of it is not changed by later additions.
type waiting []waitingPiece

type waitingPiece struct {
	*stored.Piece
	key  string
	unit int64
	tile []byte
}

func (w waiting) with(key string, unit int64, piece *stored.Piece, tile []byte) waiting {
	piece.Offset, piece.Size = int64(len(w)), uint32(len(tile))
	return append(w, waitingPiece{piece, key, unit, tile})
}

func (w waiting) after(seq uint64) waiting {
	return slices.DeleteFunc(slices.Clone(w), func(p waitingPiece) bool { return p.Seq <= seq })
}

func (w waiting) Keys(prefix, from string) iter.Seq2[string, error] {
	keys := map[string]bool{}
	for _, p := range w {
		if strings.HasPrefix(p.key, prefix) && p.key >= from {
			keys[p.key] = true
		}
	}
	return parallel.Over(slices.Values(slices.Sorted(maps.Keys(keys))))
}

func (w waiting) Units(key string, after uint64) ([]int64, error) {
	units := map[int64]bool{}
	for _, p := range w {
		if p.key == key && p.Seq > after && p.unit != merge.WholeKey {
			units[p.unit] = true
		}
	}
	return slices.Sorted(maps.Keys(units)), nil
}

func (w waiting) Pieces(key string, unit int64, after uint64, order merge.Order) iter.Seq2[*stored.Piece, error] {
	var pieces []*stored.Piece
	for _, p := range w {
		if p.key == key && p.unit == unit && p.Seq > after {
			pieces = append(pieces, p.Piece)
		}
	}
	if order == merge.NewestFirst {
		slices.Reverse(pieces)
	}
	return parallel.Over(slices.Values(pieces))
}

func (w waiting) ReadTile(_ context.Context, piece *stored.Piece, tile []byte) error {
	copy(tile, w[slices.IndexFunc(w, func(p waitingPiece) bool { return p.Piece == piece })].tile)
	return nil
}
