// Package shuffle regroups the bytes or bits of fixed-size cells, as Blosc and HDF5 do before
// compressing. Source and destination have one length and must not overlap. Bytes past the last
// whole cell are copied.
package shuffle

import "encoding/binary"

// tileCells is how many cells the portable loops handle at a time, so as to stay in the cache.
const tileCells = 1024

// Bytes writes the first byte of every cell, then the second of every cell, and so on.
func Bytes(dst, src []byte, size int) {
	cells := copyRest(dst, src, size)
	splitPortable(dst, src, size, splitVector(dst, src, size, cells), cells)
}

// UndoBytes reverses [Bytes].
func UndoBytes(dst, src []byte, size int) {
	cells := copyRest(dst, src, size)
	joinPortable(dst, src, size, joinVector(dst, src, size, cells), cells)
}

// Bits writes the lowest bit of every cell, then the next, and so on. As in Blosc 1, a number of
// cells that is no multiple of 8 is only copied. The scratch space is as long as src.
func Bits(dst, src, scratch []byte, size int) {
	cells := len(src) / size
	if cells%8 != 0 {
		copy(dst, src)
		return
	}
	end := cells * size
	Bytes(scratch[:end], src[:end], size)
	transpose(scratch[:end])
	for at := 0; at < end; at += cells {
		Bytes(dst[at:at+cells], scratch[at:at+cells], 8)
	}
	copy(dst[end:], src[end:])
}

// UndoBits reverses [Bits].
func UndoBits(dst, src, scratch []byte, size int) {
	cells := len(src) / size
	if cells%8 != 0 {
		copy(dst, src)
		return
	}
	end := cells * size
	for at := 0; at < end; at += cells {
		UndoBytes(scratch[at:at+cells], src[at:at+cells], 8)
	}
	transpose(scratch[:end])
	UndoBytes(dst[:end], scratch[:end], size)
	copy(dst[end:], src[end:])
}

// copyRest copies the bytes that stay in place, and returns the number of cells left to regroup.
func copyRest(dst, src []byte, size int) (cells int) {
	if size > 1 {
		cells = len(src) / size
	}
	copy(dst[cells*size:len(src)], src[cells*size:])
	return cells
}

func splitPortable(dst, src []byte, size, from, cells int) {
	for ; from < cells; from += tileCells {
		for b := range size {
			plane, at := dst[b*cells+from:b*cells+min(from+tileCells, cells)], from*size+b
			for i := range plane {
				plane[i] = src[at]
				at += size
			}
		}
	}
}

func joinPortable(dst, src []byte, size, from, cells int) {
	for ; from < cells; from += tileCells {
		for b := range size {
			at := from*size + b
			for _, v := range src[b*cells+from : b*cells+min(from+tileCells, cells)] {
				dst[at] = v
				at += size
			}
		}
	}
}

// transpose treats each 8 bytes as a square of bits, and mirrors it in its diagonal.
func transpose(data []byte) {
	transposePortable(data[transposeVector(data):])
}

func transposePortable(data []byte) {
	for ; len(data) >= 8; data = data[8:] {
		x := binary.LittleEndian.Uint64(data)
		x = swapBits(x, 7, 0x00aa00aa00aa00aa)
		x = swapBits(x, 14, 0x0000cccc0000cccc)
		x = swapBits(x, 28, 0x00000000f0f0f0f0)
		binary.LittleEndian.PutUint64(data, x)
	}
}

// swapBits exchanges the bits in mask with those that are distance places higher.
func swapBits(x uint64, distance uint, mask uint64) uint64 {
	differ := (x ^ x>>distance) & mask
	return x ^ differ ^ differ<<distance
}
