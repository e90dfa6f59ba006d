package web

import (
	"context"
	"net/http"

	"github.com/zarrjournal/zarrjournal/internal/service/web/dataset"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

const shownArrays = 500

// listed is an array, or a pyramid with the shape and type of its finest level. A malformed array has no type.
type listed struct {
	Path   string   `json:"path"`
	Shape  []int64  `json:"shape"`
	Type   string   `json:"type"`
	Levels []string `json:"levels,omitempty"`
}

func (s *site) arrays(r *http.Request) (result any, err error) {
	err = s.view(r.Context(), r.FormValue("version"), func(_ context.Context, view *merge.View, _ uint64) error {
		shown, total := list(view, newSearch(r.FormValue("filter")))
		result = object{"arrays": shown, "total": total}
		return nil
	})
	return result, err
}

// list returns the first arrays and pyramids that a search finds, and how many it finds in all.
func list(view *merge.View, wanted search) (shown []listed, total int) {
	shown = []listed{}
	pyramidOf, seenFolders, seenPyramids := map[string]*dataset.Pyramid{}, map[string]bool{}, map[*dataset.Pyramid]bool{}
	for document := range view.Catalog.Documents("", "") {
		path, _ := catalog.Split(document.Key)
		if document.Generation == 0 || !wanted.matches("/"+path) {
			continue
		}
		for folder := range catalog.Folders(path) {
			if !seenFolders[folder] {
				seenFolders[folder] = true
				if pyramid := dataset.PyramidAt(view, folder); pyramid != nil {
					for _, level := range pyramid.Levels {
						pyramidOf[level.Path] = pyramid
					}
				}
			}
		}
		pyramid := pyramidOf[path]
		if seenPyramids[pyramid] {
			continue
		}
		seenPyramids[pyramid] = pyramid != nil
		if total++; total > shownArrays {
			continue
		}
		entry := listed{Path: path}
		array, _ := document.Array() // choosing a malformed one shows what is wrong
		if pyramid != nil {
			entry.Path, array = pyramid.Path, pyramid.Levels[0].Array
			for _, level := range pyramid.Levels {
				entry.Levels = append(entry.Levels, level.Path)
			}
		}
		if array != nil {
			entry.Shape, entry.Type = array.Shape, array.Type.Name
		}
		shown = append(shown, entry)
	}
	return shown, total
}
