package spool_test

import (
	"bytes"
	"math/rand/v2"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// remakeArray replaces the site's array.
func (s *site) remakeArray(size, chunk int64) {
	documents, err := zarr.Spec{Shape: []int64{size}, Chunks: []int64{chunk}, DataType: "uint8"}.Documents()
	require.NoError(s, err)
	create := &api.PutDocument{Key: zarr.V3Document, Document: documents[zarr.V3Document], Mode: api.PutDocument_MODE_CREATE}
	s.send(&api.WriteRequest{Ops: []*api.Op{{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{}}}, {Kind: &api.Op_PutDocument{PutDocument: create}}}})
	require.NoError(s, s.compact())
	s.leave()
}

func (s *site) readFirst(count int) []byte {
	view, err := s.owner().Journal().View()
	require.NoError(s, err)
	defer view.Close()
	cells := zarr.NewBlock([]int64{int64(count)}, 1)
	require.NoError(s, view.ReadInto(s.Context(), nil, &api.Selection{Start: []int64{0}, Count: cells.Shape}, cells))
	return cells.Data
}

func (s *site) compactInParts() *api.Compaction {
	_, err := s.owner().Compact(s.Context(), &api.CompactRequest{Phase: api.CompactRequest_PHASE_PLAN}, nil)
	require.NoError(s, err)
	_, err = compactor.RunPart(s.Context(), s.open(), s.disk, 0, 1)
	require.NoError(s, err)
	result, err := s.owner().Compact(s.Context(), &api.CompactRequest{Phase: api.CompactRequest_PHASE_COMMIT}, nil)
	require.NoError(s, err)
	return result
}

func rangeRequest(at int, data []byte) *api.WriteRequest {
	request := putRequest(int64(at), 0)
	request.Ops[0].GetPutCells().Selection.Count[0], request.Ops[0].DataSize, request.Data = int64(len(data)), uint64(len(data)), data
	return request
}

func TestFramesThatCrossANetworkAreCompressedWhereThatPays(t *testing.T) {
	const chunk, size = 16 << 10, 128 << 10
	eachMedium(t, "", func(s *site) {
		s.remakeArray(size, chunk)
		rng, task, model := rand.NewChaCha8([32]byte{}), s.task(), make([]byte, size)
		for i := range model {
			model[i] = byte(i / 100)
		}
		_, _ = rng.Read(model[2*chunk : 3*chunk])
		// The first write has whole chunks and several frames. The second has tiles of both kinds.
		stream, first := task.Stream(), rangeRequest(size/2, model[size/2:size-chunk-7])
		first.More = true
		require.Nil(s, stream.Add(s.Context(), first))
		require.NoError(s, stream.Add(s.Context(), rangeRequest(size-chunk-7, model[size-chunk-7:])).Err())
		require.NoError(s, task.send(rangeRequest(5, model[5:size/2])).Err())
		var stored int64
		for file, err := range s.open().Journal().List(s.Context(), "inbox") {
			require.NoError(s, err)
			stored += file.Size
		}
		assert.Less(s, stored, int64(2*chunk))
		assert.Equal(s, model, s.readFirst(size))
		assert.EqualValues(s, size-5, s.owner().Status().WaitingBytes)
		report, err := s.owner().Verify(s.Context())
		require.NoError(s, err)
		assert.Empty(s, report.Problems)
		assert.EqualValues(s, size/chunk, s.compactInParts().ReusedKeys)
		assert.Equal(s, model, s.readFirst(size))
	})
}

// spoolJob writes a 1 to so many cells, each in a frame of its own.
func (s *site) spoolJob(frames int) {
	task := s.task()
	job := task.send(&api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "job"}}).Job
	for i := range frames {
		request := rangeRequest(i, []byte{1})
		request.Job = job
		require.NoError(s, task.send(request).Err())
	}
	require.NoError(s, task.send(&api.WriteRequest{Control: &api.WriteRequest_CommitJob{CommitJob: job}}).Err())
}

func TestTheOwnerMakesNoRequestForEachFrameOrObject(t *testing.T) {
	const frames = 1200
	s := newSite(t, true)
	s.remakeArray(frames, 12)
	s.spoolJob(frames)
	var requests atomic.Int64
	s.watch = func(_ *simfs.FS, bucket *simbucket.Bucket) {
		bucket.SetHook(func(request simbucket.Request) error {
			if strings.Contains(request.Key, "/frames/") || strings.Contains(request.Key, "/chunks/") {
				requests.Add(1)
			}
			return nil
		})
	}
	assert.EqualValues(t, frames/12, s.compactInParts().ReusedKeys)
	assert.Less(t, requests.Load(), int64(20))
	assert.Equal(t, bytes.Repeat([]byte{1}, frames), s.readFirst(frames))
	assert.Empty(t, s.files("frames"))
}

func TestALostOrShortFrameOfALongSpoolIsReported(t *testing.T) {
	for _, cut := range []bool{false, true} {
		s := newSite(t, true)
		s.leave()
		s.spoolJob(10)
		files := s.files("frames")
		last := files[len(files)-1]
		data, err := s.open().Journal().ReadAll(t.Context(), last)
		require.NoError(t, err)
		if s.remove(last); cut {
			s.bucket.Write(location+".journal/"+last, data[:len(data)-1])
		}
		s.checkReported(path.Base(last), make([]byte, 10))
	}
}
