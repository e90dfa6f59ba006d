package server

import (
	"fmt"
	"strings"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

func (s *service) Get(request *api.GetRequest, stream api.JournalService_GetServer) error {
	ctx := stream.Context()
	if err := storage.CheckKey(request.Key); err != nil {
		return err
	}
	if request.GetLength() < 0 {
		return fault.Invalid.Errorf("a range cannot have length %d", request.GetLength())
	}
	notice := func(e *engine.Engine, view *merge.View) error {
		return noticeReduced(ctx, e, view, []string{request.Key})
	}
	return s.view(ctx, request.View, notice, func(view *merge.View) error {
		value, err := view.Open(ctx, request.Key)
		if err != nil {
			return err
		}
		if value == nil {
			return stream.Send(&api.GetResponse{})
		}
		defer value.Close()
		response := &api.GetResponse{Found: true, Size: value.Size()}
		if manifest.IsDocument(request.Key) {
			response.Generation = view.Catalog.Get(request.Key).Generation
		}
		offset := min(request.Offset, value.Size())
		if offset < 0 {
			offset = max(value.Size()+offset, 0)
		}
		left := value.Size() - offset
		if request.Length != nil {
			left = min(left, *request.Length)
		}
		for ; response.Found || left > 0; response = &(api.GetResponse{}) {
			data := pool.Get(int(min(left, wire.FrameSize)))
			if n, err := value.ReadAt(data, offset); n < len(data) {
				return fmt.Errorf("%s: %w", request.Key, err)
			}
			response.Data, offset, left = data, offset+int64(len(data)), left-int64(len(data))
			if err := send(stream, response, data); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *service) List(request *api.ListRequest, stream api.JournalService_ListServer) error {
	ctx := stream.Context()
	path, _ := catalog.Split(request.Prefix)
	if err := checkPath(path); err != nil {
		return err
	}
	notice := func(e *engine.Engine, view *merge.View) error {
		if !request.Shallow || view.Catalog.ArrayAbove(request.Prefix) != nil {
			return e.Notice(ctx, nil, []string{path})
		}
		var known []string
		for key, err := range view.List(ctx, catalog.Prefix(path), true) {
			if err != nil {
				return err
			}
			known = append(known, strings.TrimPrefix(key, catalog.Prefix(path)))
		}
		return e.NoticeChildren(ctx, path, known)
	}
	return s.view(ctx, request.View, notice, func(view *merge.View) error {
		response := &api.ListResponse{}
		for key, err := range view.List(ctx, request.Prefix, request.Shallow) {
			if err == nil && len(response.Keys) == itemsPerMessage {
				err, response = stream.Send(response), &api.ListResponse{}
			}
			if err != nil {
				return err
			}
			response.Keys = append(response.Keys, key)
		}
		return stream.Send(response)
	})
}
