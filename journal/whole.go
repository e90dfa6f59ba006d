package journal

import (
	"cmp"
	"context"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// In a write of several frames, a tile that is a whole chunk is encoded while the next frames arrive. The log
// gets the encoded bytes or, if they are many, only the name of the object that holds them. A write of one frame
// would wait for its encoding on a single core, so its chunks are left to the compactor, unless it is one of a [crowd]
// or is too large to be worth logging.
const (
	// Below these sizes, encoding a chunk early and giving it an object save less than they cost.
	smallestWholeChunk = 16 << 10
	smallestObject     = 128 << 10
	largestLoggedAlone = 4 << 20
	// encodingBytesPerCore bounds the cells that wait to be encoded and stored. A larger chunk counts as so many.
	encodingBytesPerCore = 8 << 20
	// framesPerCore bounds the frames that all writers together keep in memory while they send their next ones.
	framesPerCore = 4
)

// Encoder encodes the whole chunks of all writers. It is safe for concurrent use.
type Encoder struct {
	eager  bool // see Options.EagerEncoding
	memory *semaphore.Weighted
	// cores keeps chunks from taking turns on a core, each with buffers of its own.
	cores  *semaphore.Weighted
	frames *semaphore.Weighted
	crowd  crowd
	// put stores an object. Where it is nil, all encoded chunks stay in their frames.
	put func(context.Context, []byte) (*stored.Object, error)
	// reductions is nil unless this process compacts the chunks too.
	reductions *merge.Reductions
}

// NewEncoder returns an encoder that leaves all encoded chunks in their frames.
func NewEncoder(eager bool) *Encoder {
	cores := int64(parallel.Cores())
	return &Encoder{
		eager: eager, memory: semaphore.NewWeighted((cores + 1) * encodingBytesPerCore),
		cores: semaphore.NewWeighted(cores), frames: semaphore.NewWeighted(cores * framesPerCore),
	}
}

// takesAlone reports whether the whole chunks of a write of one frame are to be encoded. A crowd's never queue
// for memory, since every writer in the queue would hold a second copy of its frame.
func (e *Encoder) takesAlone(write *api.WriteRequest) bool {
	if e.eager || len(write.Data) > largestLoggedAlone {
		return true
	}
	weight := int64(len(write.Data))
	if !e.crowd.joins(write, parallel.Cores()) || !e.memory.TryAcquire(weight) {
		return false
	}
	e.memory.Release(weight)
	return true
}

// wholeChunk is a tile that is to be encoded.
type wholeChunk struct {
	step  *stored.Step
	index int // among the step's tiles
	array *catalog.Array
	// level is the next one of the array's pyramid, or nil.
	level *catalog.Array
	box   zarr.Region
	// data is pooled. It holds the cells, then the encoded chunk, and nothing once an object has that.
	data   []byte
	object *stored.Object
}

// mayEncode reports whether the tiles of an op can be whole chunks that are worth encoding.
func (e *Encoder) mayEncode(array *catalog.Array, op *api.PutCells) bool {
	return e != nil && array.HasPlainChunks() && !op.Appended && op.Selection.GetStep() == nil && op.Combine == "" &&
		(e.eager || zarr.Cells(array.Chunks.Largest())*int64(cmp.Or(array.Type.Size, 8)) >= smallestWholeChunk)
}

// isWholeChunk leaves out a chunk that lies mostly past the array's end, since appends are likely to follow.
func isWholeChunk(array *catalog.Array, coords []int64, tile zarr.Region) bool {
	return slices.Equal(tile.Count, array.Inside(coords)) && 4*zarr.Cells(tile.Count) >= zarr.Cells(array.Chunks.Largest())
}

// setAside makes a part of some cells a tile that is to be encoded.
func (t *Tiles) setAside(step *stored.Step, array *catalog.Array, cells *zarr.Block, part zarr.Tile) {
	var tile []byte
	if size := cells.WireSize(part.At); t.mayTake && size == len(t.source) {
		tile, t.source = t.source, nil
	} else {
		tile = cells.AppendWire(pool.Get(size)[:0], part.At)
	}
	t.whole = append(t.whole, &wholeChunk{step: step, index: len(step.TileSizes), array: array, level: t.level, box: part.Region.Clone(), data: tile})
	step.TileSizes, step.TileChecksums = append(step.TileSizes, uint32(len(tile))), append(step.TileChecksums, 0)
	if t.keyed { // The key's digest must not depend on what is encoded.
		step.TileChecksums[len(step.TileChecksums)-1] = checksum.Of(tile)
	}
}

// Encode begins to encode the whole chunks among the tiles, once there is memory for that. It returns a function
// that waits for them, and then puts them in their places. If there are any, the tiles stop sharing the request's data.
func (t *Tiles) Encode(ctx context.Context) (finish func() error) {
	if len(t.whole) == 0 {
		return func() error { return nil }
	}
	if t.shared > 0 {
		t.ownPayload(0)
	}
	e, group := t.encoder, errgroup.Group{}
	t.source = nil
	for _, chunk := range t.whole {
		weight := min(int64(len(chunk.data)), encodingBytesPerCore)
		if err := e.memory.Acquire(ctx, weight); err != nil {
			group.Go(func() error { return err })
			break
		}
		group.Go(func() error {
			defer e.memory.Release(weight)
			return e.encode(ctx, chunk)
		})
	}
	return func() error {
		err := group.Wait()
		t.placeEncoded()
		return err
	}
}

func (e *Encoder) encode(ctx context.Context, chunk *wholeChunk) (err error) {
	if err := e.cores.Acquire(ctx, 1); err != nil {
		return err
	}
	if chunk.level != nil && e.reductions != nil {
		keep := e.reductions.KeepEarly(chunk.array, chunk.level, chunk.box, chunk.data)
		defer func() { keep(uint32(len(chunk.data)), checksum.Of(chunk.data), chunk.object) }()
	}
	encoded, err := chunk.array.EncodeChunk(chunk.box.Count, chunk.data)
	e.cores.Release(1)
	defer pool.Put(encoded)
	if chunk.data = nil; err != nil || len(encoded) == 0 {
		return err
	}
	if e.put != nil && (len(encoded) >= smallestObject || e.eager && chunk.index%2 == 0) {
		chunk.object, err = e.put(ctx, encoded)
		return err
	}
	chunk.data = pool.Get(len(encoded)) // the encoder's buffer may be far larger
	copy(chunk.data, encoded)
	return nil
}

// cellBytes returns how much the tiles take while none is encoded.
func (t *Tiles) cellBytes() int64 {
	size := len(t.payload())
	for _, chunk := range t.whole {
		size += len(chunk.data)
	}
	return int64(size)
}

// placeEncoded makes the payload anew, with each encoded chunk in the place of its cells.
func (t *Tiles) placeEncoded() {
	others, whole, payload := t.payload(), t.whole, pool.Get(int(t.cellBytes()))[:0]
	for _, step := range t.Steps {
		for i, size := range step.TileSizes {
			if len(whole) == 0 || whole[0].step != step || whole[0].index != i {
				payload, others = append(payload, others[:size]...), others[size:]
				continue
			}
			chunk := whole[0]
			payload, whole = append(payload, chunk.data...), whole[1:]
			step.TileSizes[i], step.TileChecksums[i] = uint32(len(chunk.data)), checksum.Of(chunk.data)
			step.EncodedTiles = append(step.EncodedTiles, &stored.EncodedTile{Index: uint32(i), CellBytes: uint64(size), Object: chunk.object})
		}
	}
	steps := t.Steps
	t.Release()
	t.Steps, t.own = steps, payload
}
