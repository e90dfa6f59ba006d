package web

import (
	"context"
	"net/http"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	keptTallies = 16 * shownArrays
	// A request begins no more tallies after tallyTime. The page rests, and then asks for the others.
	tallyTime = 200 * time.Millisecond
)

// tally is how much of an array nobody has written.
type tally struct {
	Missing int64 `json:"missing"`
	Cells   int64 `json:"cells"`
	// Failure says why that is not known.
	Failure string `json:"failure,omitempty"`

	stamp string
	taken time.Time
}

type tallies = lru.Cache[arrayName, tally]

func newTallies() *tallies {
	kept, _ := lru.New[arrayName, tally](keptTallies) // the size is valid
	return kept
}

// tally tells which of the listed arrays have holes. It renews the oldest tallies first, so that each gets its turn.
func (s *site) tally(r *http.Request) (any, error) {
	version, known, lagging := r.FormValue("version"), map[string]tally{}, false
	err := s.view(r.Context(), version, func(ctx context.Context, view *merge.View, seq uint64) error {
		shown, _ := list(view, newSearch(r.FormValue("filter")))
		var paths []string
		for _, entry := range shown {
			if paths = append(paths, entry.Levels...); entry.Levels == nil {
				paths = append(paths, entry.Path)
			}
		}
		for _, path := range paths {
			// An old tally may stand in for a while, but not for an array that has grown since.
			array, _ := view.Catalog.ArrayAt(path)
			if kept, found := s.tallies.Get(arrayName{version, path}); found && (array == nil || kept.Failure != "" || kept.Cells == zarr.Cells(array.Shape)) {
				known[path] = kept
			}
		}
		slices.SortStableFunc(paths, func(a, b string) int { return known[a].taken.Compare(known[b].taken) })
		began, stamp := time.Now(), stampOf(view, seq)
		for _, path := range paths {
			switch {
			case known[path].stamp == stamp:
			case time.Since(began) < tallyTime:
				known[path] = takeTally(ctx, view, path, stamp)
				if err := ctx.Err(); err != nil {
					return err
				}
				s.tallies.Add(arrayName{version, path}, known[path])
			default:
				lagging = true
			}
		}
		return nil
	})
	return object{"tallies": known, "lagging": lagging}, err
}

func takeTally(ctx context.Context, view *merge.View, path, stamp string) tally {
	survey, err := heatmap.Take(ctx, view, &api.ArrayRef{Path: path})
	if err != nil {
		return tally{Failure: err.Error(), taken: time.Now(), stamp: stamp}
	}
	counts := survey.Counts()
	return tally{Missing: counts.Missing, Cells: counts.Missing + counts.Waiting + counts.Compacted, taken: time.Now(), stamp: stamp}
}
