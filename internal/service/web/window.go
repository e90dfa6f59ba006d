package web

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/internal/service/web/dataset"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A slice decodes at most so many units and bytes.
const (
	sliceUnits = 4096
	sliceBytes = 256 << 20
)

// wish is the slice that the page asks for.
type wish struct {
	plane [2]int // the axes down and across
	size  [2]int // the most samples along them
	at    []int64
	zoom  int64 // divides the longer side
}

// window is the samples that answer a wish.
type window struct {
	zarr.Region
	// extent is how many cells the samples are spread over, on each axis.
	extent []int64
	// narrowed says that the extent is less than was wished for, since that would decode too much.
	narrowed bool
	missing  []bool
}

// windowOf returns the samples of the plane through a cell, around that cell.
func windowOf(ctx context.Context, view *merge.View, array *catalog.Array, wished wish) (w window, err error) {
	rank := len(array.Shape)
	if zarr.Cells(array.Shape) == 0 {
		return w, fault.OutOfBounds.Errorf("%v has no cells", array)
	}
	units := min(sliceUnits, sliceBytes/merge.UnitBytes(array))
	if units == 0 {
		return w, fault.Unsupported.Errorf("a chunk of %v is too large for a preview", array)
	}
	w.extent = slices.Repeat([]int64{1}, rank)
	samples := slices.Clone(w.extent)
	for i, axis := range wished.plane {
		if axis != heatmap.NoAxis {
			w.extent[axis], samples[axis] = array.Shape[axis], int64(wished.size[i])
		}
	}
	longest := slices.Max(append([]int64{1}, w.extent...))
	for axis, length := range w.extent {
		w.extent[axis] = min(length, (longest-1)/wished.zoom+1)
	}
	for {
		w.Region = zarr.Region{Start: make([]int64, rank), Count: make([]int64, rank), Step: make([]int64, rank)}
		widest, grid := 0, array.Units.Count(w.extent)
		for axis, length := range w.extent {
			w.Start[axis] = max(min(wished.at[axis]-length/2, array.Shape[axis]-length), 0)
			w.Step[axis] = (length-1)/samples[axis] + 1
			w.Count[axis] = (length-1)/w.Step[axis] + 1
			if grid[axis] > grid[widest] || grid[axis] == grid[widest] && length > w.extent[widest] {
				widest = axis
			}
		}
		if w.CountTiles(array.Units) <= units {
			w.missing, err = view.MissingCells(ctx, array, w.Region)
			return w, err
		}
		w.extent[widest] -= w.extent[widest] / 2
		w.narrowed = true
	}
}

// fills reports whether twice the cells on a side would be more than the page has room for.
func (w window) fills(wished wish) bool {
	for i, axis := range wished.plane {
		if axis != heatmap.NoAxis && w.extent[axis] > int64(wished.size[i]/2) {
			return true
		}
	}
	return false
}

func (w window) missingShare() float64 {
	var missing float64
	for _, is := range w.missing {
		if is {
			missing++
		}
	}
	return missing / float64(len(w.missing))
}

// bestLevel returns the coarsest level of a pyramid that fills the picture, and its window.
// Coarse levels are often written last, so it takes a finer one that has clearly more to show.
func bestLevel(ctx context.Context, view *merge.View, pyramid *dataset.Pyramid, wished wish) (best *dataset.Level, shown window, err error) {
	const clearlyMore = 0.05
	sharp := false
	for _, level := range slices.Backward(pyramid.Levels) {
		if level.Unreadable() != nil {
			continue
		}
		inLevel := wished
		inLevel.at = level.Locate(wished.at)
		w, failure := windowOf(ctx, view, level.Array, inLevel)
		if err = failure; err != nil {
			continue
		}
		if best != nil && w.narrowed {
			break
		}
		if best == nil || !sharp && w.missingShare() < shown.missingShare()+clearlyMore || w.missingShare() < shown.missingShare()-clearlyMore {
			best, shown, sharp = level, w, w.fills(wished)
		}
		if sharp && shown.missingShare() < clearlyMore {
			break
		}
	}
	if best != nil {
		err = ctx.Err()
	}
	return best, shown, err
}
