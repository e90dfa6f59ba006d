package zarr

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// xarray keeps two facts in other places in each format. In format 2 the names of the dimensions are an attribute,
// and the fill value marks missing cells. In format 3 the names are a field, and an attribute marks missing cells.
const (
	v2NamesAttribute   = "_ARRAY_DIMENSIONS"
	v3NamesField       = "dimension_names"
	v3MissingAttribute = "_FillValue"
)

func (n *arrayNode) spelledNames() value {
	if n.Format == 2 {
		return n.attributes.get(v2NamesAttribute)
	}
	return n.fields.get(v3NamesField)
}

func (n *arrayNode) dimensionNames() []string {
	items, ok := n.spelledNames().list(MaxDimensions)
	if !ok || len(items) != len(n.Shape) || slices.ContainsFunc(items, func(v value) bool { return !v.isString() && !v.isNull() }) {
		return nil
	}
	names := make([]string, len(items))
	for axis, item := range items {
		names[axis] = item.textOr("")
	}
	return names
}

// isVariable reports whether xarray can read the array: it lies in a group, and has a name for each dimension.
func (n *arrayNode) isVariable() bool {
	return n.folder != "." && (n.names != nil || n.Format == 3 && len(n.Shape) == 0) && !slices.Contains(n.names, "")
}

// inOtherFormat returns the array's fields in the format that it does not have, all but its chunks and codecs.
// It changes the attributes to go with them.
func (n *arrayNode) inOtherFormat() *object {
	if n.Format == 2 {
		return n.inFormat3()
	}
	fill := n.cell.respellFill(n.Fill, 2)
	if n.isVariable() {
		n.attributes.set(v2NamesAttribute, value("[]"))
		if missing, ok := n.cell.parseMissing(n.attributes.get(v3MissingAttribute)); ok {
			fill = n.cell.respellFill(missing, 2)
			n.attributes.set(v3MissingAttribute, nil)
		} else if !n.cell.isNotANumber(n.Fill) {
			fill = value("null") // any other would hide the cells that equal it
		}
	}
	if n.names != nil {
		n.attributes.set(v2NamesAttribute, n.spelledNames())
	}
	fields, _ := newNode(2)
	return fields.set("shape", axesValue(n.Shape)).set("dtype", n.cell.spell(2)).set("fill_value", fill).
		set("order", quote("C")).set("dimension_separator", quote("."))
}

func (n *arrayNode) inFormat3() *object {
	fields, _ := newNode(3)
	fields.set("node_type", quote("array")).set("shape", axesValue(n.Shape)).set("data_type", n.cell.spell(3)).
		set("fill_value", n.cell.respellFill(n.Fill, 3)).set("chunk_key_encoding", spellExtension("default", `"separator": "/"`))
	if n.isVariable() {
		if !n.fields.get("fill_value").isNull() {
			n.attributes.set(v3MissingAttribute, n.cell.spellMissing(n.Fill))
		}
		for name := range n.attributes.all() {
			if strings.HasPrefix(strings.ToLower(name), "_nc") { // netCDF's notes on format 2, which xarray hides only there
				n.attributes.set(name, nil)
			}
		}
	}
	if n.names != nil {
		fields.set(v3NamesField, n.spelledNames())
		n.attributes.set(v2NamesAttribute, nil)
	}
	return fields
}

// respellFill is spellFill without the padding of a byte string, which zarr-python would take for part of the value.
func (t cellType) respellFill(cell []byte, format int) value {
	if t.kind == 'S' {
		cell = bytes.TrimRight(cell, "\x00")
	}
	return t.spellFill(cell, format)
}

// isNotANumber reports whether a cell is NaN or NaT, and so missing whatever marks missing cells.
func (t cellType) isNotANumber(cell []byte) bool {
	switch t.kind {
	case 'f':
		return math.IsNaN(floatOf(loadWord(cell, t.Size), t.Size))
	case 'M', 'm':
		return loadWord(cell, t.Size) == notATime
	}
	return false
}

// spellMissing returns a cell as xarray reads it from the attribute for missing cells, or nil if it cannot.
func (t cellType) spellMissing(cell []byte) value {
	double := func(word []byte) value {
		bits := math.Float64bits(floatOf(loadWord(word, len(word)), len(word)))
		return quote(base64.StdEncoding.EncodeToString(binary.LittleEndian.AppendUint64(nil, bits)))
	}
	switch t.kind {
	case 'f':
		return double(cell)
	case 'c':
		return listOf(double(cell[:t.Size/2]), double(cell[t.Size/2:]))
	case 'b', 'i', 'u', 'U', kindString:
		return t.spellFill(cell, 3)
	case 'S':
		if text := bytes.TrimRight(cell, "\x00"); !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf }) {
			return quote(string(text))
		}
	}
	return nil
}

// parseMissing is the inverse of spellMissing. It also reads plain numbers, as other writers give them.
func (t cellType) parseMissing(v value) (cell []byte, ok bool) {
	double := func(word []byte, v value) bool {
		raw, _ := parseBytes(v)
		if len(raw) != 8 {
			return parseFloat(word, v)
		}
		storeWord(word, len(word), floatBits(floatOf(loadWord(raw, 8), 8), len(word)))
		return true
	}
	cell = make([]byte, t.Size)
	switch parts, _ := v.list(2); {
	case v.isNull():
		return nil, false
	case t.kind == 'f':
		return cell, double(cell, v)
	case t.kind == 'c' && len(parts) == 2:
		return cell, double(cell[:t.Size/2], parts[0]) && double(cell[t.Size/2:], parts[1])
	case t.kind == 'S':
		copy(cell, v.text())
		return cell, v.isString()
	}
	return t.parseFill(v)
}
