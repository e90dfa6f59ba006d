// Package decoding says what an array's cells mean: it applies the CF attributes as xarray does, and
// spells each value so that no digit is lost. An attribute that makes no sense is left unapplied.
package decoding

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	// A cell of text is cut to maxText characters, and one of more than maxCell bytes is not read.
	maxText = 120
	maxCell = 4096
)

var le = binary.LittleEndian

// Value is a decoded cell.
type Value struct {
	Text string
	// Blank says that the value has no place on a colour scale: it is NaN, NaT, infinite or marked as missing.
	Blank bool
	// The value's place on a colour scale is coarse + fine. One float64 could not tell large integers apart.
	coarse, fine float64
}

// Above returns half of how far the value lies above another. The whole could overflow.
func (v Value) Above(other Value) float64 {
	return (v.coarse/2 - other.coarse/2) + (v.fine-other.fine)/2
}

// Scale is what the places of values stand for.
type Scale string

// The scales.
const (
	ByValue     Scale = "value"
	ByMagnitude Scale = "magnitude" // of complex numbers
	ByIdentity  Scale = "identity"  // equal texts share a place, and the order means nothing
)

// Decoder decodes the cells of one array.
type Decoder struct {
	Decode func(cell []byte) Value
	// Units follow a value that is not blank. Dates have none.
	Units string
	Scale Scale
}

// New returns the decoder for a type and attributes, which are as [zarr.Attributes] returns them.
// marker, unless it is nil, is one more cell that stands for a missing value.
func New(t zarr.DataType, attributes map[string]any, marker []byte) (*Decoder, error) {
	d := &Decoder{Scale: ByValue}
	d.Units, _ = attributes["units"].(string)
	kind, unit, _ := strings.Cut(strings.TrimSuffix(t.Name, "]"), "[")
	switch read := readerOf(kind, attributes); {
	case read != nil:
		d.decodeNumbers(read, t.Size, attributes, marker)
	case kind == "bool":
		d.Decode = func(cell []byte) Value {
			return Value{Text: []string{"False", "True"}[min(cell[0], 1)], coarse: float64(cell[0])}
		}
	case kind == "complex64" || kind == "complex128":
		d.Decode, d.Scale = decodeComplex, ByMagnitude
	case kind == "datetime64" || kind == "timedelta64":
		d.decodeNumPyTimes(kind == "datetime64", unit)
	case t.Size <= maxCell && (kind == "string" || kind == "bytes" || t.Name[0] == 'S' || t.Name[0] == 'U'):
		d.Decode, d.Scale = func(cell []byte) Value { return decodeText(kind[0], cell) }, ByIdentity
	default:
		return nil, fault.Unsupported.Errorf("cells of type %s have no picture", t.Name)
	}
	if d.Units == "1" { // CF's way to say that there are none
		d.Units = ""
	}
	return d, nil
}

// OnScale returns what a colour scale says at a value's place.
func (d *Decoder) OnScale(v Value) string {
	if d.Scale == ByMagnitude {
		const digits = 7 // all that a complex64 has
		return floatValue(roundTo(v.coarse, 'g', digits), 8).Text
	}
	return v.Text
}

func decodeText(kind byte, cell []byte) Value {
	if kind == 'U' {
		var encoded []byte
		for ; len(cell) > 0; cell = cell[4:] {
			encoded = utf8.AppendRune(encoded, rune(le.Uint32(cell)))
		}
		cell = encoded
	}
	if kind == 'U' || kind == 'S' {
		cell = bytes.TrimRight(cell, "\x00")
	}
	text := fmt.Sprintf("%.*s", maxText, cell)
	if len(text) < len(cell) {
		text += "…"
	}
	return Value{Text: strconv.QuoteToGraphic(text), coarse: float64(crc32.ChecksumIEEE(cell))}
}
