package catalog

import (
	"iter"
	"strings"
)

// Prefix returns what the keys below a path start with.
func Prefix(path string) string {
	if path == "" {
		return ""
	}
	return path + "/"
}

// Split returns the path that a key is directly below, and its last name.
func Split(key string) (path, name string) {
	slash := strings.LastIndexByte(key, '/')
	return key[:max(slash, 0)], key[slash+1:]
}

// Folders yields the paths that a key is below, from the root down.
func Folders(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield("") {
			return
		}
		for i := range len(key) {
			if key[i] == '/' && !yield(key[:i]) {
				return
			}
		}
	}
}
