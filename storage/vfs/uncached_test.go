package vfs_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

func TestUncachedWritesOfAnySizeAndAlignmentArriveWhole(t *testing.T) {
	source, g := make([]byte, 1<<20), rand.New(rand.NewPCG(1, 2))
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	lengths := []int{0, 1, 4096, 128 << 10, 128<<10 + 1, 300_000, 512 << 10}
	for range 30 {
		name := filepath.Join(t.TempDir(), "file")
		file, err := vfs.OS.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
		require.NoError(t, err)
		writer, expected := io.NewOffsetWriter(vfs.Uncached(file), 0), []byte{}
		for range 3 {
			piece := source[lengths[g.IntN(len(lengths))]:][:lengths[g.IntN(len(lengths))]]
			written, err := writer.Write(piece)
			require.NoError(t, err)
			require.Equal(t, len(piece), written)
			expected = append(expected, piece...)
		}
		require.NoError(t, file.Close())
		stored, err := os.ReadFile(name)
		require.NoError(t, err)
		require.Equal(t, expected, stored)
	}
}
