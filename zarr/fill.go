package zarr

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

const notATime = 1 << 63

// parseFill returns the little-endian cell that a fill value stands for, and whether it stands for one.
// Where the specifications are silent or stricter, it reads what zarr-python reads.
func (t cellType) parseFill(v value) ([]byte, bool) {
	cell := make([]byte, t.Size)
	isTime := t.kind == 'M' || t.kind == 'm'
	if isTime && (v.isNull() || v.text() == "NaT") {
		storeWord(cell, t.Size, notATime)
		return cell, true
	}
	if v.isNull() {
		return cell, true
	}
	switch t.kind {
	case 'b', 'i', 'u', 'M', 'm':
		return cell, t.parseInteger(cell, v)
	case 'f':
		return cell, parseFloat(cell, v)
	case 'c':
		if parts, _ := v.list(2); len(parts) == 2 {
			return cell, parseFloat(cell[:t.Size/2], parts[0]) && parseFloat(cell[t.Size/2:], parts[1])
		}
		return cell, parseFloat(cell[:t.Size/2], v)
	case kindString:
		_, isNumber := v.float()
		return []byte(v.text()), v.isString() || isNumber
	}
	switch {
	case string(v) == "0": // zarr-python 2's default, for any type
		return cell, true
	case t.kind == 'U':
		runes := []rune(v.text())
		for i, r := range runes[:min(len(runes), t.Size/4)] {
			storeWord(cell[4*i:], 4, uint64(r))
		}
		return cell, v.isString()
	case t.kind == kindStruct && v.isObject():
		return cell, t.parseFields(cell, v.object())
	}
	raw, ok := parseBytes(v)
	if t.kind == kindBytes {
		return raw, ok
	}
	copy(cell, raw)
	t.byteSwap(false).apply(cell, t.Size)
	return cell, ok && (t.kind != kindStruct || len(raw) == t.Size)
}

func (t cellType) parseInteger(cell []byte, v value) bool {
	n, ok := v.integer()
	if !ok {
		return false
	}
	bits := 8 * t.Size
	if t.kind == 'b' {
		bits = 1
	}
	if t.kind == 'u' || t.kind == 'b' {
		storeWord(cell, t.Size, n.Uint64())
		return n.Sign() >= 0 && n.BitLen() <= bits
	}
	storeWord(cell, t.Size, uint64(n.Int64()))
	return n.IsInt64() && n.Int64()>>(bits-1) == n.Int64()>>63
}

func (t cellType) parseFields(cell []byte, values *object) bool {
	for _, f := range t.fields {
		part, ok := f.parseFill(values.get(f.name))
		if !ok {
			return false
		}
		copy(cell[f.offset:], part)
	}
	return true
}

// parseBytes reads base64 or a list of bytes.
func parseBytes(v value) ([]byte, bool) {
	if v.isString() {
		raw, err := base64.StdEncoding.DecodeString(v.text())
		return raw, err == nil
	}
	if !v.isList() {
		return nil, false
	}
	var raw []byte
	for item := range v.parts() {
		b, ok := item.natural(math.MaxUint8)
		if !ok {
			return nil, false
		}
		raw = append(raw, byte(b))
	}
	return raw, true
}

func parseFloat(cell []byte, v value) bool {
	digits, isHex := strings.CutPrefix(v.text(), "0x")
	if !isHex {
		f, ok := v.float()
		storeWord(cell, len(cell), floatBits(f, len(cell)))
		return ok
	}
	bits, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || len(digits) != 4 && len(digits) != 8 && len(digits) != 16 {
		return false
	}
	if size := len(digits) / 2; size != len(cell) {
		bits = floatBits(floatOf(bits, size), len(cell))
	}
	storeWord(cell, len(cell), bits)
	return true
}

// floatBits rounds to a float of size bytes. Any NaN becomes the one that Zarr calls "NaN".
func floatBits(f float64, size int) uint64 {
	if math.IsNaN(f) {
		f = math.Float64frombits(0x7ff8 << 48)
	}
	if size == 8 {
		return math.Float64bits(f)
	}
	single := float32(f)
	bits := math.Float32bits(single)
	if size == 4 {
		return uint64(bits)
	}
	// Rounding to odd first keeps the second rounding from seeing a false tie.
	if wide := math.Abs(float64(single)); bits&1 == 0 && wide < math.Abs(f) {
		bits++
	} else if bits&1 == 0 && wide > math.Abs(f) {
		bits--
	}
	return uint64(float16.Fromfloat32(math.Float32frombits(bits)).Bits())
}

func floatOf(bits uint64, size int) float64 {
	switch size {
	case 2:
		return float64(float16.Frombits(uint16(bits)).Float32())
	case 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// spellFill returns a cell in the spelling that the specifications prefer.
func (t cellType) spellFill(cell []byte, format int) value {
	switch t.kind {
	case 'b':
		return strconv.AppendBool(nil, cell[0] != 0)
	case 'u':
		return strconv.AppendUint(nil, loadWord(cell, t.Size), 10)
	case 'i', 'M', 'm':
		return strconv.AppendInt(nil, signExtend(loadWord(cell, t.Size), t.Size), 10)
	case 'f':
		return spellFloat(cell, format)
	case 'c':
		return listOf(spellFloat(cell[:t.Size/2], format), spellFloat(cell[t.Size/2:], format))
	case kindString:
		return quote(string(cell))
	case 'U':
		runes := make([]rune, t.Size/4)
		for i := range runes {
			runes[i] = rune(loadWord(cell[4*i:], 4))
		}
		return quote(strings.TrimRight(string(runes), "\x00"))
	}
	if t.kind == kindStruct && format == 3 {
		var values object
		for _, f := range t.fields {
			values.set(f.name, f.spellFill(cell[f.offset:][:f.Size], format))
		}
		return values.render(1)
	}
	return quote(base64.StdEncoding.EncodeToString(cell))
}

func spellFloat(cell []byte, format int) value {
	bits := loadWord(cell, len(cell))
	switch f := floatOf(bits, len(cell)); {
	case math.IsInf(f, 1):
		return quote("Infinity")
	case math.IsInf(f, -1):
		return quote("-Infinity")
	case math.IsNaN(f) && (format == 2 || bits == floatBits(f, len(cell))):
		return quote("NaN")
	case math.IsNaN(f):
		return quote(fmt.Sprintf("0x%0*x", 2*len(cell), bits))
	default:
		text := strconv.FormatFloat(f, 'g', -1, 64)
		if !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return value(text)
	}
}

func signExtend(word uint64, size int) int64 {
	unused := 64 - 8*size
	return int64(word<<unused) >> unused
}
