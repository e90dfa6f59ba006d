package zarr

import (
	"encoding/binary"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
)

// sliceHeaderSize is the memory that a cell of variable length takes beside its bytes.
const sliceHeaderSize = 24

// unitCodec turns the cells of a unit into bytes and back. Encoding goes in the order of the fields.
type unitCodec struct {
	cell  cellType
	shape []int64 // in the array's axes
	order []int   // the array's axes as stored, the slowest first
	swap  byteSwap
	delta *delta
	size  int // the bytes that go into the chain, if cells have a fixed size
	chain chain
}

// withShape returns the codec for units of another shape.
func (u *unitCodec) withShape(shape []int64) unitCodec {
	other := *u
	other.shape, other.size = shape, u.size/int(Cells(u.shape))*int(Cells(shape))
	return other
}

func (u *unitCodec) transposed() bool { return !slices.IsSorted(u.order) }

func (u *unitCodec) arrayOrder() []int { return slices.Sorted(slices.Values(u.order)) }

func (u *unitCodec) newBlock() *Block { return NewBlock(u.shape, u.cell.Size) }

// encode takes over a block from newBlock, and returns pooled bytes.
func (u *unitCodec) encode(b *Block) ([]byte, error) {
	if u.transposed() {
		stored := u.newBlock()
		transpose(stored, u.order, b, u.arrayOrder())
		b.Release()
		b = stored
	}
	if u.cell.Size == 0 {
		data, err := encodeItems(b.Items)
		if err != nil {
			return nil, err
		}
		return u.chain.encode(data)
	}
	data := b.Data
	u.swap.apply(data, u.cell.Size)
	if u.delta != nil {
		data = pool.Get(u.size)
		u.delta.encode(data, b.Data)
		b.Release()
	}
	return u.chain.encode(data)
}

func (u *unitCodec) decode(dst *Block, stored span) error {
	if !u.transposed() {
		return u.decodeAsStored(dst, stored)
	}
	b := u.newBlock()
	defer b.Release()
	if err := u.decodeAsStored(b, stored); err != nil {
		return err
	}
	transpose(dst, u.arrayOrder(), b, u.order)
	return nil
}

func (u *unitCodec) decodeAsStored(dst *Block, stored span) error {
	if u.cell.Size == 0 {
		data, err := u.chain.read(nil, stored, maxUnitSize)
		if err != nil {
			return err
		}
		return decodeItems(dst.Items, data)
	}
	target := slices.Clip(dst.Data) // what lies beyond may be the caller's other cells
	if u.delta != nil {
		target = pool.Get(u.size)
		defer pool.Put(target)
	}
	data, err := u.chain.read(target, stored, u.size)
	if err != nil {
		return err
	}
	if len(data) != u.size {
		return fault.Damaged.Errorf("the chunk holds %d bytes, and its shape and type need %d", len(data), u.size)
	}
	if u.delta != nil {
		u.delta.decode(dst.Data, data)
	} else if &data[0] != &dst.Data[0] {
		copy(dst.Data, data)
	}
	u.swap.apply(dst.Data, u.cell.Size)
	return nil
}

// encodeItems writes the form of vlen-utf8 and vlen-bytes: a count, then each item after its length.
func encodeItems(items [][]byte) ([]byte, error) {
	size := 4
	for _, item := range items {
		size += 4 + len(item)
	}
	if size > maxUnitSize {
		return nil, fault.Invalid.Errorf("the cells of one chunk take %d bytes, past the limit of 2 GiB: use smaller chunks", size)
	}
	data := binary.LittleEndian.AppendUint32(pool.Get(size)[:0], uint32(len(items)))
	return appendItems(data, items), nil
}

func decodeItems(dst [][]byte, data []byte) error {
	if len(data) < 4 || loadWord(data, 4) != uint64(len(dst)) {
		return fault.Damaged.Errorf("the chunk does not start with its count of %d cells", len(dst))
	}
	if _, ok := parseItems(dst[:0], len(dst), data[4:]); !ok {
		return fault.Damaged.Errorf("the chunk's %d bytes do not make %d cells of variable length", len(data), len(dst))
	}
	return nil
}
