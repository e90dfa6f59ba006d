package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	hung, poll = time.Minute, 5 * time.Millisecond
	// smallWork bounds the cells and the bytes that one input may ask for: more is slow, and not wrong.
	smallWork = 1 << 16
)

var fuzzedArrays = map[string]zarr.Spec{
	"a": {Shape: []int64{6, 5}, Chunks: []int64{4, 2}, DataType: "uint8", Compressor: "none"},
	"b": {Shape: []int64{6, 5}, Chunks: []int64{2, 2}, Shards: []int64{4, 4}, DataType: "uint8"},
	"c": {Shape: []int64{6}, Chunks: []int64{4}, DataType: "string"},
	"d": {Format: 2, Shape: []int64{6, 5}, Chunks: []int64{4, 2}, DataType: "uint8", Compressor: "gzip"},
	"e": {DataType: "int16", Shape: []int64{}, Chunks: []int64{}},
}

func addSeeds(f *testing.F) {
	points := &api.Selection{Points: slices.Concat(binary.LittleEndian.AppendUint64(nil, 5), binary.LittleEndian.AppendUint64(nil, 1))}
	strided := &api.Selection{Start: []int64{1, 0}, Count: []int64{2, 3}, Step: []int64{3, 2}}
	writes := []*api.WriteRequest{
		writeOf([]byte("\x02\x00\x00\x00ab"), putCells("c", box([]int64{3}, []int64{2}), true)),
		writeOf([]byte{1, 2}, putCells("e", &api.Selection{}, false)),
		writeOf([]byte("value"), putKey("x/y"), putKey("z")),
		writeOf(make([]byte, 8), &api.Op{Kind: &api.Op_PutChunk{PutChunk: &api.PutChunk{Array: &api.ArrayRef{Path: "a"}, Key: "c/1/2", Shape: []int64{6, 5}}}}),
		writeOf(nil, &api.Op{Kind: &api.Op_DeleteKey{DeleteKey: &api.DeleteKey{Key: "a/zarr.json"}}}, putKey("a/c/0")),
		writeOf(nil, putDocument("x/zarr.json", groupDocument)),
		createArray(f, "x", fuzzedArrays["b"]),
		{Control: &api.WriteRequest_BeginJob{BeginJob: "job"}},
	}
	for _, path := range []string{"a", "b", "d"} {
		array, appended := &api.ArrayRef{Path: path}, putCells(path, box([]int64{0, 0}, []int64{1, 5}), true)
		appended.GetPutCells().Appended = true
		writes = append(writes,
			writeOf(make([]byte, 6), putCells(path, strided, false)),
			writeOf([]byte{7}, putCells(path, points, false)),
			writeOf(nil, &api.Op{Kind: &api.Op_Resize{Resize: &api.Resize{Array: array, Shape: []int64{3, 9}}}}),
			writeOf([]byte{7}, &api.Op{Kind: &api.Op_Append{Append: &api.Append{Count: 1, Targets: []*api.Append_Target{{Array: array}}}}}, appended),
			writeOf(nil, &api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{Path: path}}}))
	}
	encode := func(message proto.Message) []byte {
		data, err := proto.Marshal(message)
		require.NoError(f, err)
		return data
	}
	for i, write := range writes {
		write.Session, write.Counter = nil, 0
		read := &api.ReadRequest{Array: &api.ArrayRef{Path: "abcde"[i%5:][:1]}, Selections: []*api.Selection{strided, points}}
		f.Add(encode(write), encode(writes[(i+7)%len(writes)]), encode(read), uint8(i))
	}
}

// FuzzRequests sends two frames, perhaps as one write or in a job, and a read. Whatever they are, each is
// answered or refused, and all that was acknowledged compacts to what a live read showed.
func FuzzRequests(f *testing.F) {
	addSeeds(f)
	original := serve(f, Network{})
	for path, spec := range fuzzedArrays {
		require.NoError(f, original.write(createArray(f, path, spec)))
		if len(spec.Shape) == 2 {
			require.NoError(f, original.write(writeOf([]byte{9}, putCells(path, box([]int64{0, 0}, []int64{5, 3}), true))))
		}
	}
	require.NoError(f, original.compact())

	f.Fuzz(func(t *testing.T, first, second, third []byte, choices uint8) {
		frames, read := []*api.WriteRequest{{}, {}}, &api.ReadRequest{}
		if errors.Join(proto.Unmarshal(first, frames[0]), proto.Unmarshal(second, frames[1]), proto.Unmarshal(third, read)) != nil ||
			slices.ContainsFunc(frames, isLargeFill) {
			return
		}
		path := filepath.Join(t.TempDir(), "data.zarr")
		require.NoError(t, os.CopyFS(path, os.DirFS(original.path)))
		s := serveAt(t, path, Network{})
		ctx, cancel := context.WithTimeout(t.Context(), hung)
		defer cancel()

		s.send(ctx, frames, choices&1 != 0, choices&6 == 6)
		_, err := s.read(ctx, read)
		requireOrderly(t, err)
		before := s.readArrays(ctx)
		require.NoError(t, drain(s.Compact(ctx, &api.CompactRequest{})))
		require.Equal(t, before, s.readArrays(ctx))
	})
}

func isLargeFill(request *api.WriteRequest) bool {
	return slices.ContainsFunc(request.Ops, func(op *api.Op) bool {
		cells := 1.0
		for _, count := range op.GetPutCells().GetSelection().GetCount() {
			cells *= float64(count)
		}
		return op.GetPutCells().GetRepeat() && cells > smallWork>>6 && cells < 1<<40
	})
}

// requireOrderly lets through every refusal, but no bug, damage, lost connection or timeout.
func requireOrderly(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		require.NotContains(t, []fault.Kind{fault.Internal, fault.Damaged, fault.Unavailable, fault.Canceled}, fault.KindOf(err), "%v", err)
	}
}

// send fills in what the frames leave out of their session.
func (s *served) send(ctx context.Context, frames []*api.WriteRequest, oneWrite, inJob bool) {
	control := func(request *api.WriteRequest) *api.Outcome {
		proto.Merge(request, writeOf(nil))
		response, err := s.Write(ctx, request)
		require.NoError(s.t, err)
		requireOrderly(s.t, response.Outcome.Err())
		return response.Outcome
	}
	var job uint64
	if inJob {
		job = control(&api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "job"}}).Job
		defer control(&api.WriteRequest{Control: &api.WriteRequest_CommitJob{CommitJob: job}})
	}
	stream, err := s.WriteStream(ctx)
	require.NoError(s.t, err)
	for i, frame := range frames {
		request := &api.WriteRequest{Session: []byte(strings.Repeat("s", sessionSize)), Counter: uint64(1 + i), Job: job}
		if oneWrite {
			request.Counter, request.More = 1, i == 0
		}
		proto.Merge(request, frame)
		_ = stream.Send(request) // the receive says how it went
	}
	require.NoError(s.t, stream.CloseSend())
	for {
		response, err := stream.Recv()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				requireOrderly(s.t, wire.Error(err))
			}
			return
		}
		requireOrderly(s.t, response.Outcome.Err())
	}
}

// read returns the start of a read's result.
func (s *served) read(ctx context.Context, request *api.ReadRequest) (data []byte, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.Read(ctx, request)
	for err == nil && len(data) < smallWork {
		var part *api.ReadResponse
		part, err = stream.Recv()
		data = append(data, part.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		return data, nil
	}
	return data, wire.Error(err)
}

// readArrays returns a corner of each array that can be read.
func (s *served) readArrays(ctx context.Context) map[string][]byte {
	corners := map[string][]byte{}
	for _, path := range []string{"a", "b", "c", "d", "e", "x"} {
		array, err := s.Describe(ctx, &api.DescribeRequest{Path: path})
		if err == nil {
			corner := box(make([]int64, len(array.Shape)), nil)
			for _, length := range array.Shape {
				corner.Count = append(corner.Count, min(length, 12))
			}
			corners[path], err = s.read(ctx, &api.ReadRequest{Array: &api.ArrayRef{Path: path}, Selections: []*api.Selection{corner}})
		}
		requireOrderly(s.t, wire.Error(err))
	}
	return corners
}
