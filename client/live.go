package client

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// live reads through the owner, and so sees every acknowledged write.
type live struct {
	link *link
	view *api.View
}

// call makes a unary call, as often as it takes to reach an owner.
func call[Request, Response any](ctx context.Context, l *link, request *Request,
	method func(api.JournalServiceClient, context.Context, *Request, ...grpc.CallOption) (*Response, error),
) (response *Response, err error) {
	err = l.retry(ctx, func(c *connection) error {
		response, err = method(c.service, ctx, request)
		return err
	})
	return response, err
}

// gather makes a streaming call, and folds its responses into a result that starts anew with each owner.
func gather[Result, Request, Response any](ctx context.Context, l *link, request *Request,
	method func(api.JournalServiceClient, context.Context, *Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Response], error),
	fold func(*Result, *Response) error,
) (result Result, err error) {
	err = l.retry(ctx, func(c *connection) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		result = *new(Result)
		stream, err := method(c.service, ctx, request)
		if err != nil {
			return err
		}
		for {
			response, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := fold(&result, response); err != nil {
				return final{err}
			}
		}
	})
	return result, err
}

func (s live) describe(ctx context.Context, path string) (*api.DescribeResponse, error) {
	return call(ctx, s.link, &api.DescribeRequest{View: s.view, Path: path}, api.JournalServiceClient.Describe)
}

func (s live) document(ctx context.Context, key string) (document, error) {
	return gather(ctx, s.link, &api.GetRequest{View: s.view, Key: key}, api.JournalServiceClient.Get,
		func(d *document, part *api.GetResponse) error {
			if part.Found {
				d.found, d.generation = true, part.Generation
			}
			d.data = append(d.data, part.Data...)
			wire.Release(part.Data)
			return nil
		})
}

func (s live) children(ctx context.Context, prefix string) ([]string, error) {
	return gather(ctx, s.link, &api.ListRequest{View: s.view, Prefix: prefix, Shallow: true}, api.JournalServiceClient.List,
		func(keys *[]string, part *api.ListResponse) error {
			*keys = append(*keys, part.Keys...)
			return nil
		})
}

func (s live) missing(ctx context.Context, array *api.ArrayRef) ([]zarr.Region, error) {
	return gather(ctx, s.link, &api.MissingRequest{View: s.view, Array: array}, api.JournalServiceClient.Missing,
		func(boxes *[]zarr.Region, part *api.MissingResponse) error {
			for _, box := range part.Boxes {
				*boxes = append(*boxes, zarr.Box(box.Start, box.Count))
			}
			return nil
		})
}

func (s live) readInto(ctx context.Context, array *api.ArrayRef, selection *api.Selection, dst *zarr.Block) error {
	return s.tiles(ctx, array, selection, dst.Shape, dst.ItemSize, func(at zarr.Region, block *zarr.Block) error {
		zarr.Copy(dst, at, block, zarr.Whole(at.Count))
		return nil
	})
}

func (s live) scan(ctx context.Context, array *api.ArrayRef, layout *api.DescribeResponse, region zarr.Region, visit visitor) error {
	return s.tiles(ctx, array, selectionOf(region), region.Count, int(layout.ItemSize), visit)
}

func (s live) tiles(ctx context.Context, array *api.ArrayRef, selection *api.Selection, shape []int64, itemSize int, visit visitor) error {
	request := &api.ReadRequest{View: s.view, Array: array, Selections: []*api.Selection{selection}}
	cells, err := gather(ctx, s.link, request, api.JournalServiceClient.Read, func(cells *int64, part *api.ReadResponse) error {
		if itemSize > 0 { // items of variable length go on pointing into the message
			defer wire.Release(part.Data)
		}
		at := zarr.Box(part.Start, part.Count)
		block, err := zarr.ParseBlock(part.Count, itemSize, part.Data)
		if err := errors.Join(at.Check(shape), err); err != nil {
			return fault.Internal.Errorf("the journal's owner sent cells that were not asked for: %s", err.Error())
		}
		*cells += zarr.Cells(at.Count)
		return visit(at, block)
	})
	if err == nil && cells != zarr.Cells(shape) {
		return fault.Internal.Errorf("the journal's owner sent %d of %d cells", cells, zarr.Cells(shape))
	}
	return err
}
