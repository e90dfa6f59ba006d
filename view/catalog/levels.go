package catalog

import (
	"bytes"
	"math"
	"path"
	"slices"

	"github.com/google/btree"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
)

// A pyramid is a chain of arrays. Each but the first is a level: it is declared to be made from the one before,
// its source. A level's shape follows its source's, and nobody writes to its cells.

// levelLink leads from the path of a source to the document of its level.
type levelLink struct{ source, key string }

func linkOf(d *Document) levelLink { return levelLink{sourcePath(d.Key, d.Level), d.Key} }

func sourcePath(key string, level *stored.Level) string { return path.Join(key, "../..", level.Source) }

// relink keeps the links in step when a document takes another's place. Either may be nil.
func (c *Catalog) relink(old, document *Document) {
	if old != nil && old.Level != nil {
		if link, _ := c.links.Get(linkOf(old)); link.key == old.Key {
			c.links.Delete(link)
		}
	}
	if document != nil && document.Level != nil {
		if c.links == nil {
			c.links = btree.NewG(16, func(a, b levelLink) bool { return a.source < b.source })
		}
		c.links.ReplaceOrInsert(linkOf(document))
	}
}

// HasLevels reports whether the store has any pyramid.
func (c *Catalog) HasLevels() bool { return c.links != nil && c.links.Len() > 0 }

// Rule returns how a level is made.
func (a *Array) Rule() downsample.Rule {
	return downsample.Rule{Factor: a.Level.Factor, Method: a.Level.Method}
}

// SourcePath returns the path of the array that a level was declared to be made from.
func (a *Array) SourcePath() string { return sourcePath(a.Key, a.Level) }

// CanMake reports whether an array, which may be nil, is still of the kind that a level was declared for.
func (a *Array) CanMake(level *Array) bool {
	return a != nil && a.Unreadable() == nil && level.Unmergeable() == nil &&
		len(a.Shape) == len(level.Shape) && a.Type == level.Type && bytes.Equal(a.Fill, level.Fill)
}

// SourceOf returns the array that a level is made from. For any other array, and for nil, it returns nil.
func (c *Catalog) SourceOf(level *Array) *Array {
	if level == nil || level.Level == nil {
		return nil
	}
	if source, _ := c.ArrayAt(level.SourcePath()); source.CanMake(level) {
		return source
	}
	return nil
}

// SourcesOf returns all the arrays under a level, the coarsest first.
func (c *Catalog) SourcesOf(level *Array) (sources []*Array) {
	for source := c.SourceOf(level); source != nil; source = c.SourceOf(source) {
		sources = append(sources, source)
	}
	return sources
}

// LevelOf returns the level that is made from an array, which may be nil. It returns nil if there is none.
func (c *Catalog) LevelOf(source *Array) *Array {
	if source == nil || c.links == nil {
		return nil
	}
	link, _ := c.links.Get(levelLink{source: source.Path})
	if level, _ := c.Get(link.key).Array(); level != nil && source.CanMake(level) {
		return level
	}
	return nil
}

// LevelsOf returns all the levels above an array, the finest first.
func (c *Catalog) LevelsOf(source *Array) (levels []*Array) {
	for level := c.LevelOf(source); level != nil; level = c.LevelOf(level) {
		levels = append(levels, level)
	}
	return levels
}

// LevelsAround returns the levels that can have keys with a prefix, in the order of their keys.
func (c *Catalog) LevelsAround(prefix string) (levels []*Array) {
	if above := c.ArrayAbove(prefix); above != nil {
		return slices.DeleteFunc([]*Array{above}, func(array *Array) bool { return array.Level == nil })
	}
	for document := range c.scan(prefix, "", func(document *Document) bool { return document.Level != nil }) {
		if level, _ := document.Array(); level != nil {
			levels = append(levels, level)
		}
	}
	return levels
}

// WithLevelsResized returns the catalog in which outdated levels have the shapes that their sources give.
// It is for readers and commits: the changes come after every write, and are in no log.
func (c *Catalog) WithLevelsResized(outdated map[string]*stored.OutdatedLevel) *Catalog {
	if len(outdated) == 0 {
		return c
	}
	e := c.Edit(math.MaxUint64, nil)
	for path := range outdated {
		level, _ := e.current.ArrayAt(path)
		_ = e.resizeLevels(e.current.SourceOf(level)) // A level is smaller than its source, so its shape is valid.
	}
	return e.Catalog()
}
