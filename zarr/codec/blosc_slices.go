package codec

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// Each of Blosc's own blocks is a slice. They lie in order, as some readers expect.

// bloscOneBlock is where the data starts in a buffer of one block.
const bloscOneBlock = bloscHeaderSize + bloscWordSize

func (c blosc) slicedLayout(how Slicing) bloscLayout {
	c.blockSize = how.Slice
	l := c.layout(how.Size)
	// In a small block, each byte of a cell gets codes of its own only as a stream of its own.
	if split := (bloscLayout{l.flags &^ bloscUnsplit, l.cellSize, l.size, l.blockSize}); l.shufflesBytes() && l.blockSize <= zstdMaxBlock && split.streams(l.blockSize) > 1 {
		return split
	}
	return l
}

func (c blosc) Slicings(size, grain int) (ways []Slicing) {
	const growth = 4
	if c.level == 0 || size > bloscMaxInput {
		return nil
	}
	usual := c.layout(size).blockSize
	for slice := grain; slice < usual && c.blockSize <= 0; slice *= growth {
		block := c.slicedLayout(Slicing{Size: size, Slice: slice}).blockSize
		ways = append(ways, Slicing{size, block, block})
	}
	if usual < size {
		ways = append(ways, Slicing{size, usual, usual})
	}
	return ways
}

func (c blosc) EncodeSlice(src []byte, how Slicing) ([]byte, error) {
	layout := c.slicedLayout(how)
	layout.size = len(src)
	stored, err := c.compress(nil, src, layout)
	if err != nil {
		return nil, err
	}
	return bytes.Clone(stored[bloscOneBlock:]), nil
}

func (c blosc) DecodeSlice(dst, stored []byte, how Slicing) error {
	start := binary.LittleEndian.AppendUint32(make([]byte, bloscHeaderSize), bloscOneBlock)
	r := bloscReader{c.slicedLayout(how), slices.Concat(start, stored), c.compressor}
	r.size = len(dst)
	if err := r.decodeBlocks(dst, 0, 1); err != nil {
		return damaged("blosc", err)
	}
	return nil
}

func (c blosc) Enclose(slices [][]byte, how Slicing) (head, tail []byte, ok bool) {
	head = make([]byte, bloscHeaderSize+bloscWordSize*len(slices))
	at := len(head)
	for i, slice := range slices {
		binary.LittleEndian.PutUint32(head[bloscHeaderSize+bloscWordSize*i:], uint32(at))
		at += len(slice)
	}
	c.slicedLayout(how).putHeader(head)
	binary.LittleEndian.PutUint32(head[bloscHeaderSize-bloscWordSize:], uint32(at))
	return head, nil, at < bloscHeaderSize+how.Size // No reader expects more than a plain copy takes.
}

func (c blosc) Split(stored []byte, how Slicing) (bounds []int, ok bool) {
	r, err := openBlosc(stored)
	if err != nil || r.bloscLayout != c.slicedLayout(how) || r.blockSize != how.Slice {
		return nil, false
	}
	for i := range r.blocks() {
		bounds = append(bounds, bloscWord(stored, bloscHeaderSize+bloscWordSize*i))
	}
	bounds = append(bounds, len(r.stored))
	return bounds, slices.IsSorted(bounds)
}
