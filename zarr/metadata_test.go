package zarr

import (
	"encoding/hex"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/zarrjournal/zarrjournal/fault"
)

func edited(doc string, oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(doc)
}

var (
	plainV3 = v3Doc(`"int32"`, "0", "[4]", `"bytes"`)
	plainV2 = v2Doc(`"<i4"`, "0", "[4]", "C")
)

func TestFillValuesAreReadBitForBit(t *testing.T) {
	for _, c := range [][3]string{
		{`"<f4"`, `"NaN"`, "0000c07f"}, {`"<f8"`, "NaN", "000000000000f87f"}, {`"<f2"`, `"nan"`, "007e"},
		{`">f4"`, "-Infinity", "000080ff"}, {`"<f4"`, `"0x7fc00001"`, "0100c07f"}, {`"<f4"`, `"0x3c00"`, "0000803f"},
		{`"<f4"`, "-0.0", "00000080"}, {`"<f4"`, "1e40", "0000807f"}, {`"<f2"`, "1.00048828126", "013c"},
		{`"<f2"`, "1.00146484374", "013c"}, {`"<c8"`, `[1, "Infinity"]`, "0000803f0000807f"},
		{`"<u8"`, "18446744073709551615", "ffffffffffffffff"}, {`"<i8"`, "9007199254740993", "0100000000002000"},
		{`">i2"`, "-2.0", "feff"}, {`"|i1"`, `"-128"`, "80"}, {`"<u2"`, "1e3", "e803"}, {`"|b1"`, "true", "01"}, {`"|b1"`, "0", "00"},
		{`"<M8[s]"`, `"NaT"`, "0000000000000080"}, {`"<m8[s]"`, "-9223372036854775808", "0000000000000080"},
		{`"<M8[s]"`, "null", "0000000000000080"}, {`"<f4"`, "null", "00000000"},
		{`"|S3"`, `"YQ=="`, "610000"}, {`"|V2"`, "[1, 2]", "0102"}, {`">U2"`, `"ö"`, "f600000000000000"},
		{`[["a", ">u2"], ["b", "<u2"]]`, `"AAECAA=="`, "01000200"}, {`[["a", "<u2"], ["b", "|i1"]]`, `{"b": -1}`, "0000ff"},
	} {
		a := mustParse(t, v2Doc(c[0], c[1], "[1]", "C"))
		require.NoError(t, a.Unreadable())
		require.Equal(t, c[2], hex.EncodeToString(a.Fill), c)
	}
}

func TestWhatIsUnknownIsRefusedByName(t *testing.T) {
	for name, doc := range map[string]string{
		"pcodec":      v3Doc(`"int32"`, "0", "[4]", sharding("[2]", "end", `"numcodecs.pcodec"`)),
		"lzma":        v2Doc(`"<i4"`, "0", "[4]", "C", `{"id": "lzma"}`),
		"pickle":      v2Doc(`"|O"`, "0", "[4]", "C", `{"id": "pickle"}`),
		"bfloat16":    v3Doc(`"bfloat16"`, "0", "[4]", `"bytes"`),
		"rectilinear": edited(plainV3, "regular", "rectilinear"),
		"fanout":      edited(plainV3, "default", "fanout"),
		"offsets":     edited(plainV3, `"codecs"`, `"offsets": {}, "codecs"`),
		"relocate":    edited(plainV3, `"codecs"`, `"storage_transformers": [{"name": "relocate"}], "codecs"`),
		"300":         v2Doc(`"|u1"`, "300", "[4]", "C"),
		"2 GiB":       v3Doc(`"int32"`, "0", "[1000000, 1000000]", `"bytes"`),
		"16777216":    v3Doc(`"int32"`, "0", "[1000000, 1000000]", sharding("[1, 1]", "end", `"bytes"`)),
	} {
		a := mustParse(t, doc)
		require.ErrorIs(t, a.Unreadable(), fault.Unsupported, name)
		require.ErrorContains(t, a.Unmergeable(), name)
		require.ErrorContains(t, openBytes(a, []byte("x")).Check(), name)
		require.True(t, SameLayout(nameOf(doc), []byte(doc), []byte(doc)))
	}
}

func TestInexactFiltersAreReadButNotMerged(t *testing.T) {
	for _, doc := range []string{
		v2Doc(`"<f8"`, `"NaN"`, "[4]", "C", `{"id": "delta", "dtype": "<f8"}`),
		v2Doc(`"<i4"`, "0", "[4]", "C", `{"id": "delta", "dtype": "<i4", "astype": "|i1"}`),
	} {
		a := mustParse(t, doc)
		require.NoError(t, a.Unreadable())
		_, err := rewrite(a, nil, randomUnits(a))
		require.ErrorContains(t, err, "delta")
	}
}

func TestMalformedDocumentsAreErrors(t *testing.T) {
	for cause, doc := range map[string]string{
		"not valid JSON":  plainV3[:40],
		"JSON object":     "[]",
		"nested":          strings.Repeat("[", 1<<20),
		"limit is 67":     plainV2 + strings.Repeat(" ", MaxDocumentSize),
		"too many cells":  v2Doc(`"<i4"`, "0", "[4294967296, 4294967296]", "C"),
		"whole numbers":   v2Doc(`"<i4"`, "0", "[-1]", "C"),
		"zarr_format":     edited(plainV2, `"zarr_format": 2`, `"zarr_format": 1`),
		"dimensions":      edited(plainV2, `"chunks": [4]`, `"chunks": []`),
		"does not divide": v3Doc(`"int32"`, "0", "[4]", sharding("[3]", "end", `"bytes"`)),
		"transpose":       v3Doc(`"int32"`, "0", "[4, 4]", transposing("[1, 1]"), `"bytes"`),
		"into bytes":      v3Doc(`"int32"`, "0", "[4]"),
		"invalid char":    edited(plainV2, "[4]", "[4NaN]"),
	} {
		_, err := ParseArray(nameOf(doc), []byte(doc))
		require.ErrorIs(t, err, fault.Invalid, cause)
		require.ErrorContains(t, err, cause)
	}
}

func TestOtherSpellingsHaveTheSameLayout(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plainV2)
	require.NoError(t, err)
	require.True(t, SameDocument([]byte(plainV2), []byte(wide)))
	pcodec := v2Doc(`"<i4"`, "0", "[4]", "C", `{"id": "pcodec", "level": 8}`)
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{plainV2, "\ufeff" + edited(plainV2, "\n", "\r\n", `"filters": []`, `"filters": null, "dimension_separator": "."`), true},
		{plainV3, edited(plainV3, `"shape": [4]`, `"shape": [9.0], "attributes": {"a": NaN}`), true},
		{plainV3, edited(plainV3, `"bytes"`, `{"name": "bytes", "configuration": {"endian": "little"}}`), true},
		{v3Doc(`"float32"`, `"0x7fc00001"`, "[4]", `"bytes"`), v3Doc(`"float32"`, `"NaN"`, "[4]", `"bytes"`), true},
		{v2Doc(`"<i4"`, "0", "[0]", "C"), v2Doc(`"<i4"`, "0", "[1]", "C"), true},
		{pcodec, edited(pcodec, `"level": 8`, `"level": 8, "mode_spec": "auto"`), true},
		{pcodec, edited(pcodec, "pcodec", "zfpy"), false},
		{pcodec, plainV2, false},
		{plainV3, edited(plainV3, `"bytes"`, bigEndian), false},
		{plainV3, edited(plainV3, `"bytes"`, `"bytes", "gzip"`), false},
		{plainV3, edited(plainV3, `"default"`, `"v2"`), false},
		{plainV2, edited(plainV2, `"fill_value": 0`, `"fill_value": 1`), false},
		{layouts[2], edited(layouts[2], "end", "start"), false},
	} {
		require.Equal(t, c.same, SameLayout(nameOf(c.a), []byte(c.a), []byte(c.b)), c.b)
	}
}

func TestChunkKeys(t *testing.T) {
	v3, v2 := v3Doc(`"int8"`, "0", "[2, 2]", `"bytes"`), v2Doc(`"|i1"`, "0", "[2, 2]", "C")
	for key, doc := range map[string]string{
		"c/10/0": v3, "10.0": v2, "c": layouts[0], "0": edited(layouts[0], "default", "v2"),
		"c.10.0": edited(v3, `"default"`, `"default", "configuration": {"separator": "."}`),
		"10/0":   edited(v2, `"order"`, `"dimension_separator": "/", "order"`),
	} {
		a := mustParse(t, doc)
		want := []int64{10, 0}[:len(a.Shape)]
		require.Equal(t, "a/"+key, string(a.AppendChunkKey([]byte("a/"), want)))
		coords, ok := a.ParseChunkKey(key)
		require.True(t, ok)
		require.Equal(t, want, coords)
		for _, other := range []string{"", key + "/", key + ".0", key + "/0", "0" + key, "+" + key, key + "0", key[1:] + "x"} {
			_, ok := a.ParseChunkKey(other)
			require.False(t, ok, other)
		}
	}
}

func TestSpecsParseBackInBothFormats(t *testing.T) {
	for dataType, fill := range map[string]any{
		"bool": true, "int8": -3, "uint64": uint64(math.MaxUint64), "float16": 0.1, "float32": math.NaN(), "float64": math.Inf(-1),
		"complex64": 1 + 2i, "string": "größer", "bytes": []byte{0, 255}, "datetime64[10s]": "NaT", "timedelta64": 5,
		"S5": []byte("ab"), "U3": "ab", "V2": nil, `[["a", "int16"], ["b", [["c", "U1"]]]]`: map[string]int{"a": 2},
	} {
		v3, err := Spec{Shape: []int64{9}, Chunks: []int64{2}, Shards: []int64{4}, DataType: dataType, Fill: fill}.Documents()
		require.NoError(t, err)
		v2, err := Spec{Format: 2, Shape: []int64{9}, Chunks: []int64{2}, DataType: dataType, Fill: fill, Compressor: "blosc"}.Documents()
		require.NoError(t, err)
		a, b := mustParse(t, string(v3[V3Document])), mustParse(t, string(v2[V2Array]))
		require.Equal(t, []any{dataType, []int64{4}, []int64{2}}, []any{a.Type.Name, a.form.Shape, a.form.Unit})
		require.Equal(t, a.Type, b.Type)
		require.Equal(t, a.Fill, b.Fill)
		require.Equal(t, fill == nil, strings.Trim(string(a.Fill), "\x00") == "", dataType)
	}
}

func TestBadSpecsAreRefused(t *testing.T) {
	one := []int64{1}
	for _, s := range []Spec{
		{DataType: "int"}, {DataType: "uint8", Fill: 256}, {DataType: "uint8", Fill: -1}, {DataType: "int8", Fill: 0.5},
		{DataType: "int8", Fill: "NaN"}, {DataType: "float16", Fill: 1e6}, {DataType: "U1", Fill: "ab"}, {DataType: "bool", Fill: 2},
		{DataType: "int8", Format: 4}, {DataType: "int8", Compressor: "rar"}, {DataType: "int8", Compressor: "gzip", Level: 10},
		{DataType: "int8", Shape: one}, {DataType: "int8", Shape: one, Chunks: []int64{0}}, {DataType: "int8", Shape: one, Chunks: []int64{-1}},
		{DataType: "int8", Shape: one, Chunks: one, Shards: one, Format: 2}, {DataType: "int8", Shape: one, Chunks: []int64{2}, Shards: one},
		{DataType: "int8", DimensionNames: []string{"x"}}, {DataType: "int8", Attributes: map[string]any{"f": t.Name}},
	} {
		_, err := s.Documents()
		require.ErrorIs(t, err, fault.Invalid, "%+v", s)
	}
}
