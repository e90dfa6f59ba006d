package zarr

import (
	"errors"
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// layoutFields are the fields of an array's document, beside its shape, that give its chunks their meaning.
var layoutFields = []string{
	"zarr_format", "fill_value",
	"chunks", "dtype", "order", "filters", "compressor", "dimension_separator",
	"node_type", "data_type", gridField, "chunk_key_encoding", "codecs", "storage_transformers",
}

// ParseArray reads the document called name. It returns nil and no error if that describes no array.
// An unknown codec, type, grid or key encoding is no error: see [Array.Unreadable].
func ParseArray(name string, doc []byte) (*Array, error) {
	if !IsDocument(name) {
		return nil, nil
	}
	fields, err := parseObject(doc)
	if err != nil {
		return nil, err
	}
	return parseArray(name, fields)
}

func parseArray(name string, fields *object) (*Array, error) {
	a, parse := &Array{Format: 2}, (*Array).parseV2
	switch name {
	case V3Document:
		a.Format, parse = 3, (*Array).parseV3
	case V2Array, V2Group:
	default:
		return nil, nil
	}
	format := fields.get("zarr_format")
	if n, _ := format.natural(math.MaxInt64); n > 3 {
		return nil, fault.Unsupported.Errorf("zarr_format %v is not supported: only 2 and 3 are", format)
	} else if n != int64(a.Format) {
		return nil, fault.Invalid.Errorf("zarr_format is %v, and must be %d in %s", format, a.Format, name)
	}
	if name == V2Group || name == V3Document && isV3Group(fields) {
		return nil, nil
	}
	var err error
	if a.Shape, err = parseShape(fields.get("shape")); err != nil {
		return nil, err
	}
	if err := parse(a, fields); err != nil {
		return nil, err
	}
	return a, nil
}

func isV3Group(fields *object) bool {
	nodeType := fields.get("node_type")
	return nodeType.text() == "group" || nodeType.isNull() && fields.get("shape").isNull()
}

func parseShape(v value) ([]int64, error) {
	shape, err := v.axes("shape")
	if err == nil && Cells(shape) == math.MaxInt64 {
		return nil, fault.Invalid.Errorf("shape %v has too many cells: the limit is 2^63-2", shape)
	}
	return shape, err
}

// refuse records the first reason why the array cannot be read.
func (a *Array) refuse(reason error) {
	if a.unreadable == nil {
		a.unreadable = reason
	}
}

func (a *Array) parseV2(fields *object) error {
	if err := a.setRegularChunks(fields.get("chunks")); err != nil {
		return err
	}
	a.setKeys("", fields.get("dimension_separator").textOr("."))
	filters, ok := fields.get("filters").list(maxCodecs)
	if !ok && !fields.get("filters").isNull() {
		return fault.Invalid.Errorf("filters %v is not a list of at most %d codecs", fields.get("filters"), maxCodecs)
	}
	if compressor := fields.get("compressor"); !compressor.isNull() {
		filters = append(filters, compressor)
	}
	codecs := make([]extension, len(filters))
	for i, filter := range filters {
		config := filter.object()
		codecs[i] = extension{config.get("id").textOr(filter.String()), config.set("id", nil)}
	}
	order := fields.get("order").textOr("C")
	if order != "C" && order != "F" {
		return fault.Invalid.Errorf(`order is %v, and must be "C" or "F"`, fields.get("order"))
	}
	parseType := parseV2Type
	if fields.get("dtype").text() == "|O" && len(codecs) > 0 {
		// The first codec says what the objects are.
		if name, ok := variableLengthCodecs[codecs[0].name]; ok {
			parseType = func(value) (cellType, bool) { return namedType(name) }
		} else {
			a.refuse(unsupportedCodec(codecs[0].name, ""))
		}
	}
	if err := a.setType("dtype", fields, parseType); err != nil {
		return err
	}
	return a.setEncoding(func(e *encoding) error { return e.parseV2(codecs, order == "F") })
}

func (a *Array) parseV3(fields *object) error {
	if nodeType := fields.get("node_type"); nodeType.text() != "array" {
		return fault.Invalid.Errorf(`node_type is %v, and must be "array" or "group"`, nodeType)
	}
	for _, name := range []string{gridField, "chunk_key_encoding", "codecs"} {
		if fields.get(name).isNull() {
			return fault.Invalid.Errorf("the array's document lacks %s", name)
		}
	}
	if err := a.parseV3Grid(fields.get(gridField)); err != nil {
		return err
	}
	switch keys := fields.get("chunk_key_encoding").extension(); keys.name {
	case "default":
		a.setKeys("c", keys.config.get("separator").textOr("/"))
	case "v2":
		a.setKeys("", keys.config.get("separator").textOr("."))
	default:
		a.refuse(fault.Unsupported.Errorf("chunk key encoding %q is not supported", keys.name))
	}
	a.refuseExtensions(fields)
	if err := a.setType("data_type", fields, parseV3Type); err != nil {
		return err
	}
	return a.setEncoding(func(e *encoding) error {
		e.stretchable, _ = fields.get(gridField).extension().config.get("chunk_shape").axes("")
		return e.parseV3(fields.get("codecs"))
	})
}

// refuseExtensions honours the rule that a v3 reader must understand every field that does not say otherwise.
func (a *Array) refuseExtensions(fields *object) {
	transformers := fields.get("storage_transformers")
	if _, empty := transformers.list(0); !empty && !transformers.isNull() {
		a.refuse(fault.Unsupported.Errorf("storage transformers %v are not supported", transformers))
	}
	for name, v := range fields.all() {
		known := slices.Contains(layoutFields, name) || name == "shape" || name == "attributes" || name == "dimension_names"
		if !known && string(v.object().get("must_understand")) != "false" {
			a.refuse(fault.Unsupported.Errorf(`field %q is not supported, and does not say "must_understand": false`, name))
		}
	}
}

func (a *Array) setKeys(prefix, separator string) {
	if separator != "." && separator != "/" {
		a.refuse(fault.Unsupported.Errorf("chunk key separator %q is not supported", separator))
		return
	}
	a.keys = keyEncoding{prefix, separator[0]}
}

func (a *Array) setType(name string, fields *object, parse func(value) (cellType, bool)) error {
	spelled, fill := fields.get(name), fields.get("fill_value")
	if spelled.isNull() {
		return fault.Invalid.Errorf("the array's document lacks %s", name)
	}
	t, ok := parse(spelled)
	if !ok {
		a.Type.Name = value(spelled.extension().name).String()
		a.refuse(unsupportedType(spelled))
		return nil
	}
	a.cell, a.Type = t, t.DataType
	// zarr-python 2 and 3 disagree on what the number 0 means for cells of variable length.
	a.nullFill = fill.isNull() || t.Size == 0 && !fill.isString() && !fill.isList()
	if a.Fill, ok = t.parseFill(fill); !ok {
		a.refuse(fault.Unsupported.Errorf("fill_value %v is not a value of type %s", fill, t.Name))
	}
	return nil
}

// setEncoding parses the codecs. An array that cannot be read gets a form too, which knows only shapes.
func (a *Array) setEncoding(parse func(*encoding) error) error {
	e := newEncoding(a.cell, a.Chunks.Largest())
	if a.form = a.newForm(e); a.unreadable != nil {
		return nil //nolint:nilerr // an array that cannot be read still parses
	}
	err := parse(&e)
	if errors.Is(err, fault.Unsupported) {
		a.refuse(err)
		return nil
	}
	if err != nil {
		return err
	}
	if a.form = a.newForm(e); len(e.shards) == 0 {
		return nil
	}
	a.Units = a.form.Units
	return e.shards[0].checkFits(a.Chunks)
}
