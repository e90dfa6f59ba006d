package zarr

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

func TestAttributesReadAsPythonWroteThem(t *testing.T) {
	const members = `{"z": [NaN, -Infinity, 1.50, 18446744073709551617], "a": {"text": "NaN \u00e5\"", "yes": true, "no": false, "none": null}}`
	want := map[string]any{
		"z": []any{json.Number("NaN"), json.Number("-Infinity"), json.Number("1.50"), json.Number("18446744073709551617")},
		"a": map[string]any{"text": `NaN å"`, "yes": true, "no": false, "none": nil},
	}
	for name, doc := range map[string]string{V2Attributes: "\ufeff" + members + "\r\n", V3Document: group(`, "attributes": ` + members)} {
		got, err := Attributes(name, []byte(doc))
		require.NoError(t, err)
		require.Equal(t, want, got)

		changed, err := WithAttributes(name, []byte(doc), map[string]any{"b": "\x00bare NaN"}, "a", "absent")
		require.NoError(t, err)
		require.Contains(t, strings.Join(strings.Fields(string(changed)), " "), `{ "z": [NaN, -Infinity, 1.50, 18446744073709551617], "b": "\u0000bare NaN" }`)
	}
}

func TestAttributesThatAreNoObjectAreDamage(t *testing.T) {
	for name, doc := range map[string]string{V2Attributes: "[]", V3Document: group(`, "attributes": 3`)} {
		_, err := Attributes(name, []byte(doc))
		require.ErrorIs(t, err, fault.Damaged)
	}
}
