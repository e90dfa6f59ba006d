package catalog

import (
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/zarr"
)

// Contents returns a document as readers see it: consolidated metadata follows the changes below it.
func (c *Catalog) Contents(document *Document) []byte {
	if derived, ok := c.consolidated.Load(document.Key); ok {
		return derived.([]byte)
	}
	contents := document.Data
	if c.isOutdated(document) {
		path, name := Split(document.Key)
		prefix := Prefix(path)
		derived, err := zarr.Consolidate(name, document.Data, func(yield func(string, []byte) bool) {
			for below := range c.Documents(prefix, "") {
				if !yield(below.Key[len(prefix):], below.Data) {
					return
				}
			}
		})
		// What is not valid Zarr is carried along as it was written.
		if err == nil {
			contents = derived
		}
	}
	c.consolidated.Store(document.Key, contents)
	return contents
}

func (c *Catalog) isOutdated(document *Document) bool {
	path, name := Split(document.Key)
	for range c.Changed(Prefix(path)) {
		return zarr.Consolidates(name, document.Data)
	}
	return false
}

// Rewritten returns the keys of the documents that a commit must write or delete: the changed ones,
// and the consolidated metadata above those.
func (c *Catalog) Rewritten() []string {
	keys, above := map[string]bool{}, map[string]bool{}
	for document := range c.Changed("") {
		keys[document.Key] = true
		for folder := range Folders(document.Key) {
			above[folder] = true
		}
	}
	for folder := range above {
		for _, name := range []string{zarr.V3Document, zarr.V2Consolidated} {
			if document := c.Get(Prefix(folder) + name); document != nil && zarr.Consolidates(name, document.Data) {
				keys[document.Key] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(keys))
}
