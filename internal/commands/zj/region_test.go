package zj

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

func TestRegionsAreReadAsNumPyDoes(t *testing.T) {
	shape := []int64{4, 6, 8}
	for text, want := range map[string]struct {
		region string
		shape  []int64
	}{
		"":                 {"[0:4, 0:6, 0:8]", shape},
		"[1:3, ::4]":       {"[1:3, 0:5:4, 0:8]", []int64{2, 2, 8}},
		"...,-1":           {"[0:4, 0:6, 7:8]", []int64{4, 6}},
		"0, ..., -3:-1":    {"[0:1, 0:6, 5:7]", []int64{6, 2}},
		"3:1":              {"[3:3, 0:6, 0:8]", []int64{0, 6, 8}},
		"1,2,3":            {"[1:2, 2:3, 3:4]", []int64{}},
		"::99999999999999": {"[0:1, 0:6, 0:8]", []int64{1, 6, 8}},
	} {
		region, result, err := parseRegion(text, shape)
		require.NoError(t, err, text)
		assert.Equal(t, want.region, region.String(), text)
		assert.Equal(t, want.shape, result, text)
	}
	for kind, texts := range map[fault.Kind][]string{
		fault.Invalid:     {"a", "1,,2", "::-1", "1:2:3:4", "0,0,0,0", "...,...", "1.5"},
		fault.OutOfBounds: {"4", "-5", ":5", "-5:", "9223372036854775807"},
	} {
		for _, text := range texts {
			_, _, err := parseRegion(text, shape)
			assert.ErrorIs(t, err, kind, text)
		}
	}
}
