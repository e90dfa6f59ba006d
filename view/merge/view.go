// Package merge combines stored chunks with the writes that wait for them. It serves live reads,
// pinned reads and compaction alike, so that all three agree.
//
// The terms:
//   - A unit is what is encoded on its own: a chunk, or a shard's innermost chunk.
//   - A piece is the part of a waiting write that concerns one unit, and its tile holds the cells.
//   - A key's base is what the pieces apply to: the stored chunk, unless a later write replaced it whole.
//   - A piece with an operator combines its values with the cells' own, and so covers nothing.
//   - After a move or a shift, a key inherits its base from the layer of the log before that: see inherit.go.
//   - A box of a pyramid's level is stale if its source has changed there, and is then reduced from that: see stale.go.
//   - Coverage is the record of which cells of a chunk anybody has written.
//
// A unit is built by going back through its pieces until they cover it, starting there or else from
// its base, and applying the later pieces in order. A base that the pieces cover is never read.
// Merging changes nothing, and a [View] is safe for concurrent use.
package merge

import (
	"context"
	"iter"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// WholeKey takes the place of a unit's index in the pieces that replace or delete a whole key.
const WholeKey = -1

// Waiting is the pieces that a version does not hold yet.
type Waiting interface {
	// Keys yields, in order, the keys with pieces that start with prefix and are not less than from.
	Keys(prefix, from string) iter.Seq2[string, error]
	// Units returns, in order, the units of a key that have pieces later than a sequence number.
	Units(key string, after uint64) ([]int64, error)
	// Pieces yields the pieces of a unit that are later than a sequence number.
	Pieces(key string, unit int64, after uint64, order Order) iter.Seq2[*stored.Piece, error]
	// ReadTile reads a piece's tile into a buffer of its size, and checks it.
	ReadTile(ctx context.Context, piece *stored.Piece, tile []byte) error
}

// Order is the direction of [Waiting.Pieces].
type Order bool

// The orders.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

// View is a store at one instant.
type View struct {
	Catalog *catalog.Catalog
	Base    *manifest.Snapshot
	Waiting Waiting

	// staleness is nil if no level of a pyramid can be stale.
	staleness  *staleness
	reductions *Reductions
}

// Pin returns the view of a version.
func Pin(ctx context.Context, version *manifest.Snapshot) (*View, error) {
	documents, err := catalog.Load(ctx, version)
	if err != nil {
		return nil, err
	}
	return new(NewView(documents, version, nothing{})), nil
}

// Document returns the metadata under a key.
func (v *View) Document(key string) ([]byte, bool) {
	document := v.Catalog.Get(key)
	if document == nil {
		return nil, false
	}
	return v.Catalog.Contents(document), true
}

// Describe returns an array's layout.
func (v *View) Describe(path string) (*api.DescribeResponse, error) {
	array, err := v.Catalog.Resolve(&api.ArrayRef{Path: path})
	if err != nil {
		return nil, err
	}
	reason := func(err error) string {
		if err == nil {
			return ""
		}
		return err.Error()
	}
	return &api.DescribeResponse{
		Generation: array.Generation, ZarrFormat: uint32(array.Format),
		Shape: array.Shape, Chunks: array.Chunks.Largest(), Unit: array.Units.Largest(), Grid: catalog.GridMessage(array.Chunks),
		DataType: array.Type.Name, ItemSize: uint32(array.Type.Size), Fill: array.Fill,
		Document: v.Catalog.Get(array.Key).Data, Level: v.Catalog.SourceOf(array) != nil,
		Unreadable: reason(array.Unreadable()), Unwritable: reason(array.Unmergeable()),
	}, nil
}

// nothing is what waits for a pinned version.
type nothing struct{}

func (nothing) Keys(string, string) iter.Seq2[string, error] {
	return func(func(string, error) bool) {}
}

func (nothing) Units(string, uint64) ([]int64, error) { return nil, nil }

func (nothing) Pieces(string, int64, uint64, Order) iter.Seq2[*stored.Piece, error] {
	return func(func(*stored.Piece, error) bool) {}
}

func (nothing) ReadTile(context.Context, *stored.Piece, []byte) error { return nil }
