package simulation

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// labelsPath is the array that upserts go by. It is never moved.
const labelsPath = "t"

var (
	// Moves bring arrays and blobs to more places than they are created at.
	allArrayPaths = append(slices.Clip(arrayPaths), "h/c", labelsPath)
	allBlobKeys   = append(slices.Clip(blobKeys), "h/notes")
	groupKeys     = strings.Fields("g/zarr.json g/.zgroup h/zarr.json h/.zgroup p/zarr.json p/.zgroup p/.zattrs q/zarr.json q/.zgroup q/.zattrs")
)

// shifts is what the model knows about an array that has been shifted. Its generation is then a stand-in, which is
// even, while all that the owner gives out are odd.
type shifts struct {
	first uint64
	// family is the last generation from before this axis came to be the shifted one.
	family uint64
	axis   int
}

func (a *modelArray) identity() uint64 { return cmp.Or(a.shifts.first, a.generation) }

// editAlong is edit for an op that names no position on an axis, through a handle that saw the array as it once was.
func (m *model) editAlong(path string, handle *modelArray, axis int) *modelArray {
	if now := m.arrays[path]; now != nil && now.shifts.first != 0 && now.shifts.axis == axis &&
		(now.shifts.family == handle.generation || now.shifts.family == handle.shifts.family && handle.shifts.axis == axis) {
		return m.edit(path, now.generation)
	}
	return m.edit(path, handle.generation)
}

// rearrange makes position i of an axis hold what position sources[i] did, or nothing if that is negative.
func (a *modelArray) rearrange(axis int, sources []int64) {
	cells := map[[3]int64]int32{}
	for at, value := range a.cells {
		if at[axis] = int64(slices.Index(sources, at[axis])); at[axis] >= 0 {
			cells[at] = value
		}
	}
	a.cells, a.shape[axis] = cells, int64(len(sources))
}

// shift is rearrange that makes handles stale. The same shift by the same write gives the same generation.
func (a *modelArray) shift(write uint64, axis int, sources []int64) {
	kept := len(sources)
	for kept > 0 && sources[kept-1] < 0 {
		kept--
	}
	digest := fnv.New64a()
	_, _ = fmt.Fprint(digest, write, a.generation, a.shape, axis, sources[:kept])
	generation, family := digest.Sum64()<<1, cmp.Or(a.shifts.family, a.generation)
	if a.shifts.first != 0 && a.shifts.axis != axis {
		family = a.generation
	}
	a.shifts, a.generation = shifts{a.identity(), family, axis}, generation
	a.rearrange(axis, sources)
}

// withoutStandIns leaves it to the owner to fill in the generations that the model does not know.
func (w write) withoutStandIns() write {
	for _, s := range w.steps {
		refs := []*api.ArrayRef{s.op.GetPutCells().GetArray(), s.op.GetResize().GetArray()}
		for _, target := range slices.Concat(s.op.GetAppend().GetTargets(), s.op.GetUpsert().GetTargets()) {
			refs = append(refs, target.Array)
		}
		for _, ref := range refs {
			if ref != nil && ref.Generation%2 == 0 {
				ref.Generation = 0
			}
		}
	}
	return w
}

// rearrangingWrite is write with moves, drops and upserts among the choices.
func (g generator) rearrangingWrite(m *model, inJob bool) write {
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(m.arrays)), func(path string) bool { return path == labelsPath })
	if len(paths) == 0 || g.IntN(2) == 0 {
		for {
			w := g.write(m)
			if w.created != nil {
				return g.createNamed(w.steps[0].op.GetDeleteNode().Path)
			}
			// A job's own view does not know that it has overwritten labels, although its commit does.
			if !inJob || !slices.ContainsFunc(w.steps, func(s step) bool { return s.op.GetPutCells().GetArray().GetPath() == labelsPath }) {
				return w.withoutStandIns()
			}
		}
	}
	path := paths[g.IntN(len(paths))]
	array, labels := m.arrays[path], m.arrays[labelsPath]
	switch choice := g.IntN(10); {
	case choice < 2 || len(array.shape) == 0:
		return write{steps: []step{g.move(path)}}
	case choice < 5:
		w := write{steps: []step{g.drop(path, array)}}
		if after := w.applyTo(m); after != nil && g.IntN(2) == 0 {
			w.steps = append(w.steps, g.cells(path, after.arrays[path]))
		}
		return w.withoutStandIns()
	case labels == nil || !slices.Contains(array.shape, labels.shape[0]) || labels.shape[0] > 12 || g.IntN(12) == 0:
		return g.createLabels(array)
	}
	return write{steps: g.upsert(m, path)}.withoutStandIns()
}

func (g generator) createNamed(path string) write {
	spec := g.spec()
	for axis := range spec.Shape {
		spec.DimensionNames = append(spec.DimensionNames, fmt.Sprint("axis ", axis, " of ", path))
	}
	return createArray(path, spec)
}

func (g generator) move(from string) step {
	to := allArrayPaths[g.IntN(len(allArrayPaths)-1)]
	if group := path.Dir(from); group != "." && g.IntN(2) == 0 {
		from, to = group, map[string]string{"g": "h", "h": "g", "p": "q", "q": "p"}[group]
	}
	isIn := func(key, node string) bool { return strings.HasPrefix(key+"/", node+"/") }
	return step{op: &api.Op{Kind: &api.Op_Move{Move: &api.Move{From: from, To: to}}}, apply: func(m *model) bool {
		keys := slices.Concat(slices.Collect(maps.Keys(m.arrays)), slices.Collect(maps.Keys(m.blobs)), slices.Collect(maps.Keys(m.groups)))
		if m.arrays[from] == nil && !m.groups[from] || slices.ContainsFunc(keys, func(key string) bool { return isIn(key, to) }) {
			return false
		}
		for _, key := range keys {
			if isIn(key, from) {
				moveKey(m.arrays, key, to+key[len(from):])
				moveKey(m.blobs, key, to+key[len(from):])
				moveKey(m.groups, key, to+key[len(from):])
			}
		}
		if group := path.Dir(to); group != "." {
			m.groups[group] = true
		}
		return true
	}}
}

func moveKey[V any](m map[string]V, from, to string) {
	if value, ok := m[from]; ok {
		m[to] = value
		delete(m, from)
	}
}

// along returns, by path, the axis of each array in a group that has a dimension.
func (m *model) along(group, dimension string) map[string]int {
	axes := map[string]int{}
	for at, array := range m.arrays {
		if axis := slices.Index(array.spec.DimensionNames, dimension); axis >= 0 && path.Dir(at) == group {
			axes[at] = axis
		}
	}
	return axes
}

func (g generator) drop(at string, array *modelArray) step {
	axis, id := g.IntN(len(array.shape)), g.Uint64()
	start := g.Int64N(array.shape[axis]+1) * g.Int64N(2)
	stop := start + 1 + g.Int64N(3)
	if g.IntN(2) == 0 { // On a regular grid these are whole chunks.
		length := array.spec.Chunks[axis]
		if array.spec.Shards != nil {
			length = array.spec.Shards[axis]
		}
		start = start / length * length
		stop = start + length
	}
	op := &api.Drop{Group: strings.TrimSuffix(path.Dir(at), "."), Dimension: array.spec.DimensionNames[axis], Start: start, Stop: &stop}
	return step{op: &api.Op{Kind: &api.Op_Drop{Drop: op}}, apply: func(m *model) bool {
		length := int64(-1)
		for at, axis := range m.along(path.Dir(at), op.Dimension) {
			edited := m.edit(at, m.arrays[at].generation)
			if length >= 0 && edited.shape[axis] != length {
				return false
			}
			if length = edited.shape[axis]; start < length {
				edited.shift(id, axis, slices.Delete(upTo(length), int(start), int(min(stop, length))))
			}
		}
		return length >= 0
	}}
}

func upTo(length int64) (positions []int64) {
	for position := range length {
		positions = append(positions, position)
	}
	return positions
}

func int32Data(values []int32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

// createLabels gives one of an array's dimensions labels, with room between them.
func (g generator) createLabels(of *modelArray) write {
	axis, spacing := g.IntN(len(of.shape)), []int32{3, 3, -3}[g.IntN(3)]
	spec := zarr.Spec{Shape: []int64{of.shape[axis]}, Chunks: g.shape(1, 2, 6), DataType: "int32", Fill: fill, Format: 3, DimensionNames: of.spec.DimensionNames[axis : axis+1]}
	w, array := creation(labelsPath, spec)
	var labels []int32
	for position := range spec.Shape[0] {
		labels = append(labels, 20-3*spacing+spacing*int32(position))
		array.cells[cell([]int64{position})] = labels[position]
	}
	put := &api.PutCells{Array: &api.ArrayRef{Path: labelsPath}, Selection: selectionOf(zarr.Whole(spec.Shape))}
	w.steps = append(w.steps, step{op: &api.Op{Kind: &api.Op_PutCells{PutCells: put}}, data: int32Data(labels), apply: func(*model) bool { return true }})
	return w
}

// placeLabels returns the labels after an upsert, and for each the position that it had, or -1. It reports whether they fit.
func placeLabels(have, given []int32) (labels []int32, sources []int64, fits bool) {
	order := cmp.Compare[int32]
	if len(have) > 1 && have[0] > have[1] {
		order = func(a, b int32) int { return cmp.Compare(b, a) }
	}
	if !slices.IsSortedFunc(have, order) || len(slices.Compact(slices.Clone(have))) < len(have) {
		return have, upTo(int64(len(have))), !slices.ContainsFunc(given, func(label int32) bool {
			first := slices.Index(have, label)
			return first < 0 || slices.Contains(have[first+1:], label)
		})
	}
	labels = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(have, given)), order))
	for _, label := range labels {
		sources = append(sources, int64(slices.Index(have, label)))
	}
	return labels, sources, true
}

func (a *modelArray) labels() (labels []int32) {
	for position := range a.shape[0] {
		label, written := a.cells[cell([]int64{position})]
		if !written {
			label = fill
		}
		labels = append(labels, label)
	}
	return labels
}

// upsert goes to the labels, to one array, and to all others that have the labels' dimension.
func (g generator) upsert(m *model, chosen string) []step {
	labels, handles := m.arrays[labelsPath], maps.Clone(m.arrays)
	axes := m.along(".", labels.spec.DimensionNames[0])
	if _, has := axes[chosen]; !has {
		axes[chosen] = slices.Index(m.arrays[chosen].shape, labels.shape[0])
	}
	var given []int32
	for _, label := range g.Perm(28)[:g.IntN(5)] {
		given = append(given, int32(label)+6)
	}
	if g.IntN(2) == 0 {
		slices.Sort(given)
	}
	op := &api.Upsert{Count: int64(len(given)), Labels: int32Data(given), Id: g.Uint64() | 1}
	paths := append([]string{labelsPath}, slices.DeleteFunc(slices.Sorted(maps.Keys(axes)), func(path string) bool { return path == labelsPath })...)
	steps := []step{{op: &api.Op{Kind: &api.Op_Upsert{Upsert: op}}, apply: func(m *model) bool {
		var targets []*modelArray
		for _, path := range paths {
			target := m.editAlong(path, handles[path], axes[path])
			if targets = append(targets, target); target == nil || target.shape[axes[path]] != targets[0].shape[0] {
				return false
			}
		}
		length := targets[0].shape[0]
		after, sources, fits := placeLabels(targets[0].labels(), given)
		for path := range m.along(".", labels.spec.DimensionNames[0]) {
			fits = fits && (slices.Contains(paths, path) || int64(len(after)) == length)
		}
		for i, target := range targets {
			if slices.Contains(sources[:length], -1) {
				target.shift(op.Id, axes[paths[i]], sources)
			} else {
				target.rearrange(axes[paths[i]], sources)
			}
		}
		for _, label := range given {
			targets[0].cells[cell([]int64{int64(slices.Index(after, label))})] = label
		}
		return fits
	}}}
	for _, path := range paths {
		op.Targets = append(op.Targets, &api.Append_Target{Array: &api.ArrayRef{Path: path, Generation: handles[path].generation}, Axis: uint32(axes[path])})
		steps = append(steps, g.upsertedCells(op, given, handles[path]))
	}
	return steps
}

// upsertedCells writes to the last of an upsert's targets.
func (g generator) upsertedCells(upsert *api.Upsert, given []int32, handle *modelArray) step {
	target := upsert.Targets[len(upsert.Targets)-1]
	shape := slices.Clone(handle.shape)
	shape[target.Axis] = upsert.Count
	region := g.region(shape)
	values, data := g.values(int(zarr.Cells(region.Count)))
	if target.Array.Path == labelsPath {
		region, values, data = zarr.Whole(shape), given, upsert.Labels
	}
	op := &api.PutCells{Array: target.Array, Selection: selectionOf(region), Appended: true, Upsert: upsert.Id}
	return step{op: &api.Op{Kind: &api.Op_PutCells{PutCells: op}}, data: data, apply: func(m *model) bool {
		edited, labels, points := m.edit(target.Array.Path, m.arrays[target.Array.Path].generation), m.arrays[labelsPath].labels(), pointsOf(region)
		for _, point := range points {
			point[target.Axis] = int64(slices.Index(labels, given[point[target.Axis]]))
		}
		shape := slices.Clone(edited.shape)
		shape[target.Axis] = upsert.Count
		return region.Check(shape) == nil && edited.set(points, values)
	}}
}

// rearrangesIn reports whether a seed's run moves, drops and upserts. Over the seeds, each kind of place has both.
func rearrangesIn(seed uint64) bool { return seed%5 != 3 }
