package client

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Info describes an array.
type Info struct {
	// Path has no "/" at either end; that of a root array is "".
	Path   string  `json:"path"`
	Format int     `json:"zarr_format"`
	Shape  []int64 `json:"shape"`
	// Chunks is the shape of a stored chunk or shard, and Unit that of what is encoded on its own.
	Chunks []int64 `json:"chunks"`
	Unit   []int64 `json:"unit"`
	// ChunkLengths is nil unless the grid is rectilinear. It then gives the lengths of the stored chunks on
	// each axis, and Chunks and Unit are the largest shapes. Growing the array can add chunks.
	ChunkLengths [][]zarr.Run `json:"chunk_lengths,omitempty"`
	DataType     string       `json:"data_type"`
	// ItemSize is the bytes in a cell, or 0 where they vary.
	ItemSize int `json:"item_size"`
	// Document is the array's zarr.json or .zarray.
	Document []byte `json:"-"`
	// Unreadable and Unwritable are nil, or say why the array's cells cannot be handled exactly.
	Unreadable, Unwritable error `json:"-"`
}

func unsupported(reason string) error {
	if reason == "" {
		return nil
	}
	return fault.Unsupported.Errorf("%s", reason)
}

func infoOf(path string, layout *api.DescribeResponse) Info {
	own := func(shape []int64) []int64 { return append([]int64{}, shape...) }
	var lengths [][]zarr.Run
	if grid := rectilinearGrid(layout); grid != nil {
		lengths = grid.Runs()
	}
	return Info{
		ChunkLengths: lengths,
		Path:         path, Format: int(layout.ZarrFormat), Shape: own(layout.Shape), Chunks: own(layout.Chunks),
		Unit: own(layout.Unit), DataType: layout.DataType, ItemSize: int(layout.ItemSize), Document: slices.Clone(layout.Document),
		Unreadable: unsupported(layout.Unreadable), Unwritable: unsupported(layout.Unwritable),
	}
}

// rectilinearGrid returns nil for an array whose grid is of another kind.
func rectilinearGrid(layout *api.DescribeResponse) *zarr.Grid {
	if layout.Grid == nil {
		return nil
	}
	grid, _ := catalog.GridOf(layout.Grid, len(layout.Shape))
	return grid
}

// unitsOf returns the grid along which large reads and writes are best divided.
func unitsOf(layout *api.DescribeResponse) *zarr.Grid {
	if grid := rectilinearGrid(layout); grid != nil && slices.Equal(layout.Chunks, layout.Unit) {
		return grid
	}
	return zarr.RegularGrid(layout.Unit)
}

// Array is a handle to an array. Values are flat slices in C order. If the array is removed,
// replaced, moved or shifted, the handle fails with [fault.Stale].
type Array[T Element] struct {
	tree *Tree
	ref  *api.ArrayRef
	// layout is as at opening. Only the shape can change, and with it the end of a rectilinear grid.
	layout *api.DescribeResponse
	units  *zarr.Grid
	shape  atomic.Pointer[[]int64]
}

// OpenArray returns a handle to the array at a path in a [Store], [Job] or [Snapshot].
func OpenArray[T Element](ctx context.Context, in Scope, path string) (*Array[T], error) {
	path, err := cleanPath(path)
	if err != nil {
		return nil, err
	}
	layout, err := in.scope().source.describe(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := checkElement[T](path, layout); err != nil {
		return nil, err
	}
	a := &Array[T]{tree: in.scope(), ref: &api.ArrayRef{Path: path, Generation: layout.Generation}, layout: layout, units: unitsOf(layout)}
	a.shape.Store(&layout.Shape)
	return a, nil
}

// Info describes the array, with the shape that [Array.Shape] gives.
func (a *Array[T]) Info() Info {
	info := infoOf(a.ref.Path, a.layout)
	info.Shape = a.Shape()
	return info
}

// Shape returns the shape that the handle saw last. Reads and writes go by the array's present one.
func (a *Array[T]) Shape() []int64 { return append([]int64{}, *a.shape.Load()...) }

// Refresh brings [Array.Shape] up to date.
func (a *Array[T]) Refresh(ctx context.Context) error {
	layout, err := a.tree.source.describe(ctx, a.ref.Path)
	if errors.Is(err, fault.NotFound) || err == nil && layout.Generation != a.ref.Generation {
		return fault.Stale.Errorf("array %q was removed, replaced, moved or shifted: open it again", "/"+a.ref.Path)
	} else if err != nil {
		return err
	}
	a.shape.Store(&layout.Shape)
	return nil
}

// Missing returns disjoint boxes of the cells that nobody has written. A written fill value is not missing.
func (a *Array[T]) Missing(ctx context.Context) ([]zarr.Region, error) {
	return a.tree.source.missing(ctx, a.ref)
}

// checkBounds checks a region against the handle's shape and, if that is too small, the present one.
func (a *Array[T]) checkBounds(ctx context.Context, region zarr.Region) error {
	if err := region.Check(*a.shape.Load()); !errors.Is(err, fault.OutOfBounds) {
		return err
	}
	if err := a.Refresh(ctx); err != nil {
		return err
	}
	return region.Check(*a.shape.Load())
}

// checkForm passes any region that the array could grow to hold.
func (a *Array[T]) checkForm(region zarr.Region) error {
	err := region.Check(*a.shape.Load())
	if errors.Is(err, fault.OutOfBounds) && region.Check(slices.Repeat([]int64{math.MaxInt64 / 2}, len(a.layout.Shape))) == nil {
		return nil
	}
	return err
}

// width returns how many values make a cell.
func (a *Array[T]) width() int {
	if _, raw := any(*new(T)).(Raw); raw {
		return int(a.layout.ItemSize)
	}
	return 1
}

// block returns values as a block of a shape, which they must fill.
func (a *Array[T]) block(shape []int64, values []T) (*zarr.Block, error) {
	if width := a.width(); len(values)%width != 0 || int64(len(values)/width) != zarr.Cells(shape) {
		return nil, fault.Invalid.Errorf("%d values do not match the %d cells of shape %v", len(values), zarr.Cells(shape), shape)
	}
	return blockOf(shape, int(a.layout.ItemSize), values), nil
}

func selectionOf(region zarr.Region) *api.Selection {
	return &api.Selection{Start: slices.Clone(region.Start), Count: slices.Clone(region.Count), Step: slices.Clone(region.Step)}
}
