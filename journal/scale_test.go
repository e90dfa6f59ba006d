package journal

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
)

func TestFillingManyChunksNamesNoneAndHoldsUpNoWriter(t *testing.T) {
	const cells = 4 * 3 * widePieces
	b := newBare(t, Options{})
	require.NoError(t, b.send(request("a", 1, nil, &api.Op{Kind: &api.Op_Resize{Resize: &api.Resize{Shape: []int64{cells}}}})).Outcome.Err())
	fill := put("a", 2, 0, []byte("x"))
	op := fill.Ops[0].GetPutCells()
	op.Repeat, op.Selection.Count[0] = true, cells

	// An earlier wide write that is never done keeps this one from being indexed.
	held := make(chan struct{})
	b.index.indexing.Store(&held)
	stream := b.Stream()
	require.NoError(t, stream.Receive(t.Context(), fill))
	var all []Touched
	for touched, err := range stream.Touched(t.Context()) {
		require.NoError(t, err)
		all = append(all, touched)
	}
	assert.Equal(t, []Touched{{Keys: []string{"zarr.json"}, Arrays: []WideArray{{"", cells / 4}}}}, all)
	pending, err := stream.Log(t.Context(), nil)
	require.NoError(t, err)
	_, err = pending.Wait()
	require.NoError(t, err)
	require.NoError(t, b.send(put("b", 1, 1, []byte("y"))).Outcome.Err())
	assert.EqualValues(t, 1, b.index.entries.Load())

	close(held)
	wanted := "xy" + strings.Repeat("x", cells-2)
	b.requireCells(wanted)
	require.NoError(t, b.reopen())
	b.requireCells(wanted)
}

func liveObjects() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapObjects)
}

func TestTheKeysOfWaitingWritesStayOutOfTheHeap(t *testing.T) {
	const writes = 3000
	b, counter := newBare(t, Options{}), uint64(0)
	send := func(key int) *api.Outcome {
		counter++
		keyed := put("a", counter, 0, []byte("x"))
		keyed.Key, keyed.Answered = fmt.Sprint(key), counter-1
		return b.send(keyed).Outcome
	}
	before := liveObjects()
	for key := range writes {
		require.False(t, send(key).Repeated)
	}
	assert.Less(t, liveObjects()-before, int64(writes/2))
	require.NoError(t, b.reopen())
	assert.True(t, send(1).Repeated)
	assert.False(t, send(writes).Repeated)
}
