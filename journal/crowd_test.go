package journal

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
)

func TestACrowdHasAWriterForEachCore(t *testing.T) {
	const cores = 3
	var c crowd
	write := func(writer byte, size int) bool {
		return c.joins(&api.WriteRequest{Session: []byte{writer}, Data: make([]byte, size)}, cores)
	}
	require.False(t, write(1, smallestObject) || write(2, smallestObject) || write(1, smallestObject))
	require.False(t, write(3, 100), "a small write")
	require.True(t, write(3, smallestObject) && write(1, smallestObject))
	for range 4 * cores {
		write(1, smallestObject)
	}
	require.False(t, write(1, smallestObject), "the others have stopped")
}
