package journal

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// bare is a journal without a compactor, holding one array of 64 bytes in chunks of 4.
type bare struct {
	*Journal
	t       testing.TB
	base    *manifest.Snapshot
	options Options
}

func newBare(t testing.TB, options Options) *bare {
	disk, ctx := simfs.New(simfs.Options{}), t.Context()
	store, err := storage.OpenFolder(disk, "/data.zarr")
	require.NoError(t, err)
	require.NoError(t, store.Init(ctx))
	require.NoError(t, manifest.WriteFormat(ctx, store))
	history, err := manifest.Open(ctx, store)
	require.NoError(t, err)
	options.FS, options.Dir, options.Mode, options.Fence = disk, "/", 0o600, func() error { return nil }
	b := &bare{t: t, base: history.Empty(), options: options}
	require.NoError(t, b.reopen())
	t.Cleanup(func() { b.close() })

	documents, err := zarr.Spec{Shape: []int64{64}, Chunks: []int64{4}, DataType: "uint8"}.Documents()
	require.NoError(t, err)
	create := &api.PutDocument{Key: zarr.V3Document, Document: documents[zarr.V3Document], Mode: api.PutDocument_MODE_CREATE}
	require.Zero(t, b.send(request("creator", 1, nil, &api.Op{Kind: &api.Op_PutDocument{PutDocument: create}})).Outcome.Code)
	return b
}

func (b *bare) close() {
	if b.Journal != nil {
		_ = b.Close()
	}
}

func (b *bare) reopen() (err error) {
	b.close()
	b.options.MayBeEmpty = b.options.Epoch == 0
	b.options.Epoch++
	b.Journal, err = Open(context.Background(), b.base, b.options)
	return err
}

func request(session string, counter uint64, data []byte, op *api.Op) *api.WriteRequest {
	op.DataSize = uint64(len(data))
	return &api.WriteRequest{Session: fmt.Appendf(nil, "%16s", session), Counter: counter, Ops: []*api.Op{op}, Data: data}
}

func put(session string, counter uint64, at int64, data []byte) *api.WriteRequest {
	cells := &api.PutCells{Selection: &api.Selection{Start: []int64{at}, Count: []int64{int64(len(data))}}}
	return request(session, counter, data, &api.Op{Kind: &api.Op_PutCells{PutCells: cells}})
}

func (b *bare) send(request *api.WriteRequest) *api.WriteResponse {
	pending, err := b.Write(b.t.Context(), proto.CloneOf(request))
	require.NoError(b.t, err)
	response, err := pending.Wait()
	require.NoError(b.t, err)
	return response
}

func (b *bare) read(count int64) ([]byte, error) {
	view, err := b.View()
	if err != nil {
		return nil, err
	}
	defer view.Close()
	cells := zarr.NewBlock([]int64{count}, 1)
	return cells.Data, view.ReadInto(b.t.Context(), nil, &api.Selection{Start: []int64{0}, Count: cells.Shape}, cells)
}

func (b *bare) requireCells(wanted string) {
	cells, err := b.read(int64(len(wanted)))
	require.NoError(b.t, err)
	require.Equal(b.t, wanted, string(cells))
}

func TestResendsAreAnsweredAsTheFirstTime(t *testing.T) {
	b := newBare(t, Options{})
	mark := b.send(put("other", 1, 0, []byte("...."))).Mark
	pipelined := []*api.WriteRequest{put("a", 1, 0, []byte("aa")), put("a", 2, 63, []byte("xx")), put("a", 3, 2, []byte("aa"))}
	for _, request := range pipelined {
		b.send(request)
	}
	b.send(put("other", 2, 1, []byte("bb")))
	require.NoError(t, b.reopen())

	for i, code := range []fault.Kind{0, fault.OutOfBounds, 0} {
		pipelined[i].ResentSince = mark
		assert.EqualValues(t, code, b.send(pipelined[i]).Outcome.Code)
	}
	b.requireCells("abba")
}

func TestAForgottenSessionIsNeverAppliedAgain(t *testing.T) {
	b := newBare(t, Options{MaxSessions: 4})
	old := put("old", 1, 0, []byte("o"))
	mark := b.send(put("first", 1, 0, []byte("."))).Mark
	b.send(old)
	for i := range 8 {
		b.send(put(fmt.Sprint(i), 1, 0, []byte("n")))
	}
	old.ResentSince = mark
	assert.EqualValues(t, fault.OutcomeUnknown, b.send(old).Outcome.Code)

	neverArrived := put("late", 1, 1, []byte("l"))
	neverArrived.ResentSince = b.send(put("7", 2, 0, []byte("n"))).Mark
	assert.Zero(t, b.send(neverArrived).Outcome.Code)
	b.requireCells("nl")
}

func TestTheIndexSpillsToDisk(t *testing.T) {
	b := newBare(t, Options{})
	stream, cells := b.Stream(), bytes.Repeat([]byte("abcdefgh"), 8)
	var last *Pending
	for counter := range uint64(12_000) {
		var err error
		last, err = stream.Add(t.Context(), put("a", counter+1, 0, cells))
		require.NoError(t, err)
	}
	_, err := last.Wait()
	require.NoError(t, err)
	require.NoError(t, b.index.db.Flush())
	require.NoError(t, b.index.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
	require.NotZero(t, b.index.db.Metrics().Total().TablesSize)
	b.requireCells(string(cells))
}

func (b *bare) overwrite(name string, contents []byte) {
	file, err := b.options.FS.OpenFile(name, os.O_RDWR|os.O_TRUNC, 0)
	require.NoError(b.t, err)
	_, err = file.WriteAt(contents, 0)
	require.NoError(b.t, err)
	require.NoError(b.t, file.Close())
}

// FuzzSegment changes and cuts a segment of acknowledged writes. The result is right, or names the file.
func FuzzSegment(f *testing.F) {
	for _, at := range []uint16{3, 10, offsetSpacing + 1, headerSize, headerSize + 5, headerSize + 100, 4700, 4750} {
		f.Add(at, []byte{1}, uint16(0))
		f.Add(at, []byte{}, at)
	}
	f.Fuzz(func(t *testing.T, at uint16, flips []byte, cut uint16) {
		b := newBare(t, Options{})
		b.send(put("a", 1, 0, []byte("0123456789")))
		b.send(put("a", 2, 3, []byte("abc")))
		b.send(put("a", 3, 10, []byte("!")))
		name := b.files.name(b.tip.Load().segment.id)
		contents, err := vfs.ReadFile(b.options.FS, name)
		require.NoError(t, err)
		for i, flip := range flips[:min(len(flips), offsetSpacing-offsetSize)] {
			contents[(int(at)+i)%len(contents)] ^= flip
		}
		// The newer synced offset is all that vouches for the last frame, so the two are not damaged together.
		if len(flips) == 0 || int(at)%len(contents) >= headerSize && int(at)%len(contents)+len(flips) <= len(contents) {
			contents = contents[:len(contents)-int(cut)%len(contents)]
		}
		b.overwrite(name, contents)

		var cells []byte
		if err = b.reopen(); err == nil {
			cells, err = b.read(11)
		}
		if err != nil {
			require.ErrorIs(t, err, fault.Damaged)
			require.ErrorContains(t, err, name)
			return
		}
		require.Equal(t, "012abc6789!", string(cells))
	})
}

// FuzzRecord replays an arbitrary record under a valid checksum. It may be refused, but must do no harm.
func FuzzRecord(f *testing.F) {
	for _, step := range []*stored.Step{
		{Op: put("", 1, 2, []byte("abcd")).Ops[0], TileSizes: []uint32{0, 0}, TileChecksums: []uint32{0, 0}},
		{Op: put("", 1, 0, []byte("a")).Ops[0], TileSizes: []uint32{0}, TileChecksums: []uint32{0}, PointUnits: []int64{1}},
	} {
		effects := &stored.Effects{FirstSeq: 2, Placements: []*stored.Placement{{Seq: 2, Offset: 3}}, Clips: []*stored.Clip{{Shape: []int64{5}, Seq: 2}}}
		record, _ := proto.Marshal(&stored.Record{Steps: []*stored.Step{step}, Action: &stored.Record_Apply{Apply: effects}})
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		record := &stored.Record{}
		if proto.Unmarshal(encoded, record) != nil {
			return
		}
		b := newBare(t, Options{})
		tip := b.tip.Load()
		_, head, err := encodeFrame(nil, place{tip.segment.id, tip.end}, record, 0)
		require.NoError(t, err)
		_, err = tip.segment.file.WriteAt(head, tip.end)
		require.NoError(t, err)
		if err := b.reopen(); err != nil {
			require.Contains(t, []fault.Kind{fault.Damaged, fault.Invalid}, fault.KindOf(err))
		}
	})
}

func TestZerosAheadOfSmallWritesAreNoFrames(t *testing.T) {
	b := newBare(t, Options{})
	cells := bytes.Repeat([]byte("."), 64)
	for round := range 2 {
		for i := range cells {
			cells[i] = byte('a' + (i+round)%26)
			b.send(put(fmt.Sprint("s", round), uint64(i+1), int64(i), cells[i:i+1]))
		}
		tip := b.tip.Load()
		info, err := tip.segment.file.Stat()
		require.NoError(t, err)
		require.Greater(t, info.Size(), tip.end)
		require.LessOrEqual(t, info.Size(), 2*tip.end)

		require.NoError(t, b.reopen())
		b.requireCells(string(cells))
		damage, err := b.Verify(t.Context())
		require.NoError(t, err)
		require.Empty(t, damage)
	}
}
