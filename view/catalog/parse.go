package catalog

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/zarrjournal/zarrjournal/zarr"
)

// A write's documents are parsed when it arrives and again when it is ordered, and a store often has many alike.
const (
	rememberedDocuments = 64
	largestRemembered   = 16 << 10
)

type namedDocument struct{ name, data string }

var parsedArrays, _ = lru.New[namedDocument, *zarr.Array](rememberedDocuments)

// parseArray is [zarr.ParseArray], whose results never change and so can be shared.
func parseArray(name string, data []byte) (*zarr.Array, error) {
	if len(data) > largestRemembered {
		return zarr.ParseArray(name, data)
	}
	document := namedDocument{name, string(data)}
	if array, ok := parsedArrays.Get(document); ok {
		return array, nil
	}
	array, err := zarr.ParseArray(name, data)
	if err == nil {
		parsedArrays.Add(document, array)
	}
	return array, err
}

// sameLayout is [zarr.SameLayout], but seldom parses a document again.
func sameLayout(name string, a, b []byte) bool {
	x, _ := parseArray(name, a)
	y, _ := parseArray(name, b)
	same, known := zarr.CompareLayouts(x, y)
	return same || !known && zarr.SameLayout(name, a, b)
}
