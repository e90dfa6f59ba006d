package scratch

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// ownTemporaryFolder has a shorter path than t.TempDir, since a socket goes in it.
func ownTemporaryFolder(t *testing.T) string {
	folder, err := os.MkdirTemp("/tmp", "zj")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	t.Setenv("TMPDIR", folder)
	return folder
}

func TestAFileHasNoName(t *testing.T) {
	folder := ownTemporaryFolder(t)
	file, err := File()
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, os.Remove(folder), "it is empty")
	_, err = File()
	require.ErrorContains(t, err, "TMPDIR")
}

func TestOnlyAbandonedSocketsOfThisHostAreRemoved(t *testing.T) {
	folder := ownTemporaryFolder(t)
	listen := func() *Socket {
		socket, err := Listen()
		require.NoError(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		return socket
	}
	live, killed, elsewhere := listen(), listen(), filepath.Join(folder, folderPrefix+"1-00000000")
	require.NoError(t, os.Mkdir(elsewhere, 0o700))
	second, err := ListenAt(filepath.Join(filepath.Dir(killed.Path()), "second"))
	require.NoError(t, err)
	defer second.Close()
	require.NoError(t, killed.folder.Close())

	next := listen()
	require.NoDirExists(t, filepath.Dir(killed.Path()))
	conn, err := net.Dial("unix", live.Path())
	require.NoError(t, err)
	for _, err := range []error{conn.Close(), live.Remove(), next.Remove(), os.Remove(elsewhere), os.Remove(folder)} {
		require.NoError(t, err)
	}
}
