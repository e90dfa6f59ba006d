package server

import (
	"context"
	"fmt"
	"slices"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	// partSize is how much of a read is decoded, and sent, at a time.
	partSize = 1 << 20
	// maxNoticedChunks is the size of a read past which listing its array is cheaper than a stat for each chunk.
	maxNoticedChunks = 1 << 16
	itemsPerMessage  = 4096
)

func checkPath(path string) error {
	if path == "" {
		return nil
	}
	return storage.CheckKey(path)
}

func (s *service) Describe(ctx context.Context, request *api.DescribeRequest) (response *api.DescribeResponse, err error) {
	if err := checkPath(request.Path); err != nil {
		return nil, err
	}
	notice := func(e *engine.Engine, _ *merge.View) error {
		if request.AsKnown {
			return nil
		}
		return e.NoticeNode(ctx, request.Path)
	}
	err = s.view(ctx, request.View, notice, func(view *merge.View) error {
		response, err = view.Describe(request.Path)
		return err
	})
	return response, err
}

// send passes pooled data to gRPC without a copy.
func send(stream grpc.ServerStream, message proto.Message, data []byte) error {
	return stream.SendMsg(wire.Loan{Message: message, Returned: func() { pool.Put(data) }})
}

func (s *service) Read(request *api.ReadRequest, stream api.JournalService_ReadServer) error {
	ctx := stream.Context()
	notice := func(e *engine.Engine, view *merge.View) error { return noticeRead(ctx, e, view, request) }
	return s.view(ctx, request.View, notice, func(view *merge.View) error {
		array, err := view.Readable(request.Array)
		if err != nil {
			return err
		}
		r := &reading{view: view, array: array, stream: stream}
		for _, selection := range request.Selections {
			if err := catalog.RegionOf(selection).Check(array.Shape); err != nil && len(selection.GetPoints()) == 0 {
				return fmt.Errorf("%v: %w", array, err)
			}
		}
		for i, selection := range request.Selections {
			if len(selection.GetPoints()) > 0 {
				if err := r.points(ctx, uint32(i), selection); err != nil {
					return err
				}
			} else if len(request.Selections) == 1 {
				return r.box(ctx, selection)
			}
		}
		return r.boxes(ctx, request.Selections)
	})
}

// noticeRead leaves what is wrong with a request for the read itself to report.
func noticeRead(ctx context.Context, e *engine.Engine, view *merge.View, request *api.ReadRequest) error {
	array, _ := view.Readable(request.Array)
	if array == nil {
		return nil
	}
	keys := []string{array.Key}
	for _, selection := range request.Selections {
		if points, _ := merge.GroupPoints(array, selection.GetPoints()); points != nil {
			for _, group := range points.Groups {
				chunk, _ := array.Locate(group.Unit)
				keys = append(keys, array.ChunkKey(chunk))
			}
		}
		if region := catalog.RegionOf(selection); region.Check(array.Shape) == nil {
			if region.CountTiles(array.Chunks) > int64(maxNoticedChunks-len(keys)) {
				return e.Notice(ctx, keys[:1], withSources(view, array.Path))
			}
			for chunk := range region.Tiles(array.Chunks) {
				keys = append(keys, array.ChunkKey(chunk))
			}
		}
	}
	slices.Sort(keys)
	return noticeReduced(ctx, e, view, slices.Compact(keys))
}

type reading struct {
	view   *merge.View
	array  *catalog.Array
	stream grpc.ServerStream
	turn   sync.Mutex
}

func (r *reading) cellsIn(bytes int64) int64 {
	return max(bytes/(merge.UnitBytes(r.array)/zarr.Cells(r.array.Units.Largest())), 1)
}

// box reads a request's only selection, whole units at a time, so that none is decoded twice.
func (r *reading) box(ctx context.Context, selection *api.Selection) error {
	region := catalog.RegionOf(selection)
	if zarr.Cells(region.Count) == 0 {
		return nil
	}
	size, outer, inner := max(r.cellsIn(partSize), zarr.Cells(r.array.Units.Largest())), r.view.Workers(r.array), 1
	if zarr.Cells(region.Count) <= size {
		outer, inner = inner, outer
	}
	return parallel.Each(ctx, outer, parallel.Over(region.Split(r.array.Units, size)), func(ctx context.Context, part zarr.Tile) error {
		cells := zarr.NewBlock(part.Count, r.array.Type.Size)
		if err := r.view.ReadRegion(ctx, r.array, part.Region, cells, inner); err != nil {
			return err
		}
		return r.send(0, part.At.Start, cells)
	})
}

func (r *reading) points(ctx context.Context, index uint32, selection *api.Selection) error {
	points, err := merge.GroupPoints(r.array, selection.Points)
	if err != nil {
		return err
	}
	cells := zarr.NewBlock([]int64{points.Count}, r.array.Type.Size)
	if err := r.view.ReadPoints(ctx, r.array, points, cells); err != nil {
		return err
	}
	return r.send(index, []int64{0}, cells)
}

// send takes over a block, and sends it in messages of a bounded size.
func (r *reading) send(index uint32, start []int64, cells *zarr.Block) error {
	r.turn.Lock()
	defer r.turn.Unlock()
	if cells.ItemSize > 0 && len(cells.Data) <= wire.FrameSize {
		return send(r.stream, &api.ReadResponse{Selection: index, Start: start, Count: cells.Shape, Data: cells.Data}, cells.Data)
	}
	defer cells.Release()
	longest := int64(cells.ItemSize)
	for _, item := range cells.Items {
		longest = max(longest, int64(4+len(item)))
	}
	for part := range zarr.Whole(cells.Shape).Split(zarr.RegularGrid(cells.Shape), max(wire.FrameSize/longest, 1)) {
		response := &api.ReadResponse{Selection: index, Start: slices.Clone(start), Count: part.Count, Data: cells.AppendWire(nil, part.Region)}
		for axis := range start {
			response.Start[axis] += part.Start[axis]
		}
		if err := r.stream.SendMsg(response); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) Missing(request *api.MissingRequest, stream api.JournalService_MissingServer) error {
	ctx, path := stream.Context(), request.Array.GetPath()
	if err := checkPath(path); err != nil {
		return err
	}
	notice := func(e *engine.Engine, view *merge.View) error { return e.Notice(ctx, nil, withSources(view, path)) }
	return s.view(ctx, request.View, notice, func(view *merge.View) error {
		missing, err := view.MissingFrom(ctx, request.Array, request.Writers)
		for boxes := range slices.Chunk(missing, itemsPerMessage) {
			response := &api.MissingResponse{}
			for _, box := range boxes {
				response.Boxes = append(response.Boxes, &api.Selection{Start: box.Start, Count: box.Count})
			}
			if err := stream.Send(response); err != nil {
				return err
			}
		}
		return err
	})
}
