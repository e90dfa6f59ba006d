package zarr

import (
	"bytes"
	"encoding/binary"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Block holds decoded cells in C order, little-endian.
type Block struct {
	Shape []int64
	// ItemSize is the bytes in a cell of Data. Where it is 0, cells vary in length and are in Items.
	ItemSize int
	Data     []byte
	// Items share memory with where they were copied from, and are never changed in place.
	Items [][]byte
}

// NewBlock returns a block of undefined contents, in pooled memory.
func NewBlock(shape []int64, itemSize int) *Block {
	if itemSize == 0 {
		return &Block{Shape: shape, Items: make([][]byte, Cells(shape))}
	}
	return &Block{Shape: shape, ItemSize: itemSize, Data: pool.Get(int(Cells(shape)) * itemSize)}
}

// Release gives the memory of a block from [NewBlock] back.
func (b *Block) Release() {
	pool.Put(b.Data)
	b.Data, b.Items = nil, nil
}

// ParseBlock returns a block that shares memory with cells in their wire form: end to end, and each
// of variable length after its little-endian uint32 length.
func ParseBlock(shape []int64, itemSize int, wire []byte) (*Block, error) {
	cells := Cells(shape)
	if itemSize > 0 {
		if len(wire)%itemSize != 0 || int64(len(wire)/itemSize) != cells {
			return nil, fault.Invalid.Errorf("%d bytes of data do not make %d cells of %d bytes", len(wire), cells, itemSize)
		}
		return &Block{Shape: shape, ItemSize: itemSize, Data: wire}, nil
	}
	items, ok := parseItems(make([][]byte, 0, min(cells, int64(len(wire)/4))), int(cells), wire)
	if !ok {
		return nil, fault.Invalid.Errorf("%d bytes of data do not make %d cells of variable length", len(wire), cells)
	}
	return &Block{Shape: shape, Items: items}, nil
}

// AppendWire appends the cells of a region in the form that [ParseBlock] reads.
func (b *Block) AppendWire(dst []byte, from Region) []byte {
	if b.ItemSize > 0 {
		part := &Block{Shape: from.Count, ItemSize: b.ItemSize}
		at, end := len(dst), len(dst)+int(Cells(from.Count))*b.ItemSize
		if end > cap(dst) {
			dst = append(dst, make([]byte, end-at)...)
		}
		part.Data = dst[at:end]
		Copy(part, Whole(from.Count), b, from)
		return dst[:end]
	}
	dst = slices.Grow(dst, b.WireSize(from))
	Runs(b.Shape, from, func(first, count int) { dst = appendItems(dst, b.Items[first:][:count]) })
	return dst
}

// WireSize returns how many bytes [Block.AppendWire] appends.
func (b *Block) WireSize(from Region) int {
	if b.ItemSize > 0 {
		return int(Cells(from.Count)) * b.ItemSize
	}
	size := 0
	Runs(b.Shape, from, func(first, count int) {
		for _, item := range b.Items[first:][:count] {
			size += 4 + len(item)
		}
	})
	return size
}

// parseItems appends the items in wire, and reports whether it holds exactly count.
func parseItems(items [][]byte, count int, wire []byte) ([][]byte, bool) {
	for len(items) < count && len(wire) >= 4 {
		end := 4 + int(binary.LittleEndian.Uint32(wire))
		if end > len(wire) {
			break
		}
		items, wire = append(items, wire[4:end:end]), wire[end:]
	}
	return items, len(items) == count && len(wire) == 0
}

func appendItems(dst []byte, items [][]byte) []byte {
	for _, item := range items {
		dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(item))), item...)
	}
	return dst
}

// Item returns the cell at a C-order index.
func (b *Block) Item(index int64) []byte {
	if b.ItemSize == 0 {
		return b.Items[index]
	}
	return b.Data[int(index)*b.ItemSize:][:b.ItemSize]
}

// SetItem sets the cell at a C-order index.
func (b *Block) SetItem(index int64, item []byte) {
	if b.ItemSize == 0 {
		b.Items[index] = item
		return
	}
	copy(b.Item(index), item)
}

// IsAll reports whether every cell has exactly the bytes of item.
func (b *Block) IsAll(item []byte) bool {
	for _, other := range b.Items {
		if !bytes.Equal(other, item) {
			return false
		}
	}
	size := b.ItemSize
	return len(b.Data) == 0 || bytes.Equal(b.Data[:size], item) && bytes.Equal(b.Data[size:], b.Data[:len(b.Data)-size])
}

// Fill sets every cell of a region to item.
func (b *Block) Fill(region Region, item []byte) {
	Runs(b.Shape, region, func(first, count int) {
		if b.ItemSize == 0 {
			for i := range count {
				b.Items[first+i] = item
			}
			return
		}
		run := b.Data[first*b.ItemSize:][:count*b.ItemSize]
		for done := copy(run, item); done < len(run); {
			done += copy(run[done:], run[:done])
		}
	})
}

// Contiguous returns the bytes of a region if they lie end to end, or else nil.
func (b *Block) Contiguous(region Region) []byte {
	if b.ItemSize == 0 {
		return nil
	}
	first, end := region.Span(b.Shape)
	if end-first != Cells(region.Count) {
		return nil
	}
	return b.Data[int(first)*b.ItemSize : int(end)*b.ItemSize]
}

// Copy copies a region of src to a region of dst with the same Count.
func Copy(dst *Block, to Region, src *Block, from Region) {
	newWalk(max(dst.ItemSize, 1), dst.Shape, to, src.Shape, from).copy(dst, src)
}
