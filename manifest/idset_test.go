package manifest

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASetOfIDsTakesUnderAByteForEach(t *testing.T) {
	var h History
	ids := [][]byte{[]byte("odd")}
	for range 50_000 {
		ids = append(ids, h.NewObjectID())
	}
	var set IDSet
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	added := 0
	for range 2 {
		for _, id := range ids {
			if set.Add(id) {
				added++
			}
		}
	}
	runtime.ReadMemStats(&after)
	require.Equal(t, len(ids), added)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(ids)))
	slices.SortFunc(ids, slices.Compare)
	assert.Equal(t, ids, slices.SortedFunc(set.All(), slices.Compare))
}
