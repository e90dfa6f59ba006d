package compactor

import (
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// outermost returns the paths that are not below another, in the order of their keys.
func outermost(paths []string) []string {
	paths = slices.SortedFunc(slices.Values(paths), func(a, b string) int { return strings.Compare(catalog.Prefix(a), catalog.Prefix(b)) })
	var kept []string
	for _, path := range paths {
		if len(kept) == 0 || !isBelow(catalog.Prefix(path), kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}

func isBelow(key, path string) bool { return strings.HasPrefix(key, catalog.Prefix(path)) }

// pathAbove returns the outermost of a set of paths that a key is below.
func pathAbove(paths map[string]bool, key string) (string, bool) {
	if len(paths) > 0 {
		for folder := range catalog.Folders(key) {
			if paths[folder] {
				return folder, true
			}
		}
	}
	return "", false
}

// scopeOf returns the path to scan when a key turns out to be edited: one edit is rarely alone.
func scopeOf(documents *catalog.Catalog, key string) string {
	if array := documents.ArrayAbove(key); array != nil {
		return array.Path
	}
	path, _ := catalog.Split(key)
	return path
}
