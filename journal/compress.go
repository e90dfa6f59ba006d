package journal

import (
	"cmp"
	"context"
	"io"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// Tiles that cross a network are compressed one by one, so that each can still be read alone. Blosc shuffles the
// bytes of cells, and its header says how, so a reader needs to know nothing of the array.
const (
	smallestCompressed = 1 << 10
	// A frame's other tiles are left as they are once this many in a row have not shrunk by an eighth.
	triesInVain = 2
)

func tileCodec(cellSize int) (codec.Codec, error) {
	return codec.New("blosc", []byte(`{"cname": "zstd", "clevel": 1, "shuffle": 1}`), cellSize)
}

// Compress shrinks the tiles of cells where that is worth it. It comes after [Tiles.Encode] has finished.
// documents has the arrays that the steps write to.
func (t *Tiles) Compress(documents *catalog.Catalog) error {
	rest, failures := t.payload(), 0
	if len(rest) < smallestCompressed {
		return nil
	}
	payload := pool.Get(len(rest))[:0]
	var scratch []byte
	for _, step := range t.Steps {
		var compressor codec.Codec
		for i, size := range step.TileSizes {
			tile := rest[:size]
			rest = rest[size:]
			if size >= smallestCompressed && failures < triesInVain && step.Op.GetPutCells() != nil && !isEncoded(step, i) {
				var err error
				if compressor == nil {
					compressor, err = tileCodec(cellSizeOf(step, documents))
				}
				if err == nil {
					scratch, err = compressor.Encode(scratch, tile)
				}
				if err != nil {
					return err
				}
				if failures++; len(scratch) <= len(tile)-len(tile)/8 {
					tile, failures = scratch, 0
					markCompressed(step, i, tile)
				}
			}
			payload = append(payload, tile...)
		}
	}
	pool.Put(t.own)
	t.own = payload
	return nil
}

func isEncoded(step *stored.Step, tile int) bool {
	_, found := slices.BinarySearchFunc(step.EncodedTiles, tile, func(e *stored.EncodedTile, tile int) int { return cmp.Compare(int(e.Index), tile) })
	return found
}

func cellSizeOf(step *stored.Step, documents *catalog.Catalog) int {
	if array, _ := documents.ArrayAt(step.Op.GetPutCells().Array.GetPath()); array != nil {
		return max(array.Type.Size, 1)
	}
	return 1
}

func markCompressed(step *stored.Step, i int, compressed []byte) {
	if step.RawSizes == nil {
		step.RawSizes = make([]uint32, len(step.TileSizes))
	}
	step.RawSizes[i], step.TileSizes[i], step.TileChecksums[i] = step.TileSizes[i], uint32(len(compressed)), checksum.Of(compressed)
}

// moveToTile moves a piece on to a step's tile number i, from the one before.
func moveToTile(piece *stored.Piece, step *stored.Step, i int) {
	piece.Offset += int64(cmp.Or(piece.CompressedSize, piece.Size))
	piece.Size, piece.CompressedSize, piece.Checksum = step.TileSizes[i], 0, step.TileChecksums[i]
	if i < len(step.RawSizes) && step.RawSizes[i] > 0 {
		piece.Size, piece.CompressedSize = step.RawSizes[i], step.TileSizes[i]
	}
}

// savedBytes returns how much smaller compression has made a step's tiles.
func savedBytes(step *stored.Step) (saved uint64) {
	for i, size := range step.TileSizes[:min(len(step.RawSizes), len(step.TileSizes))] {
		saved += uint64(max(step.RawSizes[i], size) - size)
	}
	return saved
}

// ReadTile reads a piece's tile into a buffer of its size, and checks it.
func (s *Files) ReadTile(_ context.Context, piece *stored.Piece, tile []byte) error {
	return s.use(place{piece.Segment, piece.Offset}, func(file io.ReaderAt) error {
		if piece.CompressedSize == 0 {
			return readChecked(file, piece, tile)
		}
		compressed := pool.Get(int(piece.CompressedSize))
		defer pool.Put(compressed)
		decompressor, err := tileCodec(1)
		if err = cmp.Or(err, readChecked(file, piece, compressed)); err != nil {
			return err
		}
		// The codec may use all of a buffer's capacity, and past the tile lie other cells.
		raw, err := decompressor.Decode(slices.Clip(tile), compressed, len(tile))
		if err != nil || len(raw) != len(tile) {
			return errBadFrame
		}
		copy(tile, raw)
		return nil
	})
}

func readChecked(file io.ReaderAt, piece *stored.Piece, data []byte) error {
	err := readFull(file, data, piece.Offset)
	if err == nil && checksum.Of(data) != piece.Checksum {
		return errBadFrame
	}
	return err
}
