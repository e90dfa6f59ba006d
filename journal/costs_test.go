package journal

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func appendCell(session string, counter uint64) *api.WriteRequest {
	return request(session, counter, nil, &api.Op{Kind: &api.Op_Append{Append: &api.Append{Targets: []*api.Append_Target{{}}, Count: 1}}})
}

func TestAnAppendDoesNotLogItsArraysAttributesAgain(t *testing.T) {
	const size, appends = 64 << 10, 200
	b := newBare(t, Options{SegmentSize: size + 15_000})
	attributes := strings.Repeat("x", size)
	documents, err := zarr.Spec{Shape: []int64{64}, Chunks: []int64{4}, DataType: "uint8", Attributes: map[string]any{"history": attributes}}.Documents()
	require.NoError(t, err)
	annotate := &api.PutDocument{Key: zarr.V3Document, Document: documents[zarr.V3Document], Mode: api.PutDocument_MODE_OVERWRITE}
	require.NoError(t, b.send(request("b", 1, nil, &api.Op{Kind: &api.Op_PutDocument{PutDocument: annotate}})).Outcome.Err())
	for counter := range uint64(appends) {
		require.NoError(t, b.send(appendCell("a", counter+1)).Outcome.Err())
	}
	assert.Greater(t, len(b.closed), 1, "the appends are to span segments")
	assert.Less(t, b.LogBytes(), int64(8*size))

	document := b.Catalog().Get(zarr.V3Document).Data
	require.NoError(t, b.reopen())
	assert.Equal(t, document, b.Catalog().Get(zarr.V3Document).Data)
}

func TestAJobIsNotCheckedAgainAfterEachAppendBesideIt(t *testing.T) {
	const writes = 200
	b := newBare(t, Options{})
	job := b.send(&api.WriteRequest{Session: fmt.Appendf(nil, "%16s", "job"), Counter: 1, Control: &api.WriteRequest_BeginJob{BeginJob: "job"}}).Outcome.Job
	var reads atomic.Int64
	b.options.FS.(*simfs.FS).SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.Read {
			reads.Add(1)
		}
		return nil
	})
	for counter := range uint64(writes) {
		require.NoError(t, b.send(appendCell("other", counter+1)).Outcome.Err())
		keyed := put("job", counter+2, 64+int64(counter), []byte("x")) // It fits only if the job sees the append.
		keyed.Job, keyed.Key = job, fmt.Sprint(counter)
		require.NoError(t, b.send(keyed).Outcome.Err())
	}
	assert.Less(t, reads.Load(), int64(3*writes))
}
