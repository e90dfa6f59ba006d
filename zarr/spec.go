package zarr

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Spec describes a new array.
type Spec struct {
	// Format is 2 or 3; 0 means 3.
	Format int
	// With Shards, which needs format 3, Chunks is the shape of the chunks within a shard.
	Shape, Chunks, Shards []int64
	// ChunkLengths makes the grid rectilinear, which needs format 3. On each axis where it is not nil, it
	// lists the lengths of the stored chunks (of the shards, if there are any), in place of that axis's one length.
	ChunkLengths [][]int64
	// DataType is the Name of a [DataType].
	DataType string
	// Fill is nil for zero, a Go number or bool, a []byte for a type of bytes, or a string in any of
	// Zarr's spellings, such as "NaN", "7" or "0x7fc00000". The type must be able to hold it.
	Fill any
	// Compressor is "zstd" (the default), "gzip", "blosc" or "none".
	Compressor string
	// Level is the compressor's level; 0 means its default.
	Level          int
	Attributes     map[string]any
	DimensionNames []string
}

// Documents returns the array's documents by name: zarr.json, or .zarray and .zattrs.
func (s Spec) Documents() (map[string][]byte, error) {
	fields, err := newNode(s.Format)
	if err != nil {
		return nil, err
	}
	s.Format = cmp.Or(s.Format, 3)
	if err := s.checkShapes(); err != nil {
		return nil, err
	}
	t, err := s.cellType()
	if err != nil {
		return nil, err
	}
	fill, err := s.fill(t)
	if err != nil {
		return nil, err
	}
	compressor, err := s.compressor(t)
	if err != nil {
		return nil, err
	}
	fields.set("shape", axesValue(s.Shape)).set("fill_value", fill)
	name, describe := V3Document, s.describeV3
	if s.Format == 3 {
		grid, err := s.grid()
		if err != nil {
			return nil, err
		}
		fields.set(gridField, grid.spell())
	} else {
		name, describe = V2Array, s.describeV2
		if len(s.DimensionNames) > 0 {
			attributes := map[string]any{v2Dimensions: s.DimensionNames}
			maps.Copy(attributes, s.Attributes)
			s.Attributes = attributes
		}
	}
	describe(fields, t, compressor)
	array, err := parseArray(name, fields)
	if err != nil {
		return nil, err
	}
	if array.unreadable != nil {
		return nil, array.unreadable
	}
	return nodeDocuments(name, fields, s.Attributes)
}

// GroupDocuments returns a new group's documents by name. Format 0 means 3.
func GroupDocuments(format int, attributes map[string]any) (map[string][]byte, error) {
	fields, err := newNode(format)
	if err != nil {
		return nil, err
	}
	if format == 2 {
		return nodeDocuments(V2Group, fields, attributes)
	}
	return nodeDocuments(V3Document, fields.set("node_type", quote("group")), attributes)
}

func newNode(format int) (*object, error) {
	if format = cmp.Or(format, 3); format != 2 && format != 3 {
		return nil, fault.Invalid.Errorf("there is no Zarr format %d: use 2 or 3", format)
	}
	return new(object).set("zarr_format", fmt.Append(nil, format)), nil
}

func nodeDocuments(name string, fields *object, attributes map[string]any) (map[string][]byte, error) {
	text, err := json.Marshal(attributes)
	if err != nil {
		return nil, fault.Invalid.Errorf("the attributes are not JSON: %w", err)
	}
	documents, members := map[string][]byte{}, value(text).object()
	if name == V3Document {
		fields.set("attributes", members.render(1))
	} else if documents[V2Attributes], err = members.document(); err != nil {
		return nil, err
	}
	if documents[name], err = fields.document(); err != nil {
		return nil, err
	}
	return documents, nil
}

func (s Spec) checkShapes() error {
	switch rank := len(s.Shape); {
	case len(s.Chunks) != rank:
		return fault.Invalid.Errorf("chunk shape %v does not fit the %d dimensions of shape %v", s.Chunks, rank, s.Shape)
	case slices.Contains(s.Chunks, 0) || slices.Contains(s.Shards, 0):
		return fault.Invalid.Errorf("chunks and shards must be at least 1 long on each axis")
	case len(s.Shards) > 0 && s.Format == 2:
		return fault.Invalid.Errorf("Zarr format 2 has no shards: use format 3")
	case len(s.ChunkLengths) > 0 && s.Format == 2:
		return fault.Invalid.Errorf("Zarr format 2 has no rectilinear grids: use format 3")
	case len(s.ChunkLengths) > 0 && len(s.ChunkLengths) != rank:
		return fault.Invalid.Errorf("%d lists of chunk lengths do not fit the %d dimensions of shape %v", len(s.ChunkLengths), rank, s.Shape)
	case len(s.DimensionNames) > 0 && len(s.DimensionNames) != rank:
		return fault.Invalid.Errorf("dimension names %q do not fit the %d dimensions of shape %v", s.DimensionNames, rank, s.Shape)
	}
	return nil
}

// grid returns the grid of the stored chunks.
func (s Spec) grid() (*Grid, error) {
	stored := s.Chunks
	if len(s.Shards) > 0 {
		stored = s.Shards
	}
	if len(s.ChunkLengths) != len(stored) {
		return RegularGrid(stored), nil
	}
	axes := RegularGrid(stored).Runs()
	for axis, list := range s.ChunkLengths {
		if list != nil {
			axes[axis] = nil
		}
		for _, length := range list {
			axes[axis] = append(axes[axis], Run{length, 1})
		}
	}
	return NewGrid(axes)
}

func (s Spec) cellType() (cellType, error) {
	t, ok := namedType(s.DataType)
	if fields, err := parseJSON([]byte(s.DataType)); err == nil {
		t, ok = parseStruct(fields, parseV2Type)
	}
	if !ok || len(t.byteSwap(false)) > 0 {
		return t, fault.Invalid.Errorf("there is no data type %q: use a name such as int32, float64, bool, string or datetime64[s]", s.DataType)
	}
	return t, nil
}

func (s Spec) fill(t cellType) (value, error) {
	var given value
	switch fill := s.Fill.(type) {
	case nil:
		return t.spellFill(make([]byte, t.Size), s.Format), nil
	case string:
		given = quote(fill)
	case float32:
		given = fmt.Append(nil, float64(fill))
	case float64:
		given = fmt.Append(nil, fill)
	case complex64:
		given = fmt.Appendf(nil, "[%v, %v]", float64(real(fill)), float64(imag(fill)))
	case complex128:
		given = fmt.Appendf(nil, "[%v, %v]", real(fill), imag(fill))
	default:
		given, _ = json.Marshal(fill) // what fails leaves nothing, and is refused below
	}
	cell, ok := t.parseFill(given)
	if !ok || len(given) == 0 || t.distorts(given, cell) {
		return nil, fault.Invalid.Errorf("type %s cannot hold the fill value %v", t.Name, s.Fill)
	}
	return t.spellFill(cell, s.Format), nil
}

// distorts reports whether a fill value became cell only by overflow or truncation, as readers allow.
func (t cellType) distorts(given value, cell []byte) bool {
	switch t.kind {
	case 'f', 'c':
		size := wordSize(t.kind, t.Size)
		for word := range slices.Chunk(cell, size) {
			text := strings.ToLower(given.text())
			if math.IsInf(floatOf(loadWord(word, size), size), 0) && !strings.Contains(text, "inf") && !strings.Contains(text, "0x") {
				return true
			}
		}
	case 'U':
		return utf8.RuneCountInString(given.text()) > t.Size/4
	case 'S', 'V':
		raw, _ := parseBytes(given)
		return len(raw) > t.Size
	}
	return false
}

// compressor returns the compressor as the format spells it, or nil.
func (s Spec) compressor(t cellType) (value, error) {
	const usualLevel = 5
	name, lowest, highest := cmp.Or(s.Compressor, "zstd"), 0, 9
	var settings string
	switch level := cmp.Or(s.Level, usualLevel); {
	case name == "none":
		return nil, nil
	case name == "zstd":
		settings, lowest, highest = fmt.Sprintf(`"level": %d`, s.Level), -(1 << 17), 22
		if s.Format == 3 {
			settings += `, "checksum": false`
		}
	case name == "gzip":
		settings = fmt.Sprintf(`"level": %d`, level)
	case name == "blosc" && s.Format == 2:
		settings = fmt.Sprintf(`"cname": "lz4", "clevel": %d, "shuffle": 1, "blocksize": 0`, level)
	case name == "blosc":
		settings = fmt.Sprintf(`"typesize": %d, "cname": "lz4", "clevel": %d, "shuffle": "shuffle", "blocksize": 0`, max(t.Size, 1), level)
	default:
		return nil, fault.Invalid.Errorf("there is no compressor %q for new arrays: use zstd, gzip, blosc or none", name)
	}
	if s.Level < lowest || s.Level > highest {
		return nil, fault.Invalid.Errorf("%s has no level %d: use %d to %d", name, s.Level, lowest, highest)
	}
	if s.Format == 2 {
		return fmt.Appendf(nil, `{"id": %q, %s}`, name, settings), nil
	}
	return spellExtension(name, "%s", settings), nil
}

// variableLengthCodec returns the name of the codec for a type of variable length, or nothing.
func (t cellType) variableLengthCodec() string {
	for name, stored := range variableLengthCodecs {
		if stored == t.Name {
			return name
		}
	}
	return ""
}

func (s Spec) describeV2(fields *object, t cellType, compressor value) {
	fields.set("chunks", axesValue(s.Chunks)).set("dtype", t.spell(2)).set("order", quote("C")).
		set("dimension_separator", quote(".")).set("filters", value("null")).set("compressor", value("null"))
	if t.Size == 0 {
		fields.set("filters", fmt.Appendf(nil, `[{"id": %q}]`, t.variableLengthCodec()))
	}
	if compressor != nil {
		fields.set("compressor", compressor)
	}
}

const littleEndian = `{"name": "bytes", "configuration": {"endian": "little"}}`

func spellSharding(inner []int64, codecs value) value {
	return spellExtension("sharding_indexed", `"chunk_shape": %s, "codecs": %s, "index_codecs": [%s, {"name": "crc32c"}], "index_location": "end"`,
		[]byte(axesValue(inner)), []byte(codecs), littleEndian)
}

func (s Spec) describeV3(fields *object, t cellType, compressor value) {
	codecs := []value{value(littleEndian)}
	if t.Size == 0 {
		codecs[0] = spellExtension(t.variableLengthCodec(), "")
	}
	if compressor != nil {
		codecs = append(codecs, compressor)
	}
	if len(s.Shards) > 0 {
		codecs = []value{spellSharding(s.Chunks, listOf(codecs...))}
	}
	fields.set("node_type", quote("array")).set("data_type", t.spell(3)).
		set("chunk_key_encoding", spellExtension("default", `"separator": "/"`)).set("codecs", listOf(codecs...))
	if len(s.DimensionNames) > 0 {
		names, _ := json.Marshal(s.DimensionNames) // cannot fail for strings
		fields.set("dimension_names", names)
	}
}
