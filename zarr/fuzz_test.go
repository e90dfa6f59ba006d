package zarr

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

func FuzzMetadata(f *testing.F) {
	for _, doc := range layouts {
		f.Add([]byte(doc))
	}
	f.Add([]byte(group(inline + `, "attributes": {"a": [NaN, -Infinity, "\\\""]}`)))
	f.Add([]byte(v2Doc(`"<f2"`, `"0x7e01"`, "[2]", "C", `{"id": "bitround", "keepbits": 2}`)))
	f.Add([]byte(v3Doc(`{"name": "numpy.datetime64", "configuration": {"unit": "s", "scale_factor": 2}}`, `"NaT"`, "[2]",
		`{"name": "numcodecs.delta", "configuration": {"dtype": "<i8"}}`, bigEndian)))
	f.Fuzz(func(t *testing.T, doc []byte) {
		if fields, err := parseObject(doc); err == nil {
			again, err := fields.document()
			require.NoError(t, err)
			require.True(t, SameDocument(doc, again))
		}
		name := nameOf(string(doc))
		a, _ := ParseArray(name, doc)
		if a == nil {
			return
		}
		require.True(t, SameLayout(name, doc, doc))
		if a.Unmergeable() != nil || Cells(a.form.Shape) > 1<<12 || a.Type.Size > 1<<8 {
			return
		}
		cells := randomUnits(a)
		if stored, err := rewrite(a, nil, cells); err == nil {
			a.Quantize(cells[0])
			require.Equal(t, wireOf(cells[0]), readUnit(t, openBytes(a, stored), 0))
		}
	})
}

// fuzzChunk checks that any stored bytes are either damaged, or survive a rewrite of their first unit.
func fuzzChunk(f *testing.F, doc string) {
	a := mustParse(f, doc)
	cells := randomUnits(a)
	first := map[int64]*Block{0: cells[0]}
	f.Add(mustRewrite(f, a, nil, cells))
	f.Add(mustRewrite(f, a, nil, first))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stored []byte) {
		old := openBytes(a, stored)
		rewritten, err := rewrite(a, old, first)
		if damage := old.Check(); damage != nil {
			require.ErrorIs(t, damage, fault.Damaged)
			return
		}
		require.NoError(t, err)
		for unit := int64(1); unit < int64(len(cells)); unit++ {
			require.Equal(t, readUnit(t, old, unit), readUnit(t, openBytes(a, rewritten), unit))
		}
	})
}

func FuzzShardIndex(f *testing.F) {
	// Without a checksum, mutations reach the entries.
	fuzzChunk(f, edited(v3Doc(`"uint8"`, "0", "[8]", sharding("[4]", "start", sharding("[2]", "end", `"bytes"`))), `, "crc32c"`, ""))
}

func FuzzStrings(f *testing.F) { fuzzChunk(f, v3Doc(`"string"`, `""`, "[5]", `"vlen-utf8"`)) }
