package plainview

import (
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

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

// ScopeOf returns the path to scan when a key turns out to be edited: one edit is rarely alone.
func ScopeOf(documents *catalog.Catalog, key string) string {
	if array := documents.ArrayAbove(key); array != nil {
		return array.Path
	}
	path, _ := catalog.Split(key)
	return path
}
