package zarr

import "encoding/binary"

// byteSwap lists the parts of a cell that are stored big-endian.
type byteSwap []swappedPart

type swappedPart struct{ offset, size, word int }

// byteSwap returns the parts that the type says are big-endian, or all that have a byte order.
func (t cellType) byteSwap(all bool) byteSwap {
	var swap byteSwap
	for _, leaf := range t.leaves() {
		if word := wordSize(leaf.kind, leaf.Size); word > 1 && (all || leaf.bigEndian) {
			swap = append(swap, swappedPart{leaf.offset, leaf.Size, word})
		}
	}
	return swap
}

// apply converts cells in place, in either direction.
func (s byteSwap) apply(cells []byte, itemSize int) {
	for _, part := range s {
		if part.size == itemSize {
			swapWords(cells, part.word)
			continue
		}
		for at := part.offset; at < len(cells); at += itemSize {
			swapWords(cells[at:at+part.size], part.word)
		}
	}
}

func swapWords(data []byte, word int) {
	switch word {
	case 2:
		for ; len(data) >= 2; data = data[2:] {
			data[0], data[1] = data[1], data[0]
		}
	case 4:
		for ; len(data) >= 4; data = data[4:] {
			binary.LittleEndian.PutUint32(data, binary.BigEndian.Uint32(data))
		}
	case 8:
		for ; len(data) >= 8; data = data[8:] {
			binary.LittleEndian.PutUint64(data, binary.BigEndian.Uint64(data))
		}
	}
}

// loadWord reads a little-endian number of 1, 2, 4 or 8 bytes.
func loadWord(data []byte, size int) uint64 {
	switch size {
	case 1:
		return uint64(data[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(data))
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	}
	return binary.LittleEndian.Uint64(data)
}

func storeWord(data []byte, size int, word uint64) {
	switch size {
	case 1:
		data[0] = byte(word)
	case 2:
		binary.LittleEndian.PutUint16(data, uint16(word))
	case 4:
		binary.LittleEndian.PutUint32(data, uint32(word))
	default:
		binary.LittleEndian.PutUint64(data, word)
	}
}
