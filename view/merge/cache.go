package merge

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	// cacheBytes bounds the decoded units that a process keeps for reads of small windows.
	cacheBytes = 128 << 20
	// rememberedReads is how many units are known to have been read once.
	rememberedReads = 1 << 14
)

// storedUnit names decoded cells. An object never changes, and neither does the layout of a generation.
type storedUnit struct {
	object     string
	generation uint64
	unit       int64
}

// unitCache holds the units of which a part was read more than once. A scan therefore costs it nothing.
type unitCache struct {
	mu       sync.Mutex
	readOnce *simplelru.LRU[storedUnit, int64] // by the bytes that had been read before
	read     int64
	held     *simplelru.LRU[storedUnit, *zarr.Block]
	bytes    int
}

var decodedUnits = newUnitCache()

func newUnitCache() *unitCache {
	c := &unitCache{}
	c.readOnce, _ = simplelru.NewLRU[storedUnit, int64](rememberedReads, nil)
	c.held, _ = simplelru.NewLRU(math.MaxInt, func(_ storedUnit, cells *zarr.Block) { c.bytes -= len(cells.Data) })
	return c
}

// get returns a unit's cells, which must not be changed, or else says whether to put them in. That is worth it
// only if they would still be here had they been put in at their last read.
func (c *unitCache) get(name storedUnit, size int64) (cells *zarr.Block, wanted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cells, ok := c.held.Get(name); ok {
		return cells, false
	}
	before, known := c.readOnce.Get(name)
	c.readOnce.Add(name, c.read)
	wanted = known && c.read-before <= cacheBytes
	c.read += size
	return nil, wanted
}

func (c *unitCache) put(name storedUnit, cells *zarr.Block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held.Contains(name) {
		return
	}
	c.held.Add(name, cells)
	for c.bytes += len(cells.Data); c.bytes > cacheBytes; {
		c.held.RemoveOldest()
	}
}

// withPart passes a block of a unit's shape to use. Only its cells in a region need be right, and use must not change it.
func (c *chunk) withPart(ctx context.Context, unit int64, part zarr.Region, use func(*zarr.Block)) error {
	asStored, err := c.isAsStored(unit)
	if err != nil {
		return err
	}
	var name storedUnit
	var cells *zarr.Block
	var wanted bool
	if asStored {
		name = storedUnit{string(c.entry.Object.Id), c.array.Generation, unit}
		if cells, wanted = decodedUnits.get(name, zarr.Cells(c.form.Unit)*int64(c.array.Type.Size)); cells != nil {
			use(cells)
			return nil
		}
	}
	cells = zarr.NewBlock(c.form.Unit, c.array.Type.Size)
	if !wanted {
		defer cells.Release()
	} else {
		part = zarr.Whole(cells.Shape)
	}
	if asStored {
		var decoder *zarr.Chunk
		if decoder, err = c.stored(ctx); err == nil {
			err = decoder.ReadPart(unit, cells, part)
		}
	} else {
		_, err = c.buildUnit(ctx, unit, cells)
	}
	if err != nil {
		return err
	}
	if use(cells); wanted {
		decodedUnits.put(name, cells)
	}
	return nil
}

// isAsStored reports whether a unit's cells within the array have a fixed size, and are those of the chunk's object.
func (c *chunk) isAsStored(unit int64) (bool, error) {
	if c.entry.GetObject() == nil || c.array.Type.Size == 0 || !slices.Equal(c.kept(c.seq), c.form.Shape) || c.isStale(unit) {
		return false, nil
	}
	for _, err := range c.view.Waiting.Pieces(c.key, unit, c.seq, NewestFirst) {
		return false, err
	}
	return true, nil
}
