package merge

import (
	"bytes"
	"context"
	"io"

	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Value is the bytes under a key.
type Value interface {
	io.ReaderAt
	io.WriterTo
	io.Closer
	Size() int64
}

type memoryValue struct{ *bytes.Reader }

func (memoryValue) Close() error { return nil }

// base is what a key holds before any cells are merged into it: its last whole value, or else its entry.
type base struct {
	view *View
	key  string
	// seq is when the key was last replaced or deleted. Earlier pieces no longer count.
	seq   uint64
	whole *stored.Piece
	entry *stored.Entry
	// storedAt is the key that has the entry in the base version. It is another if the key inherits that.
	storedAt string
	// patchwork is set, in place of whole and entry, if the base is made of the cells of other chunks.
	patchwork *patchwork
	// stale is set for a chunk of a level that has stale boxes, which take the place of pieces.
	stale *reduction
}

// baseOf looks up the base of a key that is not a document.
func (v *View) baseOf(ctx context.Context, key string) (base, error) {
	b, err := v.ownBase(ctx, key)
	if origin := b.origin(); origin != nil && err == nil {
		b, err = b.inherit(ctx, origin)
	}
	if err == nil {
		b.stale, err = v.reductionOf(ctx, key)
	}
	return b, err
}

// ownBase is baseOf without what the key inherits.
func (v *View) ownBase(ctx context.Context, key string) (base, error) {
	b := base{view: v, key: key, storedAt: key, seq: v.Catalog.DeletedAt(key)}
	for piece, err := range v.Waiting.Pieces(key, WholeKey, b.seq, NewestFirst) {
		b.seq, b.whole = piece.GetSeq(), piece
		return b, err
	}
	var err error
	if b.seq == 0 {
		b.entry, err = v.Base.ObjectTable().Get(ctx, key)
	}
	return b, err
}

func (b base) exists() bool {
	return b.whole.GetKind() == stored.Piece_KIND_VALUE || b.entry.GetObject() != nil
}

// open returns the base's bytes, or nil if there are none.
func (b base) open(ctx context.Context) (Value, error) {
	if !b.exists() {
		return nil, nil
	}
	if b.whole != nil {
		return b.openPiece(ctx, b.whole)
	}
	return b.openObject(ctx, b.entry.Object)
}

func (b base) openObject(ctx context.Context, object *stored.Object) (Value, error) {
	reader, err := b.view.Base.OpenObject(ctx, b.storedAt, object)
	if err != nil {
		return nil, err
	}
	return reader, nil
}
