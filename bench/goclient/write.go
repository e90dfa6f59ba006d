package main

import (
	"context"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// share is one writer's part of an array: blocks are dealt to the writers in turn.
type share struct {
	source          []byte // all of the array's cells
	block           []int64
	writer, writers int
	pipelined       bool
}

// write returns once all of the share is durable. As in Python, cutting blocks from the source is part of the job.
func (s share) write(ctx context.Context, store *client.Store, array *client.Array[client.Raw]) error {
	if !s.pipelined {
		return s.eachBlock(array.Info(), func(region zarr.Region, cells []client.Raw) error {
			return array.Write(ctx, region, cells)
		})
	}
	pipeline := store.Writer()
	err := s.eachBlock(array.Info(), func(region zarr.Region, cells []client.Raw) error {
		return pipeline.Add(ctx, array.Put(region, cells))
	})
	if err != nil {
		return err
	}
	return pipeline.Close(ctx)
}

func (s share) eachBlock(info client.Info, visit func(zarr.Region, []client.Raw) error) error {
	blocks := zarr.RegularGrid(s.block)
	grid := blocks.Count(info.Shape)
	var buffer []byte
	for coords, tile := range zarr.Whole(info.Shape).Tiles(blocks) {
		if zarr.Ravel(coords, grid)%int64(s.writers) != int64(s.writer) {
			continue
		}
		if err := visit(tile.Region, client.RawOf(cut(s.source, info, tile.Region, &buffer))); err != nil {
			return err
		}
	}
	return nil
}

// cut returns a region's cells: in place where they are contiguous, and otherwise in buffer.
func cut(source []byte, info client.Info, region zarr.Region, buffer *[]byte) (cells []byte) {
	size := int(zarr.Cells(region.Count)) * info.ItemSize
	*buffer = (*buffer)[:0]
	zarr.Runs(info.Shape, region, func(first, count int) {
		if cells = source[first*info.ItemSize:][:count*info.ItemSize]; len(cells) < size {
			*buffer = append(*buffer, cells...)
			cells = *buffer
		}
	})
	return cells
}
