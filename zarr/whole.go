package zarr

import (
	"encoding/binary"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"
)

// HasPlainChunks reports whether all chunks have one shape, and none is a shard.
func (a *Array) HasPlainChunks() bool {
	return a.Unmergeable() == nil && a.Chunks.Regular() && len(a.form.shards) == 0
}

// EncodeChunk encodes a chunk of an array that [Array.HasPlainChunks]. A box at the chunk's corner gets the cells
// in wire, a pooled buffer that it takes over, and the rest gets the fill value. It returns pooled bytes,
// or nil if the chunk is to be left out.
func (a *Array) EncodeChunk(box []int64, wire []byte) ([]byte, error) {
	defer func() { pool.Put(wire) }()
	// Cells of variable length are stored as they travel, after their count. Were they all fill, they would be of this size.
	if u, count := &a.form.unit, Cells(box); u.cell.Size == 0 && !u.transposed() && slices.Equal(box, u.shape) && len(wire) != int(count)*(4+len(a.Fill)) {
		return u.chain.encode(append(binary.LittleEndian.AppendUint32(pool.Get(4 + len(wire))[:0], uint32(count)), wire...))
	}
	return a.form.encodeUnit(0, func(_ int64, dst *Block) error {
		cells, err := ParseBlock(box, dst.ItemSize, wire)
		switch {
		case err != nil:
			return err
		case slices.Equal(box, dst.Shape):
			if dst.Items = cells.Items; dst.ItemSize > 0 {
				dst.Data, wire = wire, dst.Data
			}
		default:
			dst.Fill(Whole(dst.Shape), a.Fill)
			Copy(dst, Whole(box), cells, Whole(box))
		}
		return nil
	})
}
