package journal

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

func TestTheIndexAvoidsNFS(t *testing.T) {
	options := Options{FS: vfs.OS, Dir: "/log"}
	assert.Equal(t, []string{"/log", os.TempDir()}, indexFolders(options, storage.Traits{LogFolder: "/log"}))
	assert.Equal(t, []string{os.TempDir(), "/log"}, indexFolders(options, storage.Traits{LogFolder: "/log", CachesNames: true}))
}

func TestATableGoesOnWhereADiskIsFull(t *testing.T) {
	rng, disk := rand.NewChaCha8([32]byte{}), &scratchFS{}
	contents, written := make([]byte, 3000), &table{disk: disk, untried: []string{t.TempDir(), "/no/such/folder", t.TempDir()}}
	_, _ = rng.Read(contents)
	for at := 0; at < len(contents); at += 500 {
		if written.write(contents[at : at+500]); at == 500 || at == 1500 {
			written.files[len(written.files)-1].full = true
		}
	}
	require.Len(t, written.files, 2)
	require.EqualValues(t, 1000, disk.inMemory.Load())
	for from := 0; from < len(contents); from += 250 {
		for to := from + 1; to <= len(contents); to += 333 {
			read := make([]byte, to-from)
			n, err := written.readAt(read, int64(from))
			require.NoError(t, err)
			require.Equal(t, contents[from:to], read[:n])
		}
	}
	written.free()
	assert.Zero(t, disk.inMemory.Load())
}

func TestAnIndexWithoutADiskHoldsWritersBackUntilItIsEmptied(t *testing.T) {
	t.Setenv("TMPDIR", "/no/such/folder")
	b := newBare(t, Options{})
	cells := bytes.Repeat([]byte("abcdefgh"), 8)
	b.send(put("a", 1, 0, cells))
	require.NoError(t, b.index.db.Flush(), "Pebble would repeat a failed flush for ever")
	b.requireCells(string(cells))
	require.NoError(t, b.CheckIndexRoom())

	b.index.disk.memoryLimit = 1
	require.ErrorIs(t, b.CheckIndexRoom(), fault.NoSpace)
	require.NoError(t, b.index.prune(func(uint64) bool { return true }))
	require.NoError(t, b.CheckIndexRoom())
}
