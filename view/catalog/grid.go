package catalog

import (
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// GridMessage returns a rectilinear grid as a message, and nil for any other.
func GridMessage(grid *zarr.Grid) *api.Grid {
	if grid == nil || grid.Regular() {
		return nil
	}
	message := &api.Grid{}
	for _, runs := range grid.Runs() {
		axis := &api.Grid_Axis{}
		for _, run := range runs {
			axis.Lengths, axis.Counts = append(axis.Lengths, run.Length), append(axis.Counts, run.Count)
		}
		message.Axes = append(message.Axes, axis)
	}
	return message
}

// GridOf is the inverse of [GridMessage], for an array of some rank.
func GridOf(message *api.Grid, rank int) (*zarr.Grid, error) {
	var axes [][]zarr.Run
	for _, axis := range message.GetAxes() {
		runs := make([]zarr.Run, min(len(axis.Lengths), len(axis.Counts)))
		for i := range runs {
			runs[i] = zarr.Run{Length: axis.Lengths[i], Count: axis.Counts[i]}
		}
		axes = append(axes, runs)
	}
	if len(axes) != rank {
		return nil, fault.Invalid.Errorf("a grid of %d axes does not fit %d dimensions", len(axes), rank)
	}
	return zarr.NewGrid(axes)
}

// TileGrid returns the grid along which the cells of a checked step are divided into tiles.
func TileGrid(step *stored.Step, array *Array) (*zarr.Grid, error) {
	if step.Grid == nil {
		return array.Units, nil
	}
	return GridOf(step.Grid, len(array.Shape))
}

// keepGrid records in a step the rectilinear grid that it was first checked against. A writer that
// grows such an array itself assumes new chunks, and another writer may add different ones first.
// Tiles of a box fit any grid, but those that are bound to their chunks are then refused.
func keepGrid(step *stored.Step, grid *zarr.Grid, region zarr.Region, bound bool) error {
	switch {
	case grid == nil || grid.Regular():
	case step.Grid == nil:
		step.Grid = GridMessage(grid.Around(region))
	case bound && !proto.Equal(step.Grid, GridMessage(grid.Around(region))):
		return fault.Conflict.Errorf("another writer grew it first, which gave region %v other chunks: open it again", region)
	}
	return nil
}
