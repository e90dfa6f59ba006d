package merge_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/internal/viewtest"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const path = "g/u"

var ref = &api.ArrayRef{Path: path}

// place names a cell of an array of up to three dimensions.
type place [3]int64

// written is what the model knows about a cell that somebody wrote.
type written struct {
	value string
	seq   uint64
}

// instant is one array after some steps, as the merge gets it and as the model has it.
type instant struct {
	seq     uint64
	catalog *catalog.Catalog
	waiting waiting
	cells   map[place]written
}

// world writes to an array at random.
type world struct {
	instant
	t    *testing.T
	r    *rand.Rand
	base *manifest.Snapshot
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, r: rand.New(rand.NewPCG(seed, 1))}
	w.base, w.catalog = viewtest.Empty(t)
	return w
}

func (w *world) view(at instant) *merge.View {
	return &merge.View{Catalog: at.catalog, Base: w.base, Waiting: at.waiting}
}

func (w *world) array() *catalog.Array {
	array, err := w.catalog.Resolve(ref)
	require.NoError(w.t, err)
	return array
}

// next starts a step, and leaves earlier instants as they are.
func (w *world) next() { w.seq, w.cells = w.seq+1, maps.Clone(w.cells) }

func (w *world) edit(op *api.Op) {
	w.next()
	editor := w.catalog.Edit(w.seq, nil)
	_, err := editor.Apply(&stored.Step{Op: op})
	require.NoError(w.t, err)
	w.catalog = editor.Catalog()
}

func (w *world) axes(rank int, least, most int64) []int64 {
	axes := make([]int64, rank)
	for axis := range axes {
		axes[axis] = least + w.r.Int64N(most-least+1)
	}
	return axes
}

func (w *world) create(spec zarr.Spec) {
	documents, err := spec.Documents()
	require.NoError(w.t, err)
	w.edit(viewtest.DeleteNode("g"))
	w.edit(viewtest.PutDocument(path+"/zarr.json", string(documents[zarr.V3Document]), api.PutDocument_MODE_CREATE))
	w.cells = map[place]written{}
}

func (w *world) randomSpec() zarr.Spec {
	rank := (1 + w.r.IntN(7)) / 2
	spec := zarr.Spec{Shape: w.axes(rank, 0, 7), Chunks: w.axes(rank, 1, 4), DataType: "uint16", Fill: 7, Compressor: "none"}
	if w.r.IntN(3) == 0 {
		spec.DataType, spec.Fill = "string", "?"
	}
	step := slices.Repeat([]int64{1}, rank)
	if rank > 0 && w.r.IntN(2) == 0 {
		step = spec.Chunks
		for _, size := range spec.Chunks {
			spec.Shards = append(spec.Shards, size*(1+w.r.Int64N(2)))
		}
	}
	if w.r.IntN(3) == 0 {
		spec.ChunkLengths = make([][]int64, rank)
		for axis := range rank {
			for covered := int64(0); covered <= spec.Shape[axis]; {
				length := step[axis] * (1 + w.r.Int64N(3))
				spec.ChunkLengths[axis], covered = append(spec.ChunkLengths[axis], length), covered+length
			}
		}
	}
	return spec
}

func (w *world) resize(shape []int64) {
	w.edit(viewtest.Resize(path, shape...))
	maps.DeleteFunc(w.cells, func(p place, _ written) bool { return !isWithin(p, shape) })
}

// forgetChunks takes the chunks past the array's end off a rectilinear grid, as another tool may.
func (w *world) forgetChunks() {
	array := w.array()
	if array.Chunks.Regular() {
		return
	}
	spec := zarr.Spec{Shape: array.Shape, Chunks: array.Units.Largest(), DataType: array.Type.Name, Fill: 7, Compressor: "none"}
	if array.Type.Size == 0 {
		spec.Fill = "?"
	}
	if array.Units != array.Chunks {
		spec.Shards = array.Chunks.Largest()
	}
	for axis, size := range array.Shape {
		var lengths []int64
		for at := int64(0); at < max(size, 1); at += lengths[len(lengths)-1] {
			_, _, length := array.Chunks.Find(axis, at)
			lengths = append(lengths, length)
		}
		spec.ChunkLengths = append(spec.ChunkLengths, lengths)
	}
	documents, err := spec.Documents()
	require.NoError(w.t, err)
	w.edit(viewtest.PutDocument(array.Key, string(documents[zarr.V3Document]), api.PutDocument_MODE_OVERWRITE))
}

func isWithin(p place, shape []int64) bool {
	return zarr.Box(p[:len(shape)], slices.Repeat([]int64{1}, len(shape))).Check(shape) == nil
}

// placesOf returns the cells of a region in C order.
func placesOf(region zarr.Region) (places []place) {
	for i := range zarr.Cells(region.Count) {
		var p place
		for axis, n := range zarr.Unravel(i, region.Count) {
			if p[axis] = region.Start[axis] + n; region.Step != nil {
				p[axis] += n * (region.Step[axis] - 1)
			}
		}
		places = append(places, p)
	}
	return places
}

func (w *world) region(shape []int64) zarr.Region {
	region := zarr.Whole(slices.Clone(shape))
	if w.r.IntN(3) == 0 {
		region.Step = w.axes(len(shape), 1, 3)
	}
	for axis, size := range shape {
		step := int64(1)
		if region.Step != nil {
			step = region.Step[axis]
		}
		region.Start[axis] = w.r.Int64N(size) * w.r.Int64N(2)
		if region.Count[axis] = (size-region.Start[axis]-1)/step + 1; w.r.IntN(2) == 0 {
			region.Count[axis] = 1 + w.r.Int64N(region.Count[axis])
		}
	}
	return region
}

// values returns cells that are now and then all the fill value.
func (w *world) values(shape []int64) *zarr.Block {
	array, allFill := w.array(), w.r.IntN(5) == 0
	block := zarr.NewBlock(shape, array.Type.Size)
	for i := range zarr.Cells(shape) {
		if block.SetItem(i, array.Fill); !allFill {
			block.SetItem(i, fmt.Append(nil, 10+w.r.IntN(90+900*(2-array.Type.Size))))
		}
	}
	return block
}

// operator returns "min" for some writes of numbers. The fill value is less than all others, so it shows if it is combined.
func (w *world) operator() string {
	if w.array().Type.Size > 0 && w.r.IntN(3) == 0 {
		return "min"
	}
	return ""
}

// record writes to the model. where may be nil.
func (w *world) record(places []place, values *zarr.Block, operator string, where []byte) {
	number := func(cell string) uint16 { return binary.LittleEndian.Uint16([]byte(cell)) }
	for i, p := range places {
		value := string(values.Item(int64(i) % zarr.Cells(values.Shape)))
		if old, ok := w.cells[p]; ok && operator == "min" && number(old.value) < number(value) {
			value = old.value
		}
		if where == nil || where[i] == 1 {
			w.cells[p] = written{value, w.seq}
		}
	}
}

func (w *world) addPiece(unit []int64, piece *stored.Piece, tile []byte) {
	chunk, index := w.array().Locate(unit)
	piece.Seq = w.seq
	w.waiting = w.waiting.with(w.array().ChunkKey(chunk), index, piece, tile)
}

func (w *world) putBox(region zarr.Region, kind stored.Piece_Kind) {
	w.combineBox(region, kind, "", false)
}

// combineBox gives one tile to every unit that it meets, so it reaches outside most, as an appended one can.
func (w *world) combineBox(region zarr.Region, kind stored.Piece_Kind, operator string, masked bool) {
	w.next()
	units, values := w.array().Units, w.values(region.Count)
	var where []byte
	if kind == stored.Piece_KIND_REPEAT {
		values = w.values(nil)
	} else if masked {
		for range zarr.Cells(region.Count) {
			where = append(where, byte(w.r.IntN(2)))
		}
	}
	w.record(placesOf(region), values, operator, where)
	for unit := range region.Tiles(units) {
		seen := region.Minus(units.Corner(unit))
		piece := &stored.Piece{Kind: kind, Start: seen.Start, Count: seen.Count, Step: seen.Step, Combine: operator, Masked: where != nil}
		w.addPiece(unit, piece, append(values.AppendWire(nil, zarr.Whole(values.Shape)), where...))
	}
}

func (w *world) points(shape []int64) (places []place, wire []byte) {
	for range 1 + w.r.IntN(12) {
		var p place
		for axis, size := range shape {
			p[axis] = w.r.Int64N(size)
			wire = binary.LittleEndian.AppendUint64(wire, uint64(p[axis]))
		}
		places = append(places, p)
	}
	return places, wire
}

func (w *world) putPoints() {
	w.next()
	places, wire := w.points(w.array().Shape)
	points, err := merge.GroupPoints(w.array(), wire)
	require.NoError(w.t, err)
	values, operator := w.values([]int64{points.Count}), w.operator()
	w.record(places, values, operator, nil)
	for _, group := range points.Groups {
		w.addPiece(group.Unit, &stored.Piece{Kind: stored.Piece_KIND_POINTS, Combine: operator}, group.AppendTile(nil, values))
	}
}

// putChunk replaces a whole chunk, or removes it if all its new cells are the fill value.
func (w *world) putChunk() {
	w.next()
	array := w.array()
	coords := array.Chunks.Count(array.Shape)
	for axis, count := range coords {
		coords[axis] = w.r.Int64N(count)
	}
	form, inside := array.Form(coords), array.Inside(coords)
	values, whole := w.values(inside), zarr.NewBlock(form.Shape, array.Type.Size)
	w.record(placesOf(zarr.Box(array.Chunks.Corner(coords), inside)), values, "", nil)
	whole.Fill(zarr.Whole(form.Shape), array.Fill)
	zarr.Copy(whole, zarr.Whole(inside), values, zarr.Whole(inside))
	units := make([]int64, zarr.Cells(form.UnitCount))
	for i := range units {
		units[i] = int64(i)
	}
	encoded, err := form.Rewrite(w.t.Context(), nil, units, func(unit int64, dst *zarr.Block) error {
		zarr.Copy(dst, zarr.Whole(form.Unit), whole, zarr.Box(form.Units.Corner(zarr.Unravel(unit, form.UnitCount)), form.Unit))
		return nil
	}, semaphore.NewWeighted(1))
	require.NoError(w.t, err)
	var data bytes.Buffer
	_, err = encoded.WriteTo(&data)
	require.NoError(w.t, err)
	piece := &stored.Piece{Seq: w.seq, Kind: stored.Piece_KIND_VALUE, Count: inside}
	if encoded.Empty() {
		piece.Kind = stored.Piece_KIND_DELETE
	}
	w.waiting = w.waiting.with(array.ChunkKey(coords), merge.WholeKey, piece, data.Bytes())
}

func (w *world) step() {
	shape := w.array().Shape
	switch choice := w.r.IntN(30); {
	case choice == 0:
		w.create(w.randomSpec())
	case choice < 3:
		w.forgetChunks()
	case choice < 9 || zarr.Cells(shape) == 0:
		w.resize(w.axes(len(shape), int64(w.r.IntN(3)), 8))
	case choice < 13:
		w.putChunk()
	case choice < 18 && len(shape) > 0:
		w.putPoints()
	case choice < 21:
		w.combineBox(w.region(shape), stored.Piece_KIND_REPEAT, w.operator(), false)
	default:
		w.combineBox(w.region(shape), stored.Piece_KIND_CELLS, w.operator(), w.r.IntN(3) == 0)
	}
}

// compact commits an instant, which may be an earlier one, and keeps what came after it waiting.
func (w *world) compact(at instant) {
	ctx, view, entries := w.t.Context(), w.view(at), map[string]*stored.Entry{}
	for key, err := range view.ChangedKeys(ctx) {
		require.NoError(w.t, err)
		built, err := view.Build(ctx, key, semaphore.NewWeighted(2))
		require.NoError(w.t, err)
		if built.Contents != nil {
			built.Entry.Object, err = w.base.History().PutObject(ctx, built.Contents)
			require.NoError(w.t, err)
		}
		if built.Release(); !built.Unchanged {
			entries[key] = built.Entry
		}
	}
	version := viewtest.Commit(w.t, w.base, at.catalog, at.seq, entries)
	rebased, err := w.catalog.Rebase(ctx, w.base, version)
	require.NoError(w.t, err)
	w.base, w.catalog, w.waiting = version, rebased, w.waiting.after(at.seq)
}
