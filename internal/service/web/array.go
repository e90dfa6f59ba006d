package web

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	shownDocument   = 256 << 10
	shownAttributes = 200
	shownAttribute  = 2000
)

// array describes an array. Attributes go as text, since the page would round large numbers, and cannot parse NaN.
func (s *site) array(ctx context.Context, r *http.Request, of subject) (object, error) {
	named, names, documents, attributes := r.FormValue("path"), []string{}, []string{}, [][2]string{}
	for axis := range of.Shape {
		names = append(names, of.Name(axis))
	}
	for _, path := range slices.Compact([]string{named, of.Path}) {
		for _, name := range []string{zarr.V3Document, zarr.V2Array, zarr.V2Attributes} {
			if document := of.view.Catalog.Get(catalog.Prefix(path) + name); document != nil {
				documents = append(documents, string(document.Data[:min(len(document.Data), shownDocument)]))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(of.Attributes))[:min(len(of.Attributes), shownAttributes)] {
		text, isText := of.Attributes[name].(string)
		if !isText {
			text = spell(of.Attributes[name])
		}
		attributes = append(attributes, [2]string{shorten(name), shorten(text)})
	}
	base, err := s.reader.Pin(ctx, of.view.Base.Version)
	if err != nil {
		return nil, err
	}
	inBase, _ := base.Catalog.ArrayAt(of.Path) // a malformed one is of no use to a reader
	differs, err := differsFromBase(of.view, named)
	result := object{
		"shape": append([]int64{}, of.Shape...), "names": names, "chunks": of.Chunks.Largest(), "unit": of.Units.Largest(),
		"rectilinear": of.Chunks != nil && !of.Chunks.Regular(), "type": of.Type.Name, "format": of.Format,
		"documents": documents, "attributes": attributes, "moreAttributes": len(of.Attributes) - len(attributes),
		"version": of.view.Base.Version, "inVersion": inBase != nil, "differs": differs,
	}
	if of.Units != nil {
		result["busiestAxes"] = heatmap.BusiestAxes(of.Shape, of.Units)
	}
	if of.Pyramid != nil {
		levels := []listed{}
		for _, level := range of.Pyramid.Levels {
			levels = append(levels, listed{Path: level.Path, Shape: level.Shape, Type: level.Type.Name})
		}
		result["pyramid"] = object{"path": of.Pyramid.Path, "levels": levels}
	}
	return result, err
}

// differsFromBase reports whether anything waits for the keys below a path.
func differsFromBase(view *merge.View, path string) (bool, error) {
	prefix := catalog.Prefix(path)
	for range view.Catalog.Changed(prefix) {
		return true, nil
	}
	for _, err := range view.Waiting.Keys(prefix, "") {
		return true, err
	}
	return view.Catalog.DeletedAt(prefix+zarr.V3Document) > 0, nil
}

// spell returns an attribute as JSON, but with NaN and Infinity bare, which encoding/json refuses.
func spell(attribute any) string {
	var parts []string
	switch value := attribute.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("%q", value)
	case []any:
		for _, item := range value {
			parts = append(parts, spell(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, spell(name)+": "+spell(value[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(attribute)
}

func shorten(text string) string {
	if start := fmt.Sprintf("%.*s", shownAttribute, text); len(start) < len(text) {
		return start + "…"
	}
	return text
}
