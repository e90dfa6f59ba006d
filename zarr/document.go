package zarr

import (
	"bytes"
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// IsDocument reports whether the last part of a key is the name of a metadata document.
func IsDocument(name string) bool {
	return name == V3Document || name == V2Array || name == V2Group || name == V2Attributes || name == V2Consolidated
}

// SameDocument reports whether two documents are equal as JSON, apart from a v3 group's consolidated
// metadata. What is not JSON is compared as bytes.
func SameDocument(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, errX := parseJSON(a)
	y, errY := parseJSON(b)
	if errX != nil || errY != nil {
		return false
	}
	if fields := x.object(); fields.get("node_type").text() == "group" {
		return fields.set(consolidatedField, nil).equal(y.object().set(consolidatedField, nil))
	}
	return x.equal(y)
}

// SameLayout reports whether two documents describe arrays whose stored chunks mean the same. They may
// differ in shape (but not rank), attributes, dimension names, compression level and spelling,
// and in how far a rectilinear grid lists its chunks.
func SameLayout(name string, a, b []byte) bool {
	x, errX := parseObject(a)
	y, errY := parseObject(b)
	return errX == nil && errY == nil && sameLayout(name, x, y)
}

func sameLayout(name string, x, y *object) bool {
	a, _ := parseArray(name, x)
	b, _ := parseArray(name, y)
	if same, known := CompareLayouts(a, b); known {
		return same
	}
	for _, field := range layoutFields {
		parsed := field == "dimension_separator" && a.keys.separator != 0 || field == "fill_value" && a.cell.kind != 0 ||
			field == gridField && a.Chunks != nil
		if !parsed && !agree(x.get(field), y.get(field)) {
			return false
		}
	}
	return true
}

// CompareLayouts is [SameLayout] for arrays that are parsed, or nil. Only the documents can tell if neither is readable.
func CompareLayouts(a, b *Array) (same, known bool) {
	if a == nil || b == nil || len(a.Shape) != len(b.Shape) || !a.Chunks.agrees(b.Chunks) ||
		a.Type != b.Type || a.keys != b.keys || !bytes.Equal(a.plainFill(), b.plainFill()) {
		return false, true
	}
	known = a.unreadable == nil || b.unreadable == nil
	return known && a.form.meaning == b.form.meaning, known
}

// plainFill returns the fill value without the payload of any NaN, which zarr-python drops when it saves.
func (a *Array) plainFill() []byte {
	fill := bytes.Clone(a.Fill)
	if a.cell.kind != 'f' && a.cell.kind != 'c' {
		return fill
	}
	size := wordSize(a.cell.kind, a.cell.Size)
	for word := range slices.Chunk(fill, size) {
		if f := floatOf(loadWord(word, size), size); math.IsNaN(f) {
			storeWord(word, size, floatBits(f, size))
		}
	}
	return fill
}

// agree compares settings whose meaning is unknown. One that only one side has is taken for a default.
func agree(x, y value) bool {
	switch {
	case x.isObject() && y.isObject():
		other := y.object()
		for name, v := range x.object().all() {
			if w := other.get(name); len(w) > 0 && !agree(v, w) {
				return false
			}
		}
		return true
	case x.isObject() || y.isObject():
		return x.extension().name == y.extension().name && !x.isNull() && !y.isNull()
	case (x.isList() || x.isNull()) && (y.isList() || y.isNull()):
		return slices.EqualFunc(slices.Collect(x.parts()), slices.Collect(y.parts()), agree)
	}
	return x.equal(y)
}

// WithShape returns an array's document with another shape of the same rank. A rectilinear grid
// gets the chunks that it lacks, and loses none.
func WithShape(doc []byte, shape []int64) ([]byte, error) {
	fields, err := parseObject(doc)
	if err != nil {
		return nil, err
	}
	before, err := parseShape(fields.get("shape"))
	if err != nil {
		return nil, err
	}
	if len(shape) != len(before) {
		return nil, fault.Invalid.Errorf("shape %v does not have the %d dimensions of shape %v", shape, len(before), before)
	}
	if _, err := parseShape(axesValue(shape)); err != nil {
		return nil, err
	}
	if err := growGrid(fields, shape); err != nil {
		return nil, err
	}
	return fields.set("shape", axesValue(shape)).document()
}
