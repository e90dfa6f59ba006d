package zarr

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
)

const consolidatedField = "consolidated_metadata"

// Consolidates reports whether a document holds copies of the documents below it.
func Consolidates(name string, doc []byte) bool {
	if name != V3Document {
		return name == V2Consolidated
	}
	fields, err := parseObject(doc)
	return err == nil && isV3Group(fields) && fields.get(consolidatedField).isObject()
}

// Consolidate rebuilds a document that [Consolidates] from those at or below its group, whose keys
// are relative to the group. Like zarr-python it leaves out nodes that no chain of groups leads to.
// It also leaves out malformed documents, any of which would keep the whole group from opening.
func Consolidate(name string, doc []byte, below iter.Seq2[string, []byte]) ([]byte, error) {
	fields, err := parseObject(doc)
	if name == V2Consolidated {
		if err != nil {
			fields = &object{} // all of it is derived
		}
		var metadata object
		for _, d := range reachable(below, V2Group, V2Array, V2Attributes) {
			metadata.set(d.key, d.fields.render(2))
		}
		return fields.set("metadata", metadata.render(1)).set("zarr_consolidated_format", value("1")).document()
	}
	if err != nil {
		return nil, err
	}
	var metadata object
	for _, d := range reachable(below, V3Document) {
		if d.node == "." {
			continue
		}
		if d.isGroup {
			d.fields.set(consolidatedField, inlineMetadata(&object{}, &object{}, 4))
		}
		metadata.set(d.node, d.fields.render(3))
	}
	return fields.set(consolidatedField, inlineMetadata(fields.get(consolidatedField).object(), &metadata, 1)).document()
}

func inlineMetadata(wrapper, metadata *object, depth int) value {
	return wrapper.set("kind", quote("inline")).set("must_understand", value("false")).
		set("metadata", metadata.render(depth+1)).render(depth)
}

type nodeDocument struct {
	key, node string
	fields    *object
	isGroup   bool
}

// reachable returns the documents with one of some names, level by level.
func reachable(below iter.Seq2[string, []byte], names ...string) []nodeDocument {
	var documents []nodeDocument
	isGroup := map[string]bool{} // has every node
	for key, doc := range below {
		name := path.Base(key)
		if !slices.Contains(names, name) {
			continue
		}
		fields, err := parseObject(doc)
		if err != nil {
			continue
		}
		array, err := parseArray(name, fields)
		if err != nil {
			continue
		}
		d := nodeDocument{key, path.Dir(key), fields, array == nil}
		if name != V2Attributes {
			isGroup[d.node] = d.isGroup
		}
		documents = append(documents, d)
	}
	documents = slices.DeleteFunc(documents, func(d nodeDocument) bool {
		for parent := path.Dir(d.node); parent != "." && parent != "/"; parent = path.Dir(parent) {
			if !isGroup[parent] {
				return true
			}
		}
		_, isNode := isGroup[d.node]
		return !isNode && d.node != "."
	})
	slices.SortStableFunc(documents, func(a, b nodeDocument) int {
		return cmp.Or(cmp.Compare(strings.Count(a.key, "/"), strings.Count(b.key, "/")), cmp.Compare(a.node, b.node))
	})
	return documents
}
