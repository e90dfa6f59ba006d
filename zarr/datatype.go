package zarr

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
)

// DataType is the type of an array's cells, whatever their stored byte order and Zarr format.
type DataType struct {
	// Name is "bool", "int8" to "uint64", "float16" to "float64", "complex64", "complex128", "string",
	// "bytes", a NumPy spelling such as "datetime64[s]", "timedelta64[10ns]", "S5", "U3" or "V8", or for
	// a structured type a JSON list of fields, such as [["x", "int32"], ["label", "S3"]].
	Name string
	// Size is the bytes in a cell, or 0 if they vary.
	Size int
}

// Kinds of type beyond NumPy's letters b, i, u, f, c, M, m, S, U and V.
const (
	kindString = 'T'
	kindBytes  = 'O'
	kindStruct = '{'
)

// cellType is a data type with what it takes to store it.
type cellType struct {
	DataType
	kind      byte
	bigEndian bool    // as a v2 document says; in v3 the codec says
	fields    []field // of a structured type
}

type field struct {
	name   string
	offset int
	cellType
}

var plainTypes = map[string]struct {
	kind byte
	size int
}{
	"bool": {'b', 1}, "string": {kindString, 0}, "bytes": {kindBytes, 0},
	"int8": {'i', 1}, "int16": {'i', 2}, "int32": {'i', 4}, "int64": {'i', 8},
	"uint8": {'u', 1}, "uint16": {'u', 2}, "uint32": {'u', 4}, "uint64": {'u', 8},
	"float16": {'f', 2}, "float32": {'f', 4}, "float64": {'f', 8},
	"complex64": {'c', 8}, "complex128": {'c', 16},
}

var (
	timeName    = regexp.MustCompile(`^(datetime64|timedelta64|M8|m8)(?:\[([1-9]\d{0,9})?(Y|M|W|D|h|m|s|ms|us|μs|ns|ps|fs|as|generic)\])?$`)
	sizedName   = regexp.MustCompile(`^[SUV][1-9]\d{0,7}$`)
	sizedV3Name = map[byte]string{'S': "null_terminated_bytes", 'U': "fixed_length_utf32", 'V': "raw_bytes"}
)

func unsupportedType(name any) error {
	return fault.Unsupported.Errorf("data type %v is not supported", name)
}

// namedType returns the type with a [DataType] name, or a NumPy code such as "i4".
func namedType(name string) (cellType, bool) {
	for plainName, plain := range plainTypes {
		if name == plainName || plain.size > 0 && name == string(plain.kind)+strconv.Itoa(plain.size) {
			return cellType{DataType: DataType{plainName, plain.size}, kind: plain.kind}, true
		}
	}
	if sizedName.MatchString(name) {
		size, _ := strconv.Atoi(name[1:])
		if name[0] == 'U' {
			size *= 4
		}
		return cellType{DataType: DataType{name, size}, kind: name[0]}, size <= maxItemSize
	}
	match := timeName.FindStringSubmatch(name)
	if match == nil {
		return cellType{}, false
	}
	t := cellType{DataType: DataType{"timedelta64", 8}, kind: 'm'}
	if match[1] == "datetime64" || match[1] == "M8" {
		t.Name, t.kind = "datetime64", 'M'
	}
	if scale, unit := match[2], match[3]; unit != "" && unit != "generic" {
		if scale == "1" {
			scale = ""
		}
		t.Name += "[" + scale + strings.Replace(unit, "μ", "u", 1) + "]"
	}
	return t, true
}

// parseV2Type reads a NumPy type string such as ">i4", or a list of fields.
func parseV2Type(v value) (cellType, bool) {
	if v.isList() {
		return parseStruct(v, parseV2Type)
	}
	text := v.text()
	t, ok := namedType(strings.TrimLeft(text, "<>|="))
	t.bigEndian = strings.HasPrefix(text, ">")
	return t, ok
}

func parseV3Type(v value) (cellType, bool) {
	e := v.extension()
	for kind, name := range sizedV3Name {
		if e.name == name {
			length, _ := e.config.get("length_bytes").natural(maxItemSize)
			t, ok := namedType(fmt.Sprintf("%c%d", kind, length/int64(wordSize(kind, 0))))
			return t, ok && int64(t.Size) == length
		}
	}
	switch e.name {
	case "struct", "structured":
		return parseStruct(e.config.get("fields"), parseV3Type)
	case "variable_length_bytes":
		return namedType("bytes")
	case "numpy.datetime64", "numpy.timedelta64":
		return namedType(fmt.Sprintf("%s[%s%s]", strings.TrimPrefix(e.name, "numpy."),
			e.config.get("scale_factor").textOr(""), e.config.get("unit").text()))
	}
	if bits, err := strconv.Atoi(strings.TrimPrefix(e.name, "r")); err == nil && e.name[0] == 'r' && bits%8 == 0 {
		return namedType("V" + strconv.Itoa(bits/8))
	}
	_, plain := plainTypes[e.name]
	t, _ := namedType(e.name)
	return t, plain
}

// parseStruct reads a list of fields, each a pair or an object with a name and a type.
func parseStruct(v value, parse func(value) (cellType, bool)) (cellType, bool) {
	const maxFields = 1 << 16
	items, _ := v.list(maxFields)
	t, names := cellType{kind: kindStruct}, make([]value, len(items))
	for i, item := range items {
		pair, _ := item.list(2)
		if o := item.object(); item.isObject() {
			pair = []value{o.get("name"), o.get("data_type")}
		}
		if len(pair) != 2 || !pair[0].isString() {
			return cellType{}, false
		}
		inner, ok := parse(pair[1])
		if !ok || inner.Size == 0 || t.Size+inner.Size > maxItemSize {
			return cellType{}, false
		}
		innerName := value(inner.Name)
		if inner.kind != kindStruct {
			innerName = quote(inner.Name)
		}
		names[i] = listOf(quote(pair[0].text()), innerName)
		t.fields = append(t.fields, field{pair[0].text(), t.Size, inner})
		t.Size += inner.Size
	}
	t.Name = string(listOf(names...))
	return t, len(items) > 0
}

// spell returns the type as a document of a format has it, little-endian.
func (t cellType) spell(format int) value {
	if t.kind == kindStruct {
		return t.spellStruct(format)
	}
	if format == 2 {
		return quote(t.numpyCode())
	}
	switch t.kind {
	case kindBytes:
		return quote("variable_length_bytes")
	case 'S', 'U', 'V':
		return spellExtension(sizedV3Name[t.kind], `"length_bytes": %d`, t.Size)
	case 'M', 'm':
		match := timeName.FindStringSubmatch(t.Name)
		return spellExtension("numpy."+match[1], `"unit": %q, "scale_factor": %s`, cmp.Or(match[3], "generic"), cmp.Or(match[2], "1"))
	}
	return quote(t.Name)
}

func (t cellType) spellStruct(format int) value {
	fields := make([]value, len(t.fields))
	for i, f := range t.fields {
		if format == 2 {
			fields[i] = listOf(quote(f.name), f.spell(format))
		} else {
			fields[i] = fmt.Appendf(nil, `{"name": %s, "data_type": %s}`, []byte(quote(f.name)), []byte(f.spell(format)))
		}
	}
	if format == 2 {
		return listOf(fields...)
	}
	return spellExtension("struct", `"fields": %s`, []byte(listOf(fields...)))
}

func (t cellType) numpyCode() string {
	order := "<"
	if wordSize(t.kind, t.Size) <= 1 {
		order = "|"
	}
	switch t.kind {
	case kindString, kindBytes:
		return "|O"
	case 'S', 'U', 'V':
		return order + t.Name
	case 'M', 'm':
		return fmt.Sprintf("<%c8%s", t.kind, t.Name[strings.Index(t.Name, "64")+2:])
	}
	return fmt.Sprintf("%s%c%d", order, t.kind, t.Size)
}

func spellExtension(name, settings string, args ...any) value {
	return fmt.Appendf(nil, `{"name": %q, "configuration": {%s}}`, name, fmt.Sprintf(settings, args...))
}

// wordSize returns the bytes that byte order applies to.
func wordSize(kind byte, size int) int {
	switch kind {
	case 'c':
		return size / 2
	case 'U':
		return 4
	case 'i', 'u', 'f', 'M', 'm':
		return size
	}
	return 1
}

// leaves returns the fields that have no fields, with offsets from the start of a cell. A plain type
// is its own leaf.
func (t cellType) leaves() []field {
	if t.kind != kindStruct {
		return []field{{cellType: t}}
	}
	var leaves []field
	for _, f := range t.fields {
		for _, leaf := range f.leaves() {
			leaf.offset += f.offset
			leaves = append(leaves, leaf)
		}
	}
	return leaves
}
