package journal

import (
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// indexer turns consecutive steps into pieces.
type indexer struct {
	index *index
	batch *pebble.Batch
	// catalog is the one after the steps. An array that is not in it was deleted, with its pieces.
	catalog    *catalog.Catalog
	placements map[uint64]*stored.Placement
	skipped    map[uint64]bool
	// job is set for an open job, whose steps may name arrays that have been replaced since.
	job *catalog.Editor
	// wrote, if set, is told the path of each array or folder that gets data.
	wrote func(path string, seq uint64)

	piece        stored.Piece // in hand; its seq and offset run on
	step         *stored.Step
	tile         int
	pieces       uint32                // how many the step has had
	encodedTiles []*stored.EncodedTile // the step's, from the next tile on
	lastKey      string
	key, encoded []byte
}

func (x *index) begin(after *catalog.Catalog, effects *stored.Effects) *indexer {
	in := &indexer{index: x, batch: x.db.NewBatch(), catalog: after}
	in.piece.Seq = effects.FirstSeq
	if len(effects.Placements)+len(effects.Skipped) > 0 {
		in.placements, in.skipped = map[uint64]*stored.Placement{}, map[uint64]bool{}
	}
	for _, placement := range effects.Placements {
		in.placements[placement.Seq] = placement
	}
	for _, seq := range effects.Skipped {
		in.skipped[seq] = true
	}
	return in
}

func (in *indexer) commit() error {
	return errors.Join(in.batch.Commit(pebble.NoSync), in.batch.Close())
}

func (in *indexer) add(frames iter.Seq2[frame, error]) error {
	for f, err := range frames {
		if err != nil {
			return err
		}
		offset := f.payload
		for _, step := range f.record.Steps {
			in.piece = stored.Piece{Seq: in.piece.Seq, Segment: f.segment, Offset: offset}
			in.step, in.tile, in.encodedTiles = step, 0, step.EncodedTiles
			if in.pieces = 0; !in.skipped[in.piece.Seq] {
				if err := in.addStep(); err != nil {
					return err
				}
			}
			for _, size := range step.TileSizes {
				offset += int64(size)
			}
			in.piece.Seq++
		}
	}
	return nil
}

var errTiles = fault.Damaged.Errorf("the tiles of a logged write do not fit its array")

// nextTile points the piece at the step's next tile.
func (in *indexer) nextTile(kind stored.Piece_Kind) error {
	if in.tile == len(in.step.TileSizes) {
		return errTiles
	}
	p := &in.piece
	p.Kind = kind
	moveToTile(p, in.step, in.tile)
	if p.Encoded = nil; len(in.encodedTiles) > 0 && int(in.encodedTiles[0].Index) == in.tile {
		p.Encoded, in.encodedTiles = in.encodedTiles[0], in.encodedTiles[1:]
	}
	in.tile++
	return nil
}

func (in *indexer) put(key string, unit int64) (err error) {
	if in.job == nil && key != in.lastKey {
		in.index.remember(key)
	}
	in.lastKey, in.key = key, entryKey(in.key[:0], key, unit, in.piece.Seq, in.pieces)
	in.pieces++
	in.index.entries.Add(1)
	if in.encoded, err = (proto.MarshalOptions{}).MarshalAppend(in.encoded[:0], &in.piece); err != nil {
		return err
	}
	return errors.Join(in.batch.Set(in.key, in.encoded, nil), flushIfFull(in.batch))
}

func (in *indexer) putInUnit(array *catalog.Array, unit []int64) error {
	chunk, index := array.Locate(unit)
	return in.put(array.ChunkKey(chunk), index)
}

// liveArray returns the array that the step wrote to, or nil if that has been deleted since.
func (in *indexer) liveArray(ref *api.ArrayRef) *catalog.Array {
	if in.catalog.DeletedAt(catalog.Prefix(ref.GetPath())) > in.piece.Seq {
		return in.catalog.ArrayAsOf(ref.GetPath(), in.piece.Seq)
	}
	array, _ := in.catalog.ArrayAt(ref.GetPath())
	if in.job != nil && in.placements[in.piece.Seq] == nil { // A step with a placement has just been checked.
		array, _ = in.job.Resolve(ref)
	}
	return array
}

func (in *indexer) addStep() error {
	if in.wrote != nil {
		if path, ok := dataPath(in.step.Op); ok {
			in.wrote(path, in.piece.Seq)
		}
	}
	switch op := in.step.Op.GetKind().(type) {
	case *api.Op_PutKey:
		return in.addWhole(op.PutKey.Key, false)
	case *api.Op_DeleteKey:
		if !manifest.IsDocument(op.DeleteKey.Key) {
			return in.addWhole(op.DeleteKey.Key, true)
		}
	case *api.Op_PutChunk:
		if array := in.liveArray(op.PutChunk.Array); array != nil {
			if coords, ok := array.ParseChunkKey(op.PutChunk.Key); ok && array.Chunks != nil {
				in.piece.Count = array.InsideOf(op.PutChunk.Shape, coords)
			}
			return in.addWhole(catalog.Prefix(array.Path)+op.PutChunk.Key, op.PutChunk.Delete)
		}
	case *api.Op_PutCells:
		if array := in.liveArray(op.PutCells.Array); array != nil {
			return in.addCells(array, op.PutCells)
		}
	}
	return nil
}

func (in *indexer) addWhole(key string, deleted bool) error {
	if in.piece.Kind = stored.Piece_KIND_DELETE; !deleted {
		if err := in.nextTile(stored.Piece_KIND_VALUE); err != nil {
			return err
		}
	}
	return in.put(key, merge.WholeKey)
}

func (in *indexer) addCells(array *catalog.Array, op *api.PutCells) error {
	region := catalog.RegionOf(op.Selection)
	rank, placement := len(array.Shape), in.placements[in.piece.Seq]
	tiles, err := catalog.TileGrid(in.step, array)
	// The array may have shrunk since, so this only keeps a record that was never checked from doing harm.
	if err != nil || array.Unmergeable() != nil || region.Check(slices.Repeat([]int64{math.MaxInt64}, rank)) != nil ||
		len(in.step.PointUnits) == 0 && region.CountTiles(tiles) > maxFramePieces ||
		len(in.step.PointUnits) > 0 && (rank == 0 || len(in.step.PointUnits)%rank != 0) ||
		placement != nil && (int(placement.Axis) >= rank || placement.Offset < 0) {
		return errTiles
	}
	in.piece.Combine, in.piece.Masked = op.Combine, in.step.Masked
	switch {
	case len(in.step.PointUnits) > 0:
		for unit := range slices.Chunk(in.step.PointUnits, rank) {
			if err := errors.Join(in.nextTile(stored.Piece_KIND_POINTS), in.putInUnit(array, unit)); err != nil {
				return err
			}
		}
	case op.Repeat:
		return errors.Join(in.nextTile(stored.Piece_KIND_REPEAT), in.putWide(array, region))
	default:
		for _, tile := range region.Tiles(tiles) {
			if err := errors.Join(in.nextTile(stored.Piece_KIND_CELLS), in.putBox(array, tile.Region)); err != nil {
				return err
			}
		}
	}
	return nil
}

// putBox gives the tile in hand to each unit that its box meets, once that is where its append landed.
func (in *indexer) putBox(array *catalog.Array, box zarr.Region) error {
	if in.piece.Masked && in.piece.Size == 0 {
		return nil
	}
	if placement := in.placements[in.piece.Seq]; len(placement.GetPlaces()) > 0 {
		return in.putUpserted(array, box, placement)
	} else if placement != nil {
		box.Start = slices.Clone(box.Start)
		box.Start[placement.Axis] += placement.Offset
	}
	for unit := range box.Tiles(array.Units) {
		seen := box.Minus(array.Units.Corner(unit))
		in.piece.Start, in.piece.Count, in.piece.Step = seen.Start, seen.Count, seen.Step
		if err := in.putInUnit(array, unit); err != nil {
			return err
		}
	}
	return nil
}
