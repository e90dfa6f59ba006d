// Package heatmap pictures which cells of an array are compacted, waiting or never written.
//
// A [Survey] is exact to the cell, and takes time in proportion to the chunks that were written to.
// A [Map] is drawn from it along any two axes, at a cost that does not depend on the chunks. A pixel
// stands for all the cells behind it, so one missing cell always shows. Neither reads a stored chunk,
// and both are immutable.
package heatmap

import (
	"context"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// maxCells keeps every sum of cells within an int64.
const maxCells = 1 << 62

// Survey is the state of an array's cells at one instant.
type Survey struct {
	Shape []int64
	// Units is the grid of the innermost chunks.
	Units *zarr.Grid
	// Missing is disjoint boxes of the cells that nobody has written.
	Missing []zarr.Region
	// NotWaiting is disjoint boxes of the cells that no write waits for, missing ones included.
	NotWaiting []zarr.Region
}

// Counts sorts an array's cells.
type Counts struct {
	Compacted int64 `json:"compacted"`
	Waiting   int64 `json:"waiting"`
	Missing   int64 `json:"missing"`
}

// Take surveys an array.
func Take(ctx context.Context, view *merge.View, ref *api.ArrayRef) (*Survey, error) {
	array, err := view.Catalog.Resolve(ref)
	if err != nil {
		return nil, err
	}
	if zarr.Cells(array.Shape) > maxCells {
		return nil, fault.Unsupported.Errorf("%v has more than 2^62 cells, which is too many to map", array)
	}
	s := &Survey{Shape: array.Shape, Units: array.Units}
	s.Missing, s.NotWaiting, err = view.Gaps(ctx, ref)
	return s, err
}

// Counts counts the cells in each state.
func (s *Survey) Counts() Counts {
	missing, notWaiting := cellsIn(s.Missing), cellsIn(s.NotWaiting)
	return Counts{Compacted: notWaiting - missing, Waiting: zarr.Cells(s.Shape) - notWaiting, Missing: missing}
}

func cellsIn(boxes []zarr.Region) (cells int64) {
	for _, box := range boxes {
		cells += zarr.Cells(box.Count)
	}
	return cells
}
