package faults_test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// site is a store, alone in its folder, whose arrays are all of int32 and have one axis.
type site struct {
	t    *testing.T
	path string
	user *syscall.Credential // who runs the commands; nil for the test's own user
}

// contents is the cells of each array.
type contents map[string][]int32

func newSite(t *testing.T) *site {
	folder, err := os.MkdirTemp(workshop, "site-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	require.NoError(t, os.Chmod(folder, 0o755))
	return &site{t: t, path: filepath.Join(folder, "data.zarr")}
}

func (s *site) plain(key string) string   { return filepath.Join(s.path, key) }
func (s *site) journal(key string) string { return filepath.Join(s.path+storage.JournalSuffix, key) }

// carry copies or moves both folders with a command, such as "cp", "-r".
func (s *site) carry(t *testing.T, command ...string) *site {
	return s.carryTo(newSite(t), command...)
}

func (s *site) carryTo(to *site, command ...string) *site {
	launch(to.t, exec.Command(command[0], append(command[1:], s.path, s.journal(""), filepath.Dir(to.path))...)).succeeds()
	return to
}

func (s *site) owner() *owner.Record {
	files, err := storage.Open(s.t.Context(), s.path)
	require.NoError(s.t, err)
	defer files.Close()
	record, err := owner.Find(s.t.Context(), files)
	require.NoError(s.t, err)
	return record
}

// connect returns a client that is never the owner.
func (s *site) connect() *client.Store {
	s.t.Helper()
	store, err := client.Connect(s.t.Context(), s.path, client.WithoutCompaction(), client.Patience(patience))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = store.Close(context.Background()) })
	return store
}

// dial returns a connection to the present owner, which follows no successor and resends nothing.
func (s *site) dial() api.JournalServiceClient {
	conn, _, err := wire.Greet(s.t.Context(), s.owner())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	return api.NewJournalServiceClient(conn)
}

// onEachSocket runs a test twice. closeOther leaves clients of the present owner only the socket whose turn it is.
func onEachSocket(t *testing.T, test func(t *testing.T, closeOther func(*site))) {
	t.Run("direct", func(t *testing.T) { test(t, func(*site) {}) })
	t.Run("gRPC", func(t *testing.T) {
		test(t, func(s *site) { require.NoError(t, os.Remove(wire.DirectSocket(s.owner().Socket))) })
	})
}

// try works through the running journald, or else as the owner. It does not compact.
func (s *site) try(work func(context.Context, *client.Store) error) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	store, err := zarrjournal.Open(ctx, s.path, client.WithoutCompaction())
	if err != nil {
		return err
	}
	defer store.Close(ctx)
	return work(ctx, store)
}

// step is something done to a store.
type step = func(context.Context, *client.Store) error

func (s *site) do(steps ...step) {
	s.t.Helper()
	require.NoError(s.t, s.try(func(ctx context.Context, store *client.Store) (err error) {
		for i := 0; i < len(steps) && err == nil; i++ {
			err = steps[i](ctx, store)
		}
		return err
	}))
}

// layout describes an array whose chunk files are the bare cells.
func layout(length, chunk int64) zarr.Spec {
	return zarr.Spec{Shape: []int64{length}, Chunks: []int64{chunk}, DataType: "int32", Compressor: "none"}
}

func create(name string, spec zarr.Spec) step {
	return func(ctx context.Context, store *client.Store) error { return store.Create(ctx, name, spec) }
}

func write(name string, at int, values ...int32) step {
	return func(ctx context.Context, store *client.Store) error { return writeIn(ctx, store, name, at, values) }
}

func compact(ctx context.Context, store *client.Store) error {
	_, err := store.Compact(ctx)
	return err
}

func span(start, count int) zarr.Region {
	return zarr.Box([]int64{int64(start)}, []int64{int64(count)})
}

func writeIn(ctx context.Context, in client.Scope, name string, at int, values []int32) error {
	array, err := client.OpenArray[int32](ctx, in, name)
	if err != nil {
		return err
	}
	return array.Write(ctx, span(at, len(values)), values)
}

func readIn(ctx context.Context, in client.Scope, name string) ([]int32, error) {
	array, err := client.OpenArray[int32](ctx, in, name)
	if err != nil {
		return nil, err
	}
	return array.Read(ctx, zarr.Whole(array.Shape()))
}

func readAll(ctx context.Context, tree *client.Tree) (contents, error) {
	names, err := tree.Arrays(ctx)
	all := contents{}
	for i := 0; i < len(names) && err == nil; i++ {
		all[names[i]], err = readIn(ctx, tree, names[i])
	}
	return all, err
}

func (s *site) tryLive() (all contents, err error) {
	err = s.try(func(ctx context.Context, store *client.Store) (err error) {
		all, err = readAll(ctx, store.Tree)
		return err
	})
	return all, err
}

func (s *site) live() contents {
	s.t.Helper()
	all, err := s.tryLive()
	require.NoError(s.t, err)
	return all
}

// pin reads from a version's files.
func (s *site) pin(version string, read func(*client.Snapshot) error) error {
	history, err := client.OpenHistory(s.t.Context(), s.path)
	if err != nil {
		return err
	}
	defer history.Close()
	snapshot, err := history.At(s.t.Context(), version)
	if err != nil {
		return err
	}
	return read(snapshot)
}

func (s *site) tryPinned(version string) (all contents, err error) {
	err = s.pin(version, func(snapshot *client.Snapshot) (err error) {
		all, err = readAll(s.t.Context(), snapshot.Tree)
		return err
	})
	return all, err
}

func (s *site) pinned(version string) contents {
	s.t.Helper()
	all, err := s.tryPinned(version)
	require.NoError(s.t, err)
	return all
}

// plainView reads a copy of the plain view, which has no journal to help it.
func (s *site) plainView() contents {
	s.t.Helper()
	alone := newSite(s.t)
	require.NoError(s.t, os.CopyFS(alone.path, os.DirFS(s.path)))
	return alone.live()
}

// compactsTo checks that `compact` succeeds, and that the journal, the newest version and the plain view then agree.
func (s *site) compactsTo(want contents) {
	s.t.Helper()
	s.run("compact").succeeds()
	requireContents(s.t, want, s.plainView(), "the plain view")
	requireContents(s.t, want, s.live(), "a live read")
	requireContents(s.t, want, s.pinned(client.Latest), "the newest version")
}

// endsWith is compactsTo for a store in which `zj verify` finds nothing.
func (s *site) endsWith(want contents) {
	s.t.Helper()
	s.compactsTo(want)
	s.run("zj verify").succeeds()
}

// requireContents shows only the first difference, since arrays can be large.
func requireContents(t *testing.T, want, got contents, what string) {
	t.Helper()
	require.Len(t, got, len(want), what)
	for name, cells := range want {
		require.Equal(t, len(cells), len(got[name]), "the length of %s in %s", name, what)
		for i := range cells {
			if cells[i] != got[name][i] {
				end := min(i+16, len(cells))
				require.Equal(t, cells[i:end], got[name][i:end], "%s[%d:] in %s", name, i, what)
			}
		}
	}
}

// files lists the files below a folder.
func files(t *testing.T, folder string) (names []string) {
	require.NoError(t, filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func bytesOf(cells ...int32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, cells)
	return data
}

func selection(start, count int) *api.Selection {
	return &api.Selection{Start: []int64{int64(start)}, Count: []int64{int64(count)}}
}

// frame is the first write of a new session.
func frame(name string, at int, values ...int32) *api.WriteRequest {
	cells := &api.PutCells{Array: &api.ArrayRef{Path: name}, Selection: selection(at, len(values))}
	return &api.WriteRequest{
		Session: []byte(rand.Text()[:16]), Counter: 1, Data: bytesOf(values...),
		Ops: []*api.Op{{Kind: &api.Op_PutCells{PutCells: cells}, DataSize: uint64(4 * len(values))}},
	}
}
