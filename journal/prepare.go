package journal

import (
	"bytes"
	"fmt"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Limits of one frame.
const (
	maxFrameOps    = 1 << 20
	maxFramePieces = 1 << 24
)

func tooMany[N int | int64 | uint64](what string, count, limit N) error {
	return fault.Invalid.Errorf("%d %s are past the limit of %d: split the work", count, what, limit)
}

// Framer checks and tiles the frames of one write, for the log or for a spool. It runs outside all locks.
type Framer struct {
	// Editor has checked the frames so far. The write is checked again when it takes its place in the order.
	Editor *catalog.Editor
	key    *keyDigests
	// encoder is nil if the write's whole chunks are left to the compactor.
	encoder *Encoder
}

// NewFramer returns the framer of the write that begins with a request. The encoder may be nil.
func NewFramer(editor *catalog.Editor, first *api.WriteRequest, encoder *Encoder) (Framer, error) {
	if encoder != nil && !first.More && !encoder.takesAlone(first) {
		encoder = nil
	}
	key, err := newKeyDigests(first)
	return Framer{editor, key, encoder}, err
}

// Tile checks the next frame, and fills empty tiles from it. They share the request's data.
// Where the framer has an encoder, [Tiles.Encode] must follow.
func (f Framer) Tile(request *api.WriteRequest, tiles *Tiles) error {
	tiles.encoder, tiles.keyed = f.encoder, f.key != nil
	err := tiles.prepare(f.Editor, request.Ops, request.Data)
	if tiles.mayTake {
		request.Data = tiles.source
	}
	if err == nil && f.key != nil {
		f.key.add(tiles.Steps)
	}
	return err
}

// Tiles is a frame's data, rearranged so that the part for each unit lies in one place with a checksum of its own.
// The compactor then reads each byte once.
type Tiles struct {
	Steps  []*stored.Step
	source []byte
	// mayTake says that the source is pooled, and that a whole chunk which is all of it may keep it. It is nil then.
	mayTake bool
	// While the tiles are in the order of the source, they are its first shared bytes, and own is nil.
	shared int
	own    []byte
	pieces int64
	// whole are the tiles that wait for the encoder, and are in neither.
	whole   []*wholeChunk
	encoder *Encoder
	// level is the next one over the array of the step in hand, or nil.
	level  *catalog.Array
	keyed  bool
	logged bool
}

func (t *Tiles) payload() []byte {
	if t.own == nil {
		return t.source[:t.shared]
	}
	return t.own
}

// Release empties the tiles, and gives their memory back.
func (t *Tiles) Release() {
	pool.Put(t.own)
	for _, chunk := range t.whole {
		pool.Put(chunk.data)
	}
	*t = Tiles{}
}

// keep makes the next bytes of the source a tile as they are.
func (t *Tiles) keep(step *stored.Step, tile []byte) {
	if t.own == nil && len(t.whole) == 0 {
		t.shared += len(tile)
	} else {
		t.ownPayload(0)
		t.own = append(t.own, tile...)
	}
	addTile(step, tile)
}

// build makes a tile of what a function appends.
func (t *Tiles) build(step *stored.Step, appendTile func([]byte) []byte) {
	t.ownPayload(0)
	start := len(t.own)
	t.own = appendTile(t.own)
	addTile(step, t.own[start:])
}

// ownPayload stops the sharing of the source. It makes room for all of that, or for size bytes if they are more.
func (t *Tiles) ownPayload(size int) {
	if t.own == nil {
		t.own = pool.Get(max(size, len(t.source)))[:t.shared]
		copy(t.own, t.source)
	}
}

func addTile(step *stored.Step, tile []byte) {
	step.TileSizes = append(step.TileSizes, uint32(len(tile)))
	step.TileChecksums = append(step.TileChecksums, checksum.Of(tile))
}

// prepare tiles the ops of a frame, checking them with an editor that the whole write shares.
func (t *Tiles) prepare(editor *catalog.Editor, ops []*api.Op, data []byte) error {
	t.source = data // Before any refusal, since a nil source says that the data was taken.
	if len(ops) > maxFrameOps {
		return tooMany("ops in one message", len(ops), maxFrameOps)
	}
	t.Steps = make([]*stored.Step, 0, len(ops))
	for _, op := range ops {
		if op.GetDataSize() > uint64(len(data)) {
			return fault.Invalid.Errorf("an op takes %d bytes of data, but only %d are left", op.DataSize, len(data))
		}
		step := &stored.Step{Op: op}
		if err := t.addStep(editor, step, data[:op.GetDataSize()]); err != nil {
			return err
		}
		t.Steps, data = append(t.Steps, step), data[op.DataSize:]
	}
	if len(data) > 0 {
		return fault.Invalid.Errorf("%d bytes of data belong to no op", len(data))
	}
	return nil
}

func (t *Tiles) addStep(editor *catalog.Editor, step *stored.Step, data []byte) error {
	cells, chunk := step.Op.GetPutCells(), step.Op.GetPutChunk()
	points, err := takePoints(editor, cells)
	if err != nil {
		return err
	}
	array, err := editor.Apply(step)
	switch {
	case err != nil:
		return err
	case cells != nil:
		t.level = editor.LevelOf(array)
		err = t.addCells(step, array, points, data)
	case chunk != nil && !chunk.Delete:
		err = checkEncoded(array, chunk.Key, data)
		t.keep(step, data)
	case step.Op.GetPutKey() != nil:
		t.keep(step, data)
	case len(data) > 0:
		return fault.Invalid.Errorf("an op that takes no data has %d bytes", len(data))
	}
	if err != nil {
		return fmt.Errorf("%v: %w", array, err)
	}
	return nil
}

// takePoints replaces an op's points, if it has any, with the box around them.
func takePoints(editor *catalog.Editor, op *api.PutCells) (*merge.Points, error) {
	if len(op.GetSelection().GetPoints()) == 0 {
		return nil, nil
	}
	if op.Appended {
		return nil, fault.Invalid.Errorf("appended cells must be a box, not points")
	}
	if len(op.Where) > 0 {
		return nil, fault.Invalid.Errorf("a mask goes with a box: of points, send only those to write")
	}
	array, err := editor.Resolve(op.Array)
	if err != nil {
		return nil, err
	}
	if err := array.Unmergeable(); err != nil {
		return nil, fmt.Errorf("%v: %w", array, err)
	}
	points, err := merge.GroupPoints(array, op.Selection.Points)
	if err == nil {
		op.Selection = &api.Selection{Start: points.Bounds.Start, Count: points.Bounds.Count}
	}
	return points, err
}

func checkEncoded(array *catalog.Array, key string, data []byte) error {
	if coords, ok := array.ParseChunkKey(key); ok && array.Unreadable() == nil {
		if err := array.Form(coords).Open(bytes.NewReader(data), int64(len(data))).Check(); err != nil {
			return fault.Invalid.Errorf("the data for %q is not a whole encoded chunk: %s", key, err.Error())
		}
	}
	return nil
}

func (t *Tiles) addCells(step *stored.Step, array *catalog.Array, points *merge.Points, data []byte) error {
	op := step.Op.GetPutCells()
	if !slices.ContainsFunc(op.Selection.GetStep(), func(step int64) bool { return step != 1 }) && op.Selection != nil {
		op.Selection.Step = nil // a plain box is quicker to merge
	}
	region := catalog.RegionOf(op.Selection)
	shape, pieces := region.Count, region.CountTiles(array.Units)
	if points != nil {
		shape, pieces = []int64{points.Count}, int64(len(points.Groups))
	}
	if op.Repeat {
		shape = nil
	}
	if pieces > maxFramePieces-t.pieces {
		return tooMany("chunks in one message", max(pieces, t.pieces+pieces), maxFramePieces)
	}
	t.pieces += pieces
	cells, err := zarr.ParseBlock(shape, array.Type.Size, data)
	if err == nil {
		err = array.CheckCells(cells)
	}
	switch {
	case err != nil:
		return err
	case len(op.Where) > 0:
		return t.addMasked(step, array, cells)
	case points != nil:
		t.ownPayload(len(t.source) + 4*len(points.Groups) + int(points.Count)*(4+cells.ItemSize) - len(data))
		for _, group := range points.Groups {
			step.PointUnits = append(step.PointUnits, group.Unit...)
			t.build(step, func(dst []byte) []byte { return group.AppendTile(dst, cells) })
		}
	case op.Repeat:
		t.keep(step, data)
	default:
		t.addBox(step, array, cells, data, pieces == 1)
	}
	return nil
}

// addBox tiles the cells of a box, which were parsed from data. single says that the box meets one unit.
func (t *Tiles) addBox(step *stored.Step, array *catalog.Array, cells *zarr.Block, data []byte, single bool) {
	op := step.Op.GetPutCells()
	region, mayEncode := catalog.RegionOf(op.Selection), t.encoder.mayEncode(array, op)
	if single && !mayEncode {
		t.keep(step, data)
		return
	}
	for unit, tile := range region.Tiles(array.Units) {
		switch {
		case mayEncode && isWholeChunk(array, unit, tile.Region):
			t.setAside(step, array, cells, tile)
		case single:
			t.keep(step, data)
		case cells.ItemSize > 0 && zarr.Cells(tile.Count[1:]) == zarr.Cells(region.Count[1:]):
			start := int(zarr.Ravel(tile.At.Start, region.Count)) * cells.ItemSize
			t.keep(step, data[start:][:int(zarr.Cells(tile.Count))*cells.ItemSize])
		default:
			t.build(step, func(dst []byte) []byte { return cells.AppendWire(dst, tile.At) })
		}
	}
}
