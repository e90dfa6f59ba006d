package zarr

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

func group(more string) string { return `{"zarr_format": 3, "node_type": "group"` + more + "}" }

const inline = `, "consolidated_metadata": {"kind": "inline", "metadata": {}}`

func TestSameDocument(t *testing.T) {
	require.True(t, SameDocument([]byte(`{"a": [NaN, 1e2], "\u00f6": "]\""}`), []byte(`{"ö":"]\"","a":[NaN,100.0]}`)))
	require.True(t, SameDocument([]byte(group("")), []byte(group(inline))))
	for _, pair := range [][2]string{{"9007199254740993", "9007199254740992"}, {`{"a": null}`, "{}"}, {"{", "{ "}, {`"1"`, "1"}, {"true", "false"}} {
		require.False(t, SameDocument([]byte(pair[0]), []byte(pair[1])), pair)
	}
}

func TestWithShapeKeepsAllElseAsSpelled(t *testing.T) {
	const doc = "{\n  \"z\": [NaN,-Infinity, 1.50],\n  \"shape\": [4],\n  \"\\u00f6<\": {\"n\":123456789012345678901234567890}\n}"
	resized, err := WithShape([]byte(doc), []int64{7})
	require.NoError(t, err)
	require.Equal(t, edited(doc, "[4]", "[7]"), string(resized))
	for _, shape := range [][]int64{{-1}, {1, 1}} {
		_, err = WithShape([]byte(doc), shape)
		require.ErrorIs(t, err, fault.Invalid)
	}
}

func TestMergeDocument(t *testing.T) {
	attributes := func(members string) string { return group(`, "attributes": {` + members + "}") }
	resized := func(doc string) string { return edited(doc, `"shape": [4]`, `"shape": [6]`) }
	labelled := func(doc string) string { return edited(doc, `"codecs"`, `"attributes": {"a": 1}, "codecs"`) }
	respelled := edited(plainV3, `"default"`, `"default", "configuration": {"separator": "/"}`, `"codecs"`, `"storage_transformers": [], "codecs"`)
	for _, c := range []struct{ name, base, changed, current, want, conflict string }{
		{V3Document, group(""), attributes(`"a": NaN`), attributes(`"b": 2`), attributes(`"b": 2, "a": NaN`), ""},
		{V3Document, attributes(`"a": 1`), attributes(""), attributes(`"a": 1, "b": 2`), attributes(`"b": 2`), ""},
		{V3Document, attributes(""), attributes(`"a": 1`), attributes(`"a": 1`), attributes(`"a": 1`), ""},
		{V3Document, attributes(""), attributes(`"a": 1`), attributes(`"a": 2`), "", `attribute "a"`},
		{V2Attributes, "", `{"a": 1}`, `{"b": 2}`, `{"a": 1, "b": 2}`, ""},
		{V2Attributes, `{"a": 1}`, `{}`, `{"a": 2}`, "", `attribute "a"`},
		{V3Document, respelled, labelled(respelled), resized(plainV3), labelled(resized(plainV3)), ""},
		{V3Document, respelled, resized(respelled), labelled(plainV3), labelled(resized(plainV3)), ""},
		{V3Document, plainV3, resized(plainV3), resized(plainV3), "", "shape"},
		{V3Document, "", plainV3, plainV3, plainV3, ""},
		{V3Document, "", plainV3, "", plainV3, ""},
		{V2Array, "", plainV2, edited(plainV2, "<i4", "<f4"), "", "dtype"},
	} {
		got, err := MergeDocument(c.name, []byte(c.base), []byte(c.changed), []byte(c.current))
		if c.conflict != "" {
			require.ErrorIs(t, err, fault.Conflict)
			require.ErrorContains(t, err, c.conflict)
			continue
		}
		require.NoError(t, err)
		require.True(t, SameDocument([]byte(c.want), got), "want %s, got %s", c.want, got)
	}
}

func TestConsolidatedMetadataNeverConflicts(t *testing.T) {
	other := edited(inline, "{}", `{"a": {}}`)
	for _, c := range []struct {
		base, changed, current string
		kept                   bool
	}{
		{"", inline, other, true}, {"", `, "consolidated_metadata": null`, inline, true},
		{inline, inline, "", true}, {inline, "", other, false},
	} {
		got, err := MergeDocument(V3Document, []byte(group(c.base)), []byte(group(c.changed)), []byte(group(c.current)))
		require.NoError(t, err)
		require.Equal(t, c.kept, Consolidates(V3Document, got), c)
	}
}

func TestConsolidateListsWhatGroupsLeadTo(t *testing.T) {
	documents := map[string]string{
		"zarr.json": group(inline), "g/zarr.json": group(edited(inline, "{}", `{"stale": {}}`)), "g/a/zarr.json": plainV3, "z/zarr.json": plainV3,
		"orphan/a/zarr.json": plainV3, "z/inside/zarr.json": plainV3, "broken/zarr.json": "{",
		".zgroup": `{"zarr_format": 2}`, ".zattrs": "{}", "b/.zarray": plainV2, "b/.zattrs": "{}", "orphan/.zattrs": "{}", ".zmetadata": "{}",
	}
	below := func(yield func(string, []byte) bool) {
		for _, key := range slices.Sorted(maps.Keys(documents)) {
			if !yield(key, []byte(documents[key])) {
				return
			}
		}
	}
	keys := func(v value) (keys []string) {
		for key := range v.object().get("metadata").object().all() {
			keys = append(keys, key)
		}
		return keys
	}
	v3, err := Consolidate(V3Document, []byte(group(inline)), below)
	require.NoError(t, err)
	require.Equal(t, []string{"g", "z", "g/a"}, keys(value(v3).object().get(consolidatedField)))
	require.NotContains(t, string(v3), "stale")
	v2, err := Consolidate(V2Consolidated, []byte("{}"), below)
	require.NoError(t, err)
	require.Equal(t, []string{".zattrs", ".zgroup", "b/.zarray", "b/.zattrs"}, keys(v2))
}
