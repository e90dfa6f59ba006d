package client

import (
	"context"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/hugepages"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	// maxAllocation is the most that Read allocates: a slip in a region should not end the process.
	maxAllocation = 64 << 30
	// itemOverhead is what a cell of variable length takes in memory, apart from its bytes.
	itemOverhead  = 48
	maxPointBytes = 256 << 20
)

// Read returns the cells of a region, all from one instant.
func (a *Array[T]) Read(ctx context.Context, region zarr.Region) ([]T, error) {
	if err := a.checkRead(ctx, region); err != nil {
		return nil, err
	}
	cells := zarr.Cells(region.Count)
	if cells > maxAllocation/cellMemory(int(a.layout.ItemSize)) {
		return nil, fault.Invalid.Errorf("region %v takes more than %d GiB: use Scan or ReadInto", region, maxAllocation>>30)
	}
	values := make([]T, int(cells)*a.width())
	if err := a.read(ctx, selectionOf(region), region.Count, values); err != nil {
		return nil, err
	}
	return values, nil
}

// ReadInto is [Array.Read] into the caller's slice, which must have the region's length.
func (a *Array[T]) ReadInto(ctx context.Context, region zarr.Region, values []T) error {
	if err := a.checkRead(ctx, region); err != nil {
		return err
	}
	return a.read(ctx, selectionOf(region), region.Count, values)
}

// ReadPoints returns the values of single cells, all from one instant.
func (a *Array[T]) ReadPoints(ctx context.Context, points [][]int64) ([]T, error) {
	if len(points)*len(a.layout.Shape)*8 > maxPointBytes {
		return nil, fault.Invalid.Errorf("%d points take more than %d MiB: read them in parts", len(points), maxPointBytes>>20)
	}
	packed, err := a.packPoints(points)
	if err != nil || len(points) == 0 {
		return nil, err
	}
	values := make([]T, len(points)*a.width())
	if err := a.read(ctx, &api.Selection{Points: packed}, []int64{int64(len(points))}, values); err != nil {
		return nil, err
	}
	return values, nil
}

// Scan reads a region of any size in bounded memory, all from one instant. It calls visit with
// boxes that tile the result, in any order; at counts from the result's first cell, and values
// last until visit returns. If the journal's owner changes midway, all the cells are visited anew.
func (a *Array[T]) Scan(ctx context.Context, region zarr.Region, visit func(at zarr.Region, values []T) error) error {
	if err := a.checkRead(ctx, region); err != nil {
		return err
	}
	return a.tree.source.scan(ctx, a.ref, a.layout, region, func(at zarr.Region, block *zarr.Block) error {
		return visit(at, valuesOf[T](block))
	})
}

func (a *Array[T]) checkRead(ctx context.Context, region zarr.Region) error {
	if err := unsupported(a.layout.Unreadable); err != nil {
		return err
	}
	return a.checkBounds(ctx, region)
}

func (a *Array[T]) read(ctx context.Context, selection *api.Selection, shape []int64, values []T) error {
	block, err := a.block(shape, values)
	if err != nil {
		return err
	}
	hugepages.Advise(block.Data)
	if err := a.tree.source.readInto(ctx, a.ref, selection, block); err != nil {
		return err
	}
	takeItems(values, block)
	return nil
}

func cellMemory(itemSize int) int64 {
	if itemSize == 0 {
		return itemOverhead
	}
	return int64(itemSize)
}
