package merge

import (
	"context"
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Inputs returns a digest of all that [View.Build] makes a key from. A key that was built under
// another view of the same journal with the same digest need not be built again.
func (v *View) Inputs(ctx context.Context, key string) ([]byte, error) {
	b, err := v.baseOf(ctx, key)
	if err != nil {
		return nil, err
	}
	entry, err := proto.MarshalOptions{Deterministic: true}.Marshal(b.entry)
	if err != nil {
		return nil, err
	}
	// The first and the last sequence number identify all the pieces between them. A number is used again
	// only after a log was abandoned, and then the last piece lies elsewhere in the new log.
	last, newest := b.seq, &stored.Piece{}
	units, err := v.Waiting.Units(key, b.seq)
	for _, unit := range units {
		for piece, pieceErr := range v.Waiting.Pieces(key, unit, last, NewestFirst) {
			if pieceErr != nil {
				return nil, pieceErr
			}
			last, newest = piece.Seq, piece
			break
		}
	}
	inputs := fmt.Appendln(nil, v.Base.JournalId, v.Base.Checkpoint.GetSeq(), b.seq, last, newest.Segment, newest.Offset, newest.Checksum, entry)
	if array, _ := v.Catalog.ChunkAt(key); array != nil {
		inputs = fmt.Appendln(inputs, array.Generation, len(v.Catalog.Clips(array.Path, b.seq)))
	}
	if b.stale != nil && err == nil {
		inputs, err = b.stale.appendInputs(ctx, inputs)
	}
	digest := sha256.Sum256(inputs)
	return digest[:], err
}
