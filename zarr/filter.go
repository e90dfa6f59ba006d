package zarr

import (
	"math"

	"github.com/zarrjournal/zarrjournal/fault"
)

var mantissaBits = map[int]int64{2: 10, 4: 23, 8: 52}

func inexactCodec(name, why string) error {
	return fault.Unsupported.Errorf("codec %q %s, so writing part of a chunk could change its other cells: write whole encoded chunks", name, why)
}

func (e *encoding) addBitround(c extension) error {
	t := e.unit.cell
	keep, ok := c.config.get("keepbits").natural(math.MaxInt32)
	switch {
	case !ok:
		return fault.Invalid.Errorf("keepbits of %q is %v, not a whole number", c.name, c.config.get("keepbits"))
	case t.kind != 'f':
		e.inexact = inexactCodec(c.name, "is not implemented for type "+t.Name)
	case e.droppedBits > 0:
		e.inexact = inexactCodec(c.name, "is there twice")
	default:
		e.droppedBits = int(max(mantissaBits[t.Size]-keep, 0))
	}
	return nil
}

// roundBits rounds the low bits off floats, to nearest and ties to even, except in cells equal to spared.
func roundBits(cells []byte, size, dropped int, spared uint64) {
	belowHalf := uint64(1)<<(dropped-1) - 1
	for ; len(cells) >= size; cells = cells[size:] {
		if bits := loadWord(cells, size); bits != spared {
			storeWord(cells, size, (bits+belowHalf+bits>>dropped&1)>>dropped<<dropped)
		}
	}
}

// delta stores the differences between neighbouring numbers of type from, as numbers of type to.
type delta struct{ from, to cellType }

func (e *encoding) addDelta(c extension) error {
	dtype, astype := c.config.get("dtype"), c.config.get("astype")
	if astype.isNull() {
		astype = dtype
	}
	from, _ := parseV2Type(dtype)
	to, _ := parseV2Type(astype)
	isInteger := func(t cellType) bool { return t.kind == 'i' || t.kind == 'u' }
	switch {
	case e.unit.delta != nil:
		return unsupportedCodec(c.name, " twice")
	case from.kind == 'f' && from.Name == to.Name:
		e.inexact = inexactCodec(c.name, "rounds floats and spreads NaN")
	case !isInteger(from) || !isInteger(to):
		return unsupportedCodec(c.name, " from "+dtype.String()+" to "+astype.String())
	case to.Size < from.Size:
		e.inexact = inexactCodec(c.name, "overflows when it stores "+from.Name+" as "+to.Name)
	}
	e.unit.delta = &delta{from, to}
	return nil
}

// widen returns an integer in 64 bits.
func (t *cellType) widen(word uint64) uint64 {
	if t.kind == 'i' {
		return uint64(signExtend(word, t.Size))
	}
	return word & (math.MaxUint64 >> (64 - 8*t.Size))
}

// encode fills dst, and spoils src. It is for integers only.
func (d *delta) encode(dst, src []byte) {
	from, to := d.from.Size, d.to.Size
	d.from.byteSwap(false).apply(src, from)
	var previous uint64
	for i := range len(src) / from {
		word := loadWord(src[i*from:], from)
		storeWord(dst[i*to:], to, d.from.widen(word-previous))
		previous = word
	}
	d.to.byteSwap(false).apply(dst, to)
}

// decode fills dst, and spoils src.
func (d *delta) decode(dst, src []byte) {
	from, to := d.from.Size, d.to.Size
	d.to.byteSwap(false).apply(src, to)
	var sum uint64
	for i := range len(src) / to {
		if word := loadWord(src[i*to:], to); d.to.kind == 'f' && i > 0 {
			sum = floatBits(floatOf(sum, to)+floatOf(word, to), to)
		} else {
			sum += d.to.widen(word)
		}
		storeWord(dst[i*from:], from, sum)
	}
	d.from.byteSwap(false).apply(dst, from)
}
