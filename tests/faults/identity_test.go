package faults_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// restamps give every plain file a new time, and return the store to go on with.
var restamps = map[string]func(*site) *site{
	"touch": func(s *site) *site {
		launch(s.t, exec.Command("find", s.path, "-type", "f", "-exec", "touch", "{}", "+")).succeeds()
		return s
	},
	"cp -r": func(s *site) *site { return s.carry(s.t, "cp", "-r") },
	"tar": func(s *site) *site {
		to := newSite(s.t)
		const script = `tar -C "$1" -cf - . | tar -C "$2" -xf -`
		launch(s.t, exec.Command("sh", "-c", script, "sh", filepath.Dir(s.path), filepath.Dir(to.path))).succeeds()
		return to
	},
}

func appendOnce(key string, values ...int32) step {
	return func(ctx context.Context, store *client.Store) error {
		array, err := client.OpenArray[int32](ctx, store, "u")
		if err == nil {
			_, err = array.Append(ctx, 0, values, client.Key(key))
		}
		return err
	}
}

// state is all that a new time on a file must leave alone, but for the cells.
func (s *site) state() string {
	var missing []zarr.Region
	s.run("zj status").succeeds()
	s.do(func(ctx context.Context, store *client.Store) (err error) {
		missing, err = store.Missing(ctx, "u")
		return err
	})
	return fmt.Sprint(missing, s.run("zj log").succeeds())
}

func TestNewTimesChangeNoVersionKeyOrCoverage(t *testing.T) {
	t.Parallel()
	for name, restamp := range restamps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAndWithoutJournald(t, func(s *site, _ *process) {
				s.do(create("u", layout(8, 4)), create("new", layout(2, 2)), write("u", 1, 1, 2), appendOnce("day 1", 9), compact)
				s.do(write("u", 2, 3), write("new", 0, 4))
				before := s.state()
				s = restamp(s)
				s.do(appendOnce("day 1", 9))
				require.Equal(s.t, before, s.state())
				s.endsWith(contents{"u": {0, 1, 3, 0, 0, 0, 0, 0, 9}, "new": {4, 0}})
			})
		})
	}
}

// adoptLarge makes a store of more than is read as it is adopted. Each chunk starts with its number.
func (s *site) adoptLarge() (chunks, cellsInChunk int) {
	chunks, cellsInChunk = 20, 4<<20
	s.replace("zarr.json", []byte(`{"zarr_format": 3, "node_type": "group"}`))
	s.plainArray("u", layout(int64(chunks*cellsInChunk), int64(cellsInChunk)))
	for i := range chunks {
		key := fmt.Sprint("u/c/", i)
		s.replace(key, bytesOf(int32(i)))
		require.NoError(s.t, os.Truncate(s.plain(key), int64(4*cellsInChunk)))
	}
	s.run("compact").succeeds()
	return chunks, cellsInChunk
}

func (s *site) firstCells(version string, chunks, cellsInChunk int) (cells []int32) {
	require.NoError(s.t, s.pin(version, func(snapshot *client.Snapshot) error {
		array, err := client.OpenArray[int32](s.t.Context(), snapshot, "u")
		if err == nil {
			cells, err = array.Read(s.t.Context(), zarr.Region{Start: []int64{0}, Count: []int64{int64(chunks)}, Step: []int64{int64(cellsInChunk)}})
		}
		return err
	}))
	return cells
}

func TestNewTimesChangeNothingInALargeAdoptedStore(t *testing.T) {
	s := newSite(t)
	chunks, cellsInChunk := s.adoptLarge()
	before := s.state()
	require.Equal(t, before, restamps["touch"](s).state())

	s.run("zj tag", "adopted").succeeds()
	for i := range chunks {
		s.do(write("u", i*cellsInChunk, -1))
	}
	s.do(compact)
	for _, name := range []string{"cp -r", "tar", "touch"} {
		t.Run(name, func(t *testing.T) {
			there := restamps[name](&site{t: t, path: s.path})
			require.Equal(t, sequence(0, chunks), there.firstCells("adopted", chunks, cellsInChunk), "before any owner")
			there.run("zj restore", "adopted").succeeds()
			require.Equal(t, sequence(0, chunks), there.firstCells(client.Latest, chunks, cellsInChunk))
			require.NotContains(t, there.run("zj log").succeeds(), "edits")
		})
	}
}
