package compactor_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	largeChunk  = 256 << 10
	largeChunks = 4
)

// largeBench holds an array whose chunks are large enough to skip the log.
func largeBench(t *testing.T) *bench {
	b := newBench(t)
	b.replaceArray("", largeChunks*largeChunk, largeChunk)
	b.commit(compactor.Commit{})
	return b
}

func noise(seed byte) []byte {
	cells := make([]byte, largeChunks*largeChunk)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(cells)
	return cells
}

// send writes a frame for each chunk in cells, and ends the write if they are the whole array.
func (b *bench) send(stream *journal.Stream, job uint64, cells []byte) *api.Outcome {
	b.writes++
	var pending *journal.Pending
	for at := 0; at < len(cells); at += largeChunk {
		box := &api.Selection{Start: []int64{int64(at)}, Count: []int64{largeChunk}}
		pending = must(stream.Add(b.t.Context(), &api.WriteRequest{
			Session: make([]byte, 16), Counter: b.writes, Job: job, More: at < (largeChunks-1)*largeChunk, Data: cells[at:][:largeChunk],
			Ops: []*api.Op{{Kind: &api.Op_PutCells{PutCells: &api.PutCells{Selection: box}}, DataSize: largeChunk}},
		}))(b.t)
	}
	return must(pending.Wait())(b.t).GetOutcome()
}

func (b *bench) writeAll(job uint64, cells []byte) {
	require.NoError(b.t, b.send(b.journal.Stream(), job, cells).Err())
}

func (b *bench) control(request *api.WriteRequest) *api.Outcome {
	b.writes++
	request.Session, request.Counter = make([]byte, 16), b.writes
	return must(must(b.journal.Write(b.t.Context(), request))(b.t).Wait())(b.t).Outcome
}

func (b *bench) liveCells() []byte {
	view := must(b.journal.View())(b.t)
	defer view.Close()
	cells := zarr.NewBlock([]int64{largeChunks * largeChunk}, 1)
	require.NoError(b.t, view.ReadInto(b.t.Context(), nil, &api.Selection{Start: []int64{0}, Count: cells.Shape}, cells))
	return cells.Data
}

func (b *bench) collectGarbage() {
	must(b.Collect(b.t.Context(), compactor.Collection{CollectRequest: &api.CollectRequest{KeepSeconds: 1e6}}))(b.t)
}

func TestWholeChunksAreWrittenToDiskOnce(t *testing.T) {
	b := largeBench(t)
	b.writeAll(0, noise(1))
	require.Less(t, b.journal.LogBytes(), int64(largeChunk/8))
	stored := b.objectFiles()
	b.collectGarbage()
	require.True(t, bytes.Equal(noise(1), b.liveCells()))
	b.commit(compactor.Commit{})
	require.Equal(t, stored, b.objectFiles(), "the version has the write's own objects")
	// Otherwise a tag of any earlier version would keep the object from ever becoming a difference.
	require.Equal(t, b.Head().Version, must(b.Head().Entry(t.Context(), "c/0"))(t).Object.FirstVersion)
	require.True(t, bytes.Equal(noise(1), b.liveCells()))
	require.Zero(t, b.journal.ObjectBytes())
}

func TestACommitDeletesTheObjectsThatNoVersionWillHave(t *testing.T) {
	b := largeBench(t)
	before := len(b.objectFiles())
	b.writeAll(0, noise(1)) // overwritten
	broken := b.journal.Stream()
	b.send(broken, 0, noise(2)[:3*largeChunk])
	broken.Close()
	aborted := b.control(&api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "aborted"}}).Job
	b.writeAll(aborted, noise(3))
	require.NoError(t, b.control(&api.WriteRequest{Control: &api.WriteRequest_AbortJob{AbortJob: aborted}}).Err())
	b.writeAll(0, noise(4))
	b.writes-- // A resend is answered from memory.
	b.writeAll(0, noise(4))
	b.write(5, []byte{9}) // The first chunk is merged anew.
	b.commit(compactor.Commit{})
	require.Len(t, b.objectFiles(), before+largeChunks)
	require.Zero(t, b.journal.ObjectBytes())
	require.True(t, bytes.Equal(slices.Replace(noise(4), 5, 6, 9), b.liveCells()))
}

func TestAnOpenJobKeepsItsObjectsThroughCommitsAndCollections(t *testing.T) {
	b := largeBench(t)
	job := b.control(&api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "open"}}).Job
	b.writeAll(job, noise(1))
	b.write(0, []byte{1})
	b.commit(compactor.Commit{})
	b.collectGarbage()
	require.NoError(t, b.control(&api.WriteRequest{Control: &api.WriteRequest_CommitJob{CommitJob: job}}).Err())
	b.commit(compactor.Commit{})
	require.True(t, bytes.Equal(noise(1), b.liveCells()))
}

func TestAFailedCommitKeepsTheWritesObjects(t *testing.T) {
	b := largeBench(t)
	b.writeAll(0, noise(1))
	_, err := b.Commit(t.Context(), must(b.journal.Cut())(t), compactor.Commit{Amend: func(*manifest.Draft) error { return fault.NoSpace }})
	require.ErrorIs(t, err, fault.NoSpace)
	b.commit(compactor.Commit{})
	require.True(t, bytes.Equal(noise(1), b.liveCells()))
}

func TestADamagedObjectIsNamedAndNeverCommitted(t *testing.T) {
	b := largeBench(t)
	before := b.objectFiles()
	b.writeAll(0, noise(1))
	key := slices.DeleteFunc(b.objectFiles(), func(key string) bool { return slices.Contains(before, key) })[0]
	file := must(b.disk.OpenFile(b.store.Journal().Name(key), os.O_RDWR, 0))(t)
	must(file.WriteAt([]byte("damage"), 1000))(t)
	require.NoError(t, file.Close())
	damage := must(b.journal.Verify(t.Context()))(t)
	require.Len(t, damage, 1)
	require.ErrorContains(t, damage[0], key)
	_, err := b.Commit(t.Context(), must(b.journal.Cut())(t), compactor.Commit{})
	require.ErrorIs(t, err, fault.Damaged)
	b.writeAll(0, noise(2))
	b.commit(compactor.Commit{})
	require.True(t, bytes.Equal(noise(2), b.liveCells()))
}

// A crash can take the objects of a write that had not ended, and a commit deletes them while the log still names them.
func TestObjectsThatNothingWillReadAreNoDamage(t *testing.T) {
	b := largeBench(t)
	before := b.objectFiles()
	broken := b.journal.Stream()
	b.send(broken, 0, noise(1)[:largeChunk])
	// A frame without a whole chunk has those before it logged.
	must(broken.Add(t.Context(), &api.WriteRequest{Session: make([]byte, 16), Counter: b.writes, More: true}))(t)
	broken.Close()
	aborted := b.control(&api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "aborted"}}).Job
	b.writeAll(aborted, noise(2))
	require.NoError(t, b.control(&api.WriteRequest{Control: &api.WriteRequest_AbortJob{AbortJob: aborted}}).Err())
	require.Len(t, b.objectFiles(), len(before)+1+largeChunks)
	for _, key := range b.objectFiles() {
		if !slices.Contains(before, key) {
			require.NoError(t, b.store.Delete(t.Context(), key))
		}
	}
	require.Empty(t, must(b.journal.Verify(t.Context()))(t))
}

func TestWritersThatStallKeepFewFramesInMemory(t *testing.T) {
	b := largeBench(t)
	writers, logged := 8*parallel.Cores(), 0
	for range writers {
		stalled, before := b.journal.Stream(), b.journal.Records()
		defer stalled.Close()
		b.send(stalled, 0, make([]byte, largeChunk))
		logged += int(b.journal.Records() - before)
	}
	require.Equal(t, writers/2, logged)
	b.writeAll(0, noise(1))
	require.True(t, bytes.Equal(noise(1), b.liveCells()))
}
