package codec

import (
	"bytes"
	"slices"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/quickzstd"
)

// Sliced zstd is one frame. A slice is some of its blocks, which refer to no earlier slice, and an empty block ends it.

func (c zstdCodec) Slicings(size, grain int) (ways []Slicing) {
	const growth = 8
	if c.checksum { // It covers all the decoded bytes.
		return nil
	}
	for slice := grain; slice < size; slice *= growth {
		ways = append(ways, Slicing{size, slice, grain})
	}
	for block := grain; block <= zstdMaxBlock && block < size; block *= growth {
		ways = append(ways, Slicing{size, (size + block - 1) / block * block, block})
	}
	return ways
}

func (zstdCodec) EncodeSlice(src []byte, how Slicing) ([]byte, error) {
	return quickzstd.AppendSlice(nil, src, how.Block), nil
}

func (c zstdCodec) DecodeSlice(dst, stored []byte, _ Slicing) error {
	// A frame's window is its size, and limits the stored size of a block, which is always less than the decoded.
	frame := slices.Concat(quickzstd.AppendHeader(nil, len(dst)), stored, quickzstd.AppendEnd(nil))
	_, err := c.Decode(slices.Clip(dst), frame, len(dst))
	return err
}

func (zstdCodec) Enclose(_ [][]byte, how Slicing) (head, tail []byte, ok bool) {
	return quickzstd.AppendHeader(nil, how.Size), quickzstd.AppendEnd(nil), true
}

func (c zstdCodec) Split(stored []byte, how Slicing) (bounds []int, ok bool) {
	head, tail, _ := c.Enclose(nil, how)
	if c.checksum || !bytes.HasPrefix(stored, head) {
		return nil, false
	}
	at := len(head)
	for start := 0; start < how.Size; start += how.Block {
		if at+zstdBlockHeaderSize > len(stored) {
			return nil, false
		}
		if start%how.Slice == 0 {
			bounds = append(bounds, at)
		}
		at += zstdBlockHeaderSize + (int(stored[at])|int(stored[at+1])<<8|int(stored[at+2])<<16)>>3
	}
	return append(bounds, at), at <= len(stored) && bytes.Equal(stored[at:], tail)
}
