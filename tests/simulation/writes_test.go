package simulation

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

var (
	arrayPaths = []string{"a", "a.b", "g/c"}
	blobKeys   = []string{"notes", "g/notes"}
)

// step is an op, and what it does to the model. apply reports whether it fits.
type step struct {
	op    *api.Op
	data  []byte
	apply func(*model) bool
	// points are the cells that a PutCells selects.
	points [][]int64
}

type write struct {
	steps []step
	key   writeKey
	// created is called with the generation of the array that the write creates.
	created func(uint64)
}

// applyTo returns the model after the write, or nil if it does not fit.
func (w write) applyTo(m *model) *model {
	if earlier, known := m.keys[w.key]; known {
		if earlier != w.digest() {
			return nil
		}
		return m
	}
	m = m.clone()
	for _, s := range w.steps {
		if !s.apply(m) {
			return nil
		}
	}
	if w.key.key != "" {
		m.keys[w.key] = w.digest()
	}
	return m
}

// digest tells an append with a key from one with other data.
func (w write) digest() string {
	box := w.steps[1].op.GetPutCells().Selection
	return fmt.Sprintf("%d %v %v %v %x", w.steps[0].op.GetAppend().Count, box.Start, box.Count, box.Step, w.steps[1].data)
}

type generator struct{ *rand.Rand }

func (g generator) shape(rank int, least, most int64) []int64 {
	shape := make([]int64, rank)
	for axis := range shape {
		shape[axis] = least + g.Int64N(most-least+1)
	}
	return shape
}

func (g generator) values(count int) (values []int32, data []byte) {
	allFill := g.IntN(6) == 0
	for range count {
		value := g.Int32()
		if allFill {
			value = fill
		}
		values, data = append(values, value), binary.LittleEndian.AppendUint32(data, uint32(value))
	}
	return values, data
}

func (g generator) region(shape []int64) zarr.Region {
	r := zarr.Region{Start: make([]int64, len(shape)), Count: slices.Clone(shape), Step: slices.Repeat([]int64{1}, len(shape))}
	for axis, size := range shape {
		if size > 0 && g.IntN(4) > 0 {
			r.Start[axis], r.Step[axis] = g.Int64N(size), 1+g.Int64N(5)/3*g.Int64N(5)
			r.Count[axis] = 1 + g.Int64N((size-r.Start[axis]-1)/r.Step[axis]+1)
		}
	}
	return r
}

func selectionOf(r zarr.Region) *api.Selection {
	return &api.Selection{Start: r.Start, Count: r.Count, Step: r.Step}
}

// write makes one that fits the model, but for a few that are out of bounds.
func (g generator) write(m *model) write {
	path := arrayPaths[g.IntN(len(arrayPaths))]
	array := m.arrays[path]
	switch choice := g.IntN(30); {
	case array == nil || choice == 0:
		return g.create(path)
	case choice == 1:
		return write{steps: []step{deleteNode(path)}}
	case choice == 2:
		return write{steps: []step{g.blob()}}
	case choice < 8 && len(array.shape) > 0 && slices.Max(array.shape) < 12:
		if g.IntN(2) == 0 {
			return write{steps: g.append(path, array)}
		}
		// Most writes with one key have the same data.
		key := g.Uint64N(3)
		same := generator{rand.New(rand.NewPCG(key, g.Uint64N(5)/4))}
		return write{steps: same.append(path, array), key: writeKey{array.identity(), fmt.Sprint("key", key)}}
	}
	var w write
	for range 1 + g.IntN(2)*g.IntN(4) {
		if m == nil {
			break
		}
		paths := slices.Sorted(maps.Keys(m.arrays))
		path = paths[g.IntN(len(paths))]
		next := g.cells(path, m.arrays[path])
		if g.IntN(8) == 0 {
			next = g.resize(path, m.arrays[path])
		}
		w.steps, m = append(w.steps, next), write{steps: []step{next}}.applyTo(m)
	}
	return w
}

func deleteNode(path string) step {
	return step{op: &api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{Path: path}}}, apply: func(m *model) bool {
		delete(m.arrays, path)
		return true
	}}
}

func (g generator) create(path string) write { return createArray(path, g.spec()) }

func (g generator) spec() zarr.Spec {
	rank := (1 + g.IntN(7)) / 2
	spec := zarr.Spec{
		Format: 2 + g.IntN(2), Shape: g.shape(rank, 0, 7), Chunks: g.shape(rank, 2, 4), DataType: "int32", Fill: fill,
		Compressor: []string{"none", "zstd"}[g.IntN(2)],
	}
	if spec.Format == 3 && rank > 0 && g.IntN(2) == 0 {
		for _, size := range spec.Chunks {
			spec.Shards = append(spec.Shards, size*(1+g.Int64N(2)))
		}
	}
	if spec.Format == 3 && g.IntN(3) == 0 {
		spec.ChunkLengths = make([][]int64, rank)
		for axis, size := range spec.Chunks {
			if spec.Shards == nil {
				size = 1
			}
			for covered := int64(0); covered <= spec.Shape[axis]; {
				length := size * (1 + g.Int64N(3))
				spec.ChunkLengths[axis], covered = append(spec.ChunkLengths[axis], length), covered+length
			}
		}
	}
	return spec
}

func createArray(path string, spec zarr.Spec) write {
	w, _ := creation(path, spec)
	return w
}

// creation returns the write that replaces what is at a path, and the array that it puts there.
func creation(path string, spec zarr.Spec) (write, *modelArray) {
	documents, err := spec.Documents()
	if err != nil {
		panic(err)
	}
	name := []string{zarr.V2Array, zarr.V3Document}[spec.Format-2]
	array := &modelArray{spec: spec, shape: spec.Shape, cells: map[[3]int64]int32{}}
	put := &api.PutDocument{Key: path + "/" + name, Document: documents[name], Mode: api.PutDocument_MODE_CREATE}
	w := write{
		created: func(generation uint64) { array.generation = generation },
		steps: []step{deleteNode(path), {op: &api.Op{Kind: &api.Op_PutDocument{PutDocument: put}}, apply: func(m *model) bool {
			m.arrays[path] = array
			return true
		}}},
	}
	if attributes := documents[zarr.V2Attributes]; attributes != nil {
		put := &api.PutDocument{Key: path + "/" + zarr.V2Attributes, Document: attributes, Mode: api.PutDocument_MODE_CREATE}
		w.steps = append(w.steps, step{op: &api.Op{Kind: &api.Op_PutDocument{PutDocument: put}}, apply: func(*model) bool { return true }})
	}
	return w, array
}

func (g generator) blob() step {
	key, value := blobKeys[g.IntN(len(blobKeys))], fmt.Sprint(g.Int())
	if g.IntN(3) == 0 {
		return step{op: &api.Op{Kind: &api.Op_DeleteKey{DeleteKey: &api.DeleteKey{Key: key}}}, apply: func(m *model) bool {
			delete(m.blobs, key)
			return true
		}}
	}
	return step{op: &api.Op{Kind: &api.Op_PutKey{PutKey: &api.PutKey{Key: key}}}, data: []byte(value), apply: func(m *model) bool {
		m.blobs[key] = value
		return true
	}}
}

func (g generator) resize(path string, array *modelArray) step {
	return resizeTo(path, array, g.shape(len(array.shape), 0, 8))
}

func resizeTo(path string, array *modelArray, shape []int64) step {
	op := &api.Resize{Array: &api.ArrayRef{Path: path, Generation: array.generation}, Shape: shape}
	return step{op: &api.Op{Kind: &api.Op_Resize{Resize: op}}, apply: func(m *model) bool {
		edited := m.edit(path, array.generation)
		if edited != nil {
			edited.resize(op.Shape)
		}
		return edited != nil
	}}
}

func (g generator) cells(path string, array *modelArray) step {
	region := g.region(array.shape)
	if len(region.Start) > 0 && g.IntN(20) == 0 {
		region.Start[0] += 3
	}
	op := &api.PutCells{Array: &api.ArrayRef{Path: path, Generation: array.generation}, Selection: selectionOf(region), Repeat: g.IntN(5) == 0}
	points := pointsOf(region)
	if len(points) > 0 && len(array.shape) > 0 && g.IntN(5) == 0 {
		all := points
		points, op.Selection = nil, &api.Selection{}
		for range 1 + g.IntN(2*len(all)) {
			points = append(points, all[g.IntN(len(all))])
			op.Selection.Points, _ = binary.Append(op.Selection.Points, binary.LittleEndian, points[len(points)-1])
		}
	}
	values, data := g.values(len(points))
	if op.Repeat {
		values, data = g.values(1)
	}
	boxed := len(op.Selection.Points) == 0
	// A sum shows whether a write was applied twice, which no other write does.
	op.Combine = []string{"", "", "", "", "add", "add", "add", "max", "min"}[g.IntN(9)]
	if boxed && !op.Repeat && g.IntN(4) == 0 {
		for range points {
			op.Where = append(op.Where, byte(g.IntN(2)))
		}
	}
	return step{op: &api.Op{Kind: &api.Op_PutCells{PutCells: op}}, data: data, points: points, apply: func(m *model) bool {
		edited := m.edit(path, array.generation)
		return edited != nil && (!boxed || region.Check(edited.shape) == nil) && edited.combine(points, values, op)
	}}
}

func (g generator) append(path string, array *modelArray) []step {
	ref, axis := &api.ArrayRef{Path: path, Generation: array.generation}, g.IntN(len(array.shape))
	added := slices.Clone(array.shape)
	added[axis] = 1 + g.Int64N(4)
	region := g.region(added)
	values, data := g.values(int(zarr.Cells(region.Count)))
	grow := &api.Append{Targets: []*api.Append_Target{{Array: ref, Axis: uint32(axis)}}, Count: added[axis]}
	return []step{
		{op: &api.Op{Kind: &api.Op_Append{Append: grow}}, apply: func(*model) bool { return true }},
		{op: &api.Op{Kind: &api.Op_PutCells{PutCells: &api.PutCells{Array: ref, Selection: selectionOf(region), Appended: true}}}, data: data,
			apply: func(m *model) bool {
				edited := m.editAlong(path, array, axis)
				if edited == nil {
					return false
				}
				placed := zarr.Region{Start: slices.Clone(region.Start), Count: region.Count, Step: region.Step}
				placed.Start[axis] += edited.shape[axis]
				edited.shape[axis] += added[axis]
				return placed.Check(edited.shape) == nil && edited.set(pointsOf(placed), values)
			}},
	}
}
