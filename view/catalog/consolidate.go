package catalog

import (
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
		contents = c.Consolidated(document)
	}
	c.consolidated.Store(document.Key, contents)
	return contents
}

// Consolidated returns a document with its copies of the documents below it made afresh, if it has any.
func (c *Catalog) Consolidated(document *Document) []byte {
	path, name := Split(document.Key)
	if !zarr.Consolidates(name, document.Data) {
		return document.Data
	}
	prefix := Prefix(path)
	derived, err := zarr.Consolidate(name, document.Data, func(yield func(string, []byte) bool) {
		for below := range c.Documents(prefix, "") {
			if !yield(below.Key[len(prefix):], below.Data) {
				return
			}
		}
	})
	if err != nil {
		return document.Data // what is not valid Zarr is carried along as it was written
	}
	return derived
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
	var changed []string
	for document := range c.Changed("") {
		changed = append(changed, document.Key)
	}
	return slices.Compact(slices.Sorted(slices.Values(append(changed, c.ConsolidatedAbove(changed)...))))
}

// ConsolidatedAbove returns the keys of the documents that hold copies of any of some documents.
func (c *Catalog) ConsolidatedAbove(documents []string) (keys []string) {
	above := map[string]bool{}
	for _, key := range documents {
		for folder := range Folders(key) {
			above[folder] = true
		}
	}
	for folder := range above {
		for _, name := range []string{zarr.V3Document, zarr.V2Consolidated} {
			if document := c.Get(Prefix(folder) + name); document != nil && zarr.Consolidates(name, document.Data) {
				keys = append(keys, document.Key)
			}
		}
	}
	return keys
}
