package zarr

import (
	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// ReadPart is [Chunk.ReadUnit] for one who needs only a region of the unit. The other cells of dst are undefined.
func (c *Chunk) ReadPart(unit int64, dst *Block, part Region) error {
	stored, err := c.locate(unit)
	if err != nil {
		return err
	}
	u := &c.form.unit
	if first, end := part.Span(u.shape); stored.from != nil && end-first < Cells(u.shape) && u.cell.Size > 0 && !u.transposed() && u.delta == nil {
		from, to := int(first)*u.cell.Size, int(end)*u.cell.Size
		if done, err := u.chain.readRange(dst.Data, stored, from, to); done || err != nil {
			u.swap.apply(dst.Data[from:to], u.cell.Size)
			return err
		}
	}
	return c.ReadUnit(unit, dst)
}

// Span returns the C-order index, in a box of some shape, of the region's first cell, and of the one after its last.
func (r Region) Span(shape []int64) (first, end int64) {
	var last int64
	for axis, size := range shape {
		step := int64(1)
		if len(r.Step) > 0 {
			step = r.Step[axis]
		}
		first, last = first*size+r.Start[axis], last*size+r.Start[axis]+(r.Count[axis]-1)*step
	}
	return first, last + 1
}

// readRange fills a range of dst, which has the decoded size, if that takes less than decoding all of it.
func (c chain) readRange(dst []byte, stored span, from, to int) (done bool, _ error) {
	if len(c) == 0 && stored.size == int64(len(dst)) {
		return true, stored.readAt(dst[from:to], int64(from))
	}
	if len(c) != 1 || stored.size > int64(encodedLimit(len(dst))) {
		return false, nil
	}
	decoder, ok := c[0].(codec.RangeDecoder)
	if !ok {
		return false, nil
	}
	data := pool.Get(int(stored.size))
	defer pool.Put(data)
	if err := stored.readAt(data, 0); err != nil {
		return false, err
	}
	if decoder.DecodeRange(dst, data, from, to) {
		return true, nil
	}
	// A failure is left for the ordinary read to explain.
	whole, err := c[0].Decode(dst[:0:len(dst)], data, len(dst))
	return err == nil && len(whole) == len(dst) && &whole[0] == &dst[0], nil
}
