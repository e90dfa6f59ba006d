package decoding

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// reader returns a stored number as it is.
type reader func(cell []byte) Value

// readerOf returns the reader of a type of integers or floats, or nil.
func readerOf(kind string, attributes map[string]any) reader {
	switch {
	case strings.HasPrefix(kind, "float"):
		return readFloat
	case strings.HasPrefix(kind, "uint"), strings.HasPrefix(kind, "int") && attributes["_Unsigned"] == "true":
		return readUnsigned
	case strings.HasPrefix(kind, "int"):
		return readSigned
	}
	return nil
}

func bitsOf(cell []byte) uint64 {
	var word [8]byte
	copy(word[:], cell)
	return le.Uint64(word[:])
}

// fineBits are the bits of a 64-bit integer that a float64 may have no room for.
const fineBits = 1<<11 - 1

func readUnsigned(cell []byte) Value {
	n := bitsOf(cell)
	return Value{Text: strconv.FormatUint(n, 10), coarse: float64(n &^ fineBits), fine: float64(n & fineBits)}
}

func readSigned(cell []byte) Value {
	unused := 64 - 8*len(cell)
	n := int64(bitsOf(cell)) << unused >> unused
	return Value{Text: strconv.FormatInt(n, 10), coarse: float64(n &^ fineBits), fine: float64(n & fineBits)}
}

func readFloat(cell []byte) Value {
	switch len(cell) {
	case 2:
		return floatValue(float64(float16.Frombits(le.Uint16(cell)).Float32()), 2)
	case 4:
		return floatValue(float64(math.Float32frombits(le.Uint32(cell))), 4)
	}
	return floatValue(math.Float64frombits(le.Uint64(cell)), 8)
}

// narrow rounds to a float of some bytes.
func narrow(f float64, size int) float64 {
	switch size {
	case 2:
		return float64(float16.Fromfloat32(float32(f)).Float32())
	case 4:
		return float64(float32(f))
	}
	return f
}

// floatValue spells a float of some bytes with the fewest digits that tell it from its neighbours.
func floatValue(f float64, size int) Value {
	switch {
	case math.IsNaN(f):
		return Value{Text: "NaN", Blank: true}
	case math.IsInf(f, 0):
		return Value{Text: strings.TrimPrefix(strings.ToLower(fmt.Sprint(f)), "+"), Blank: true}
	}
	spelled, bits, format := f, 8*size, byte('f')
	if size == 2 { // strconv knows no float16
		bits = 64
		for digits := 1; digits == 1 || narrow(spelled, size) != f; digits++ {
			spelled = roundTo(f, 'g', digits)
		}
	}
	if magnitude := math.Abs(f); magnitude >= 1e16 || magnitude < 1e-4 && f != 0 {
		format = 'e'
	}
	return Value{Text: strconv.FormatFloat(spelled, format, -1, bits), coarse: f}
}

func roundTo(f float64, format byte, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, format, digits, 64), 64) // the text is a number
	return rounded
}

// Scaled returns n*scale + offset, without the digits that are only the arithmetic's rounding.
func Scaled(n, scale, offset float64) Value {
	const exactDigits = 15
	sum, largest := n*scale+offset, max(math.Abs(n*scale), math.Abs(offset))
	if largest > 0 && !math.IsInf(largest, 0) {
		sum = roundTo(sum, 'f', max(exactDigits-1-int(math.Floor(math.Log10(largest))), 0))
	}
	if sum == 0 {
		sum = 0 // not -0
	}
	return floatValue(sum, 8)
}

func decodeComplex(cell []byte) Value {
	re, im := readFloat(cell[:len(cell)/2]), readFloat(cell[len(cell)/2:])
	text := re.Text + "+" + im.Text + "j"
	if im.Text[0] == '-' {
		text = re.Text + im.Text + "j"
	}
	return Value{Text: text, Blank: re.Blank || im.Blank, coarse: min(math.Hypot(re.coarse, im.coarse), math.MaxFloat64)}
}

// decodeNumbers masks, then unpacks, and then reads dates, which is CF's order.
func (d *Decoder) decodeNumbers(read reader, size int, attributes map[string]any, marker []byte) {
	markers := markersOf(read, size, attributes)
	if marker != nil {
		markers = append(markers, read(marker).Text)
	}
	scale, scaled := numberOf(attributes["scale_factor"], 1)
	offset, shifted := numberOf(attributes["add_offset"], 0)
	calendar, _ := attributes["calendar"].(string)
	clock := parseClock(d.Units, calendar)
	if clock != nil {
		d.Units = ""
	}
	d.Decode = func(cell []byte) Value {
		v := read(cell)
		switch {
		case v.Blank:
			return v
		case slices.Contains(markers, v.Text):
			return Value{Text: "missing (stored as " + v.Text + ")", Blank: true}
		case clock != nil && v.Text == notATime:
			return Value{Text: "NaT", Blank: true}
		case scaled || shifted:
			v = Scaled(v.coarse+v.fine, scale, offset)
		}
		if clock != nil && !v.Blank {
			v.Text = clock.date(v.Text)
		}
		return v
	}
}

// listOf takes a single value for a list of one.
func listOf(attribute any) []any {
	if list, ok := attribute.([]any); ok {
		return list
	}
	return []any{attribute}
}

// numberOf reads an attribute that is one finite number, or else returns a default.
func numberOf(attribute any, otherwise float64) (_ float64, given bool) {
	if list := listOf(attribute); len(list) == 1 {
		number, _ := list[0].(json.Number)
		if f, err := number.Float64(); err == nil && !floatValue(f, 8).Blank {
			return f, true
		}
	}
	return otherwise, false
}

// markersOf returns the texts of the stored numbers that stand for a missing value.
func markersOf(read reader, size int, attributes map[string]any) (markers []string) {
	isFloat := read(slices.Repeat([]byte{0xff}, size)).Blank // those bits are a NaN
	for _, attribute := range slices.Concat(listOf(attributes["_FillValue"]), listOf(attributes["missing_value"])) {
		text := fmt.Sprint(attribute)
		f, err := strconv.ParseFloat(text, 64)
		// In Zarr 3, xarray writes a float's _FillValue as a float64 in base64.
		if packed, failure := base64.StdEncoding.DecodeString(text); err != nil && failure == nil && len(packed) == 8 {
			f, err = math.Float64frombits(le.Uint64(packed)), nil
		}
		switch {
		case err != nil:
		case isFloat:
			markers = append(markers, floatValue(narrow(f, size), size).Text)
		case f < 0 && attributes["_Unsigned"] == "true":
			markers = append(markers, read(le.AppendUint64(nil, uint64(int64(f)))[:size]).Text)
		case math.Abs(f) < 1<<53: // the integer may be spelled as a float
			markers = append(markers, strconv.FormatFloat(f, 'f', -1, 64))
		default:
			markers = append(markers, text)
		}
	}
	return markers
}
