package zarr

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Conversion says how a copy of an array, or of a hierarchy, is to be stored. What it leaves zero stays as it is.
type Conversion struct {
	// An array that gets new Chunks has shards only if it gets Shards too. On the axes that Shards
	// leaves out, a shard is one chunk long.
	Chunks, Shards Lengths
	// Compressor and Level are as in a [Spec].
	Compressor string
	Level      int
	// Format is 2 or 3.
	Format int
}

// IsZero reports whether the conversion asks for nothing.
func (c Conversion) IsZero() bool {
	return c.Chunks.isZero() && c.Shards.isZero() && c.Compressor == "" && c.Level == 0 && c.Format == 0
}

// arrayNode is an array of a hierarchy that is being converted.
type arrayNode struct {
	*Array
	folder             string // "." for the root
	fields, attributes *object
	// names are those of the dimensions, with "" for one that has none. They are nil if the documents list none.
	names []string
}

// labelsItsDimension reports whether the array is a coordinate that is named after its only dimension.
func (n *arrayNode) labelsItsDimension() bool {
	return len(n.names) == 1 && n.names[0] == path.Base(n.folder)
}

// Documents takes all the documents of a hierarchy, by their keys, and returns those of its copy. Attributes,
// dimension names, fill values and consolidated metadata carry over, in the way that xarray reads in each format.
// An array that needs no change keeps its documents byte for byte.
func (c Conversion) Documents(documents map[string][]byte) (map[string][]byte, error) {
	if c.IsZero() {
		return documents, nil
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	converted := maps.Clone(documents)
	// Where a node has documents of both formats, readers take the newer, and the older would go stale.
	maps.DeleteFunc(converted, func(key string, _ []byte) bool {
		return path.Base(key) != V3Document && documents[path.Join(path.Dir(key), V3Document)] != nil
	})
	var arrays []*arrayNode
	for _, key := range slices.Sorted(maps.Keys(converted)) {
		array, err := c.readNode(converted, key)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		if array != nil {
			arrays = append(arrays, array)
		}
	}
	if err := cmp.Or(c.Chunks.check("chunks", arrays), c.Shards.check("shards", arrays)); err != nil {
		return nil, err
	}
	for _, array := range arrays {
		if err := c.convertArray(converted, array); err != nil {
			return nil, fmt.Errorf("array %q: %w", path.Join("/", array.folder), err)
		}
	}
	return converted, consolidateAll(converted)
}

func (c Conversion) check() error {
	if c.Compressor == "" && c.Level != 0 {
		return fault.Invalid.Errorf("level %d needs a compressor: give zstd, gzip or blosc too", c.Level)
	}
	_, formatErr := newNode(c.Format)
	_, err := Spec{Compressor: c.Compressor, Level: c.Level}.compressor(cellType{})
	return cmp.Or(formatErr, err)
}

// readNode returns the array that a key describes, if any. A group it converts at once.
func (c Conversion) readNode(documents map[string][]byte, key string) (*arrayNode, error) {
	folder, name := path.Dir(key), path.Base(key)
	if name == V2Attributes || name == V2Consolidated || documents[key] == nil {
		return nil, nil
	}
	fields, attributes, err := parseAttributes(name, documents[key])
	if err == nil && name != V3Document {
		_, attributes, err = parseAttributes(V2Attributes, documents[path.Join(folder, V2Attributes)])
	}
	if err != nil {
		return nil, err
	}
	array, err := parseArray(name, fields)
	switch {
	case err != nil:
		return nil, err
	case array != nil:
		node := &arrayNode{Array: array, folder: folder, fields: fields, attributes: attributes}
		node.names = node.dimensionNames()
		return node, nil
	case c.Format == 0 || (c.Format == 3) == (name == V3Document):
		return nil, nil
	}
	group, _ := newNode(c.Format)
	consolidated := Consolidates(name, documents[key]) || documents[path.Join(folder, V2Consolidated)] != nil
	if c.Format == 3 {
		if group.set("node_type", quote("group")); consolidated {
			group.set(consolidatedField, value("{}"))
		}
		return nil, replaceNode(documents, folder, V3Document, group, attributes)
	}
	err = replaceNode(documents, folder, V2Group, group, attributes)
	if consolidated {
		documents[path.Join(folder, V2Consolidated)] = []byte("{}")
	}
	return nil, err
}

// replaceNode gives a node the documents of another format.
func replaceNode(documents map[string][]byte, folder, name string, fields, attributes *object) (err error) {
	for _, old := range []string{V3Document, V2Array, V2Group, V2Attributes, V2Consolidated} {
		delete(documents, path.Join(folder, old))
	}
	if name == V3Document {
		fields.set("attributes", attributes.render(1))
	} else if documents[path.Join(folder, V2Attributes)], err = attributes.document(); err != nil {
		return err
	}
	documents[path.Join(folder, name)], err = fields.document()
	return err
}

func (c Conversion) convertArray(documents map[string][]byte, node *arrayNode) error {
	format := cmp.Or(c.Format, node.Format)
	sameCodecs := format == node.Format && c.Compressor == ""
	if sameCodecs && c.Chunks.of(node) == nil && c.Shards.of(node) == nil {
		return nil
	}
	if node.Chunks == nil {
		return node.unreadable
	}
	chunking, err := c.chunkingOf(node, format)
	if err != nil || sameCodecs && chunking.equal(node.chunking()) {
		return err
	}
	if node.unreadable != nil {
		return node.unreadable
	}
	fields, name := node.fields, map[int]string{2: V2Array, 3: V3Document}[format]
	codecs := node.pipeline()
	if format != node.Format {
		fields, codecs = node.inOtherFormat(), codecs.inOtherFormat(node.cell)
	}
	if c.Compressor != "" {
		compressor, _ := Spec{Format: format, Compressor: c.Compressor, Level: c.Level}.compressor(node.cell) // it was checked
		codecs.setCompressor(compressor)
	}
	codecs.describe(fields, chunking)
	array, err := parseArray(name, fields)
	// A filter that could change cells is left out, such as delta on floats. Bitround spares only the fill value.
	if err != nil || array.Unmergeable() != nil || array.form.droppedBits > 0 && !bytes.Equal(array.Fill, node.Fill) {
		codecs.filters = nil
		codecs.describe(fields, chunking)
		if array, err = parseArray(name, fields); err == nil {
			err = array.Unmergeable()
		}
	}
	if err != nil {
		return err
	}
	if format != node.Format {
		return replaceNode(documents, node.folder, name, fields, node.attributes)
	}
	documents[path.Join(node.folder, name)], err = fields.document()
	return err
}

// ReadsAbsentAs reports whether a chunk that another array leaves out can be left out of this one too.
func (a *Array) ReadsAbsentAs(other *Array) bool {
	return bytes.Equal(a.Fill, other.Fill) && (!a.nullFill || other.nullFill)
}

// consolidateAll rebuilds all the consolidated metadata of a hierarchy.
func consolidateAll(documents map[string][]byte) (err error) {
	keys := slices.Sorted(maps.Keys(documents))
	for _, key := range keys {
		name := path.Base(key)
		if !Consolidates(name, documents[key]) {
			continue
		}
		prefix := strings.TrimSuffix(key, name)
		first, _ := slices.BinarySearch(keys, prefix)
		documents[key], err = Consolidate(name, documents[key], func(yield func(string, []byte) bool) {
			for _, below := range keys[first:] {
				if relative, ok := strings.CutPrefix(below, prefix); !ok || !yield(relative, documents[below]) {
					return
				}
			}
		})
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}
