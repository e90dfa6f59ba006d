package catalog

import (
	"slices"
	"strings"
)

// IsBelow reports whether a key lies below a path.
func IsBelow(key, path string) bool { return strings.HasPrefix(key, Prefix(path)) }

// Outermost returns the paths that are not below another, in the order of their keys.
func Outermost(paths []string) []string {
	paths = slices.SortedFunc(slices.Values(paths), func(a, b string) int { return strings.Compare(Prefix(a), Prefix(b)) })
	var kept []string
	for _, path := range paths {
		if len(kept) == 0 || !IsBelow(Prefix(path), kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}
