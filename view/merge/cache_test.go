package merge

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr"
)

// hits reads each of so many units in turn, four times over, and counts the reads that the cache serves.
func hits(t *testing.T, units int64) (served int) {
	const unitBytes = cacheBytes / 16
	cache, cells := newUnitCache(), &zarr.Block{Data: make([]byte, unitBytes)}
	for read := range 4 * units {
		name := storedUnit{unit: read % units}
		if found, wanted := cache.get(name, unitBytes); found != nil {
			served++
		} else if wanted {
			cache.put(name, cells)
		}
		require.LessOrEqual(t, cache.bytes, cacheBytes)
	}
	require.Equal(t, served > 0, cache.bytes > 0, "it holds units that it cannot serve")
	return served
}

func TestTheCacheHoldsOnlyUnitsThatComeBackInTime(t *testing.T) {
	require.Equal(t, 2*16, hits(t, 16))
	require.Zero(t, hits(t, 17))
}
