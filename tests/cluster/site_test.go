// Package cluster_test runs the whole product on each kind of storage: a folder and, with the build
// tag cloud, real object stores.
package cluster_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	random "math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The array u is side by side bytes, in four raw chunks.
const side, chunkSide = 32, 16

func spec() zarr.Spec {
	return zarr.Spec{Shape: []int64{side, side}, Chunks: []int64{chunkSide, chunkSide}, Compressor: "none"}
}

func TestFolder(t *testing.T) {
	runSuite(t, func(t *testing.T) string { return filepath.Join(t.TempDir(), "data.zarr") })
}

// site is one store, and a model of its array.
type site struct {
	*testing.T
	ctx         context.Context
	location    string
	zarrFormat  int // 0 is 3
	newLocation func(*testing.T) string
	files       storage.Store
	cells       []byte
	random      *random.Rand
}

func newSite(t *testing.T, newLocation func(*testing.T) string) *site {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	s := &site{T: t, ctx: t.Context(), location: newLocation(t), newLocation: newLocation, cells: make([]byte, side*side), random: random.New(random.NewPCG(1, 2))}
	s.files = must(storage.Open(s.ctx, s.location))(t)
	t.Cleanup(func() { _ = s.files.Close() })
	return s
}

func must[T any](value T, err error) func(require.TestingT) T {
	return func(t require.TestingT) T {
		if helper, ok := t.(interface{ Helper() }); ok {
			helper.Helper()
		}
		require.NoError(t, err)
		return value
	}
}

// session is an open store with its array.
type session struct {
	*client.Store
	u *client.Array[uint8]
}

// open creates the array if it is absent, and never compacts by itself.
func (s *site) open(options ...client.Option) session {
	s.Helper()
	store := must(zarrjournal.Open(s.ctx, s.location, append(options, client.WithoutCompaction())...))(s)
	s.Cleanup(func() { _ = store.Close(context.WithoutCancel(s.ctx)) })
	layout := spec()
	layout.Format = s.zarrFormat
	return session{store, must(client.CreateArray[uint8](s.ctx, store, "u", layout))(s)}
}

func (s *site) close(open session) { require.NoError(s, open.Close(s.ctx)) }

func (s *site) compact(open session) uint64 {
	s.Helper()
	return must(open.Compact(s.ctx))(s).Version
}

// put returns a write of random cells to a box, and applies it to the model.
func (s *site) put(u *client.Array[uint8], row, column, rows, columns int64) client.Op {
	values := make([]byte, rows*columns)
	for i := range rows * columns {
		values[i] = byte(1 + s.random.IntN(255))
		s.cells[(row+i/columns)*side+column+i%columns] = values[i]
	}
	return u.Put(zarr.Box([]int64{row, column}, []int64{rows, columns}), values)
}

func (s *site) write(open session, row, column, rows, columns int64) {
	s.Helper()
	must(open.Apply(s.ctx, s.put(open.u, row, column, rows, columns)))(s)
}

// scribble makes writes that overlap each other and every chunk.
func (s *site) scribble(open session) {
	s.Helper()
	for range 3 {
		s.write(open, s.random.Int64N(12), s.random.Int64N(12), 20, 20)
	}
}

func (s *site) read(in client.Scope) []byte {
	s.Helper()
	u := must(client.OpenArray[uint8](s.ctx, in, "u"))(s)
	return must(u.Read(s.ctx, zarr.Whole(u.Shape())))(s)
}

func (s *site) readVersion(open session, version uint64) []byte {
	s.Helper()
	return s.read(must(open.At(s.ctx, fmt.Sprint(version)))(s))
}

// checkPlain reads the plain view as any Zarr reader would.
func (s *site) checkPlain() {
	s.Helper()
	got := make([]byte, side*side)
	for i := range 4 {
		chunk, err := s.files.Plain().ReadAll(s.ctx, s.chunkKey(i/2, i%2))
		if !errors.Is(err, fs.ErrNotExist) {
			require.NoError(s, err)
			placeChunk(got, i/2, i%2, chunk)
		}
	}
	require.Equal(s, s.cells, got)
}

func (s *site) chunkKey(row, column int) string {
	if s.zarrFormat == 2 {
		return fmt.Sprintf("u/%d.%d", row, column)
	}
	return fmt.Sprintf("u/c/%d/%d", row, column)
}

func placeChunk(cells []byte, row, column int, chunk []byte) {
	for i := range chunkSide {
		copy(cells[(row*chunkSide+i)*side+column*chunkSide:], chunk[i*chunkSide:][:chunkSide])
	}
}

// edit replaces a chunk behind the journal's back, and returns it.
func (s *site) edit(row, column int, value byte) []byte {
	key, scratch, chunk := s.chunkKey(row, column), "scratch/"+rand.Text(), bytes.Repeat([]byte{value}, chunkSide*chunkSide)
	must(s.files.Put(s.ctx, scratch, bytes.NewReader(chunk)))(s)
	var now *storage.Info
	if info, err := s.files.Plain().Stat(s.ctx, key); err == nil {
		now = &info
	}
	require.NoError(s, must(s.files.Stage(s.ctx, "tool"+rand.Text()))(s).Publish(s.ctx, scratch, key, now))
	require.NoError(s, s.files.Delete(s.ctx, scratch))
	return chunk
}

func (s *site) list(area storage.Area, folder string) (files []storage.Info) {
	for file, err := range area.List(s.ctx, folder) {
		files = append(files, must(file, err)(s))
	}
	return files
}

// copies counts the journal's objects that take space of their own.
func (s *site) copies() (count int) {
	for _, file := range s.list(s.files.Journal(), "chunks") {
		if !s.files.Traits().SharesFiles || links(s, s.files.Journal().Name(file.Key)) == 1 {
			count++
		}
	}
	return count
}

func links(t require.TestingT, name string) uint64 {
	return uint64(must(os.Stat(name))(t).Sys().(*syscall.Stat_t).Nlink) //nolint:unconvert // it is narrower on other systems
}

func (s *site) verify(open session) {
	s.Helper()
	require.Empty(s, must(open.Verify(s.ctx))(s).Problems)
}
