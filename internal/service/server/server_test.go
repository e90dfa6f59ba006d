package server

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// served is a real server on a real folder, with a connection that has its token.
type served struct {
	*Server
	api.JournalServiceClient
	t    testing.TB
	path string
}

func serve(t testing.TB, network Network) *served {
	return serveAt(t, filepath.Join(t.TempDir(), "data.zarr"), network)
}

func serveAt(t testing.TB, path string, network Network) *served {
	store, err := storage.Open(t.Context(), path)
	require.NoError(t, err)
	s := &served{t: t, path: path}
	s.Server, err = Start(t.Context(), store, Options{Network: network})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(s.Close(context.Background(), false), store.Close())) })
	s.JournalServiceClient = api.NewJournalServiceClient(s.dial())
	return s
}

func (s *served) dial() *wire.Conn {
	conn, err := wire.Dial(s.Record())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// writeOf is the first write of a new session. The last op takes the data.
func writeOf(data []byte, ops ...*api.Op) *api.WriteRequest {
	if len(ops) > 0 {
		ops[len(ops)-1].DataSize = uint64(len(data))
	}
	return &api.WriteRequest{Session: []byte(rand.Text()[:sessionSize]), Counter: 1, Ops: ops, Data: data}
}

const sessionSize = 16

// write returns a refusal as an error.
func (s *served) write(request *api.WriteRequest) error {
	response, err := s.Write(s.t.Context(), request)
	if err != nil {
		return wire.Error(err)
	}
	return response.Outcome.Err()
}

func (s *served) compact() error {
	return drain(s.Compact(s.t.Context(), &api.CompactRequest{}))
}

// drain receives all of a stream, and returns how it ended.
func drain[R any](stream grpc.ServerStreamingClient[R], err error) error {
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return wire.Error(err)
}

func putDocument(key string, document []byte) *api.Op {
	return &api.Op{Kind: &api.Op_PutDocument{PutDocument: &api.PutDocument{Key: key, Document: document, Mode: api.PutDocument_MODE_CREATE}}}
}

func putKey(key string) *api.Op { return &api.Op{Kind: &api.Op_PutKey{PutKey: &api.PutKey{Key: key}}} }

func box(start, count []int64) *api.Selection { return &api.Selection{Start: start, Count: count} }

func putCells(path string, selection *api.Selection, repeat bool) *api.Op {
	return &api.Op{Kind: &api.Op_PutCells{PutCells: &api.PutCells{Array: &api.ArrayRef{Path: path}, Selection: selection, Repeat: repeat}}}
}

func createArray(t testing.TB, path string, spec zarr.Spec) *api.WriteRequest {
	documents, err := spec.Documents()
	require.NoError(t, err)
	var ops []*api.Op
	for name, document := range documents {
		ops = append(ops, putDocument(path+"/"+name, document))
	}
	return writeOf(nil, ops...)
}

func bytesArray(length, chunk int64) zarr.Spec {
	return zarr.Spec{Shape: []int64{length}, Chunks: []int64{chunk}, DataType: "uint8", Compressor: "none"}
}

var groupDocument = []byte(`{"zarr_format":3,"node_type":"group"}`)

// requireUnchanged checks that no write is waiting, and that the server still works.
func (s *served) requireUnchanged() {
	s.t.Helper()
	status, err := s.Status(s.t.Context(), &api.StatusRequest{})
	require.NoError(s.t, err)
	require.Zero(s.t, status.WaitingWrites)
}
