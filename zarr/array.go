package zarr

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Array is what an array's document says about its chunks. It never changes.
type Array struct {
	Format int // 2 or 3
	Shape  []int64
	// Chunks is the grid of the stored chunks or shards, and Units that of the innermost chunks in them,
	// which are encoded on their own. Both are in the array's axes, and nil if the kind of grid is unknown.
	Chunks, Units *Grid
	Type          DataType
	// Fill is one little-endian cell. For a null fill value it is zero, empty or NaT.
	Fill []byte

	cell cellType
	// nullFill says that readers may disagree about an absent chunk, so none is left out.
	nullFill   bool
	keys       keyEncoding
	form       *Form // of the largest chunk
	unreadable error
}

// keyEncoding spells chunk keys. The zero one is unknown.
type keyEncoding struct {
	prefix    string // "c", or nothing
	separator byte
}

// Unreadable returns nil, or the codec, type or grid that keeps the array's cells from being read.
func (a *Array) Unreadable() error { return a.unreadable }

// Unmergeable returns nil, or why cells cannot be written: only whole encoded chunks can.
func (a *Array) Unmergeable() error { return cmp.Or(a.unreadable, a.form.inexact) }

// Quantize changes cells as storing them would. Doing it twice changes nothing more. Cells that equal
// the fill value stay, so that writing one cell never changes the unwritten ones beside it.
func (a *Array) Quantize(b *Block) {
	if a.form.droppedBits > 0 {
		roundBits(b.Data, a.Type.Size, a.form.droppedBits, loadWord(a.Fill, a.Type.Size))
	}
}

// CheckCells refuses cells that other readers would fail on.
func (a *Array) CheckCells(b *Block) error {
	switch a.cell.kind {
	case kindString:
		if i := slices.IndexFunc(b.Items, func(item []byte) bool { return !utf8.Valid(item) }); i >= 0 {
			return fault.Invalid.Errorf("cell %d is not valid UTF-8; use an array of bytes for binary data", i)
		}
	case 'b', 'U', kindStruct:
		for _, leaf := range a.cell.leaves() {
			if err := checkField(b, leaf); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkField(b *Block, f field) error {
	highest, bounded := map[byte]uint64{'b': 1, 'U': utf8.MaxRune}[f.kind]
	if !bounded || f.Size == b.ItemSize && isPlainlyValid(b.Data, f.kind) {
		return nil
	}
	word := wordSize(f.kind, f.Size)
	for start := f.offset; start < len(b.Data); start += b.ItemSize {
		for at := start; at < start+f.Size; at += word {
			if n := loadWord(b.Data[at:], word); n > highest {
				return fault.Invalid.Errorf("cell %d holds %#x, which is not valid in type %s", start/b.ItemSize, n, f.Name)
			}
		}
	}
	return nil
}

// isPlainlyValid checks booleans or UTF-32 text eight bytes at a time. It leaves rare characters to the exact check.
func isPlainlyValid(data []byte, kind byte) bool {
	var seen uint64
	le := binary.LittleEndian
	for ; len(data) >= 32; data = data[32:] {
		seen |= le.Uint64(data) | le.Uint64(data[8:]) | le.Uint64(data[16:]) | le.Uint64(data[24:])
	}
	for i, b := range data {
		seen |= uint64(b) << (i % 8 * 8)
	}
	if kind == 'b' {
		return seen&^0x0101010101010101 == 0
	}
	return seen&^0x000fffff000fffff == 0
}

// AppendChunkKey appends the key of a chunk, relative to the array.
func (a *Array) AppendChunkKey(dst []byte, coords []int64) []byte {
	if len(coords) == 0 {
		return append(dst, cmp.Or(a.keys.prefix, "0")...)
	}
	dst = append(dst, a.keys.prefix...)
	for axis, n := range coords {
		if axis > 0 || a.keys.prefix != "" {
			dst = append(dst, cmp.Or(a.keys.separator, '/'))
		}
		dst = strconv.AppendInt(dst, n, 10)
	}
	return dst
}

// ParseChunkKey is the inverse of [Array.AppendChunkKey]. It does not check bounds. If the key encoding
// is unknown, no key is a chunk's.
func (a *Array) ParseChunkKey(key string) (coords []int64, ok bool) {
	if a.keys.separator == 0 {
		return nil, false
	}
	coords = make([]int64, len(a.Shape))
	separator, rest := string(a.keys.separator), key
	if a.keys.prefix != "" {
		_, rest, _ = strings.Cut(key, separator)
	}
	for axis := range coords {
		var digits string
		digits, rest, _ = strings.Cut(rest, separator)
		n, err := strconv.ParseUint(digits, 10, 63)
		if err != nil {
			return nil, false
		}
		coords[axis] = int64(n)
	}
	var room [64]byte
	if string(a.AppendChunkKey(room[:0], coords)) != key {
		return nil, false
	}
	return coords, true
}
