package server

import (
	"context"
	"encoding/json"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// These calls only read the store's files, so every kind of server answers them, as the Go client would.

func (s *service) Log(_ *api.LogRequest, stream api.JournalService_LogServer) error {
	if err := s.await(stream.Context()); err != nil {
		return err
	}
	for version, err := range client.HistoryOf(s.store).Log(stream.Context()) {
		var report []byte
		if err == nil {
			report, err = json.Marshal(version)
		}
		if err == nil {
			err = stream.Send(&api.LogResponse{Json: report})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *service) Diff(ctx context.Context, request *api.DiffRequest) (*api.DiffResponse, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	difference, err := client.HistoryOf(s.store).Diff(ctx, request.OldVersion, request.NewVersion)
	if err != nil {
		return nil, err
	}
	report, err := json.Marshal(difference)
	return &api.DiffResponse{Json: report}, err
}

func (s *service) Tags(ctx context.Context, _ *api.TagsRequest) (*api.TagsResponse, error) {
	if err := s.await(ctx); err != nil {
		return nil, err
	}
	tags, err := client.HistoryOf(s.store).Tags(ctx)
	return &api.TagsResponse{Versions: tags}, err
}

// Export writes outside the store, with this process's rights and on its host. So a server that others share refuses it.
func (s *service) Export(ctx context.Context, request *api.ExportRequest) (_ *api.ExportResponse, err error) {
	if !s.exports {
		return nil, fault.Denied.Errorf("only a journald that serves one process may write outside its store")
	}
	var options storage.Options
	if request.StorageOptions != "" {
		if options, err = storage.ParseOptions([]byte(request.StorageOptions)); err != nil {
			return nil, err
		}
	}
	version, err := client.HistoryOf(s.store).Export(ctx, request.Version, request.Destination, client.StorageOptions(options))
	return &api.ExportResponse{Version: version}, err
}
