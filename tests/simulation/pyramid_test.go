package simulation

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"syscall"
	"testing"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
)

// A run with pyramids has one image, with two levels, in a group that moves between two paths.
const levelCount = 2

var (
	imageGroups = []string{"p", "q"}
	drawnPaths  = append(slices.Clip(allArrayPaths), "p/0", "p/1", "p/2", "q/0", "q/1", "q/2")
)

// reduced returns the next level of an array.
func (a *modelArray) reduced(rule downsample.Rule) *modelArray {
	level := &modelArray{spec: a.spec, generation: 2, cells: map[[3]int64]int32{}}
	for axis, size := range a.shape {
		level.shape = append(level.shape, (size+rule.Factor[axis]-1)/rule.Factor[axis])
	}
	for coords, tile := range zarr.Whole(a.shape).Tiles(zarr.RegularGrid(rule.Factor)) {
		var window []int32
		sum, counts, isWritten := 0.0, map[int32]int{}, false
		for _, point := range pointsOf(tile.Region) {
			value, written := a.cells[cell(point)]
			if !written {
				value = fill
			}
			window, sum, isWritten = append(window, value), sum+float64(value), isWritten || written
			if counts[value]++; rule.Method == downsample.Stride {
				break
			}
		}
		slices.Sort(window)
		if isWritten {
			level.cells[cell(coords)] = map[string]int32{
				"mean": int32(math.RoundToEven(sum / float64(len(window)))), "min": window[0], "max": window[len(window)-1], "stride": window[0],
				"mode": slices.MaxFunc(window, func(a, b int32) int { return counts[a] - counts[b] }),
			}[rule.Method]
		}
	}
	return level
}

// withLevels returns the arrays, and the levels of those that have a pyramid.
func (m *model) withLevels() map[string]*modelArray {
	arrays := maps.Clone(m.arrays)
	for at, array := range m.arrays {
		for n, level := 1, array; array.pyramid != nil && n <= levelCount; n++ {
			level = level.reduced(*array.pyramid)
			arrays[fmt.Sprint(path.Dir(at), "/", n)] = level
		}
	}
	return arrays
}

func (m *model) image() (string, *modelArray) {
	for _, group := range imageGroups {
		if image := m.arrays[group+"/0"]; image != nil {
			return group + "/0", image
		}
	}
	return "", nil
}

// pyramidWrite makes a write to the image, or to its declaration.
func (g generator) pyramidWrite(m *model) write {
	at, image := m.image()
	var steps []step
	switch choice := g.IntN(30); {
	case image == nil || len(image.shape) == 0 || choice == 0:
		w := g.createNamed("p/0")
		w.steps = slices.Insert(w.steps, 0, deleteGroup("p"), deleteGroup("q"))
		return w
	case choice < 3 || image.pyramid == nil && choice < 20:
		steps = []step{g.declare(at, image)}
	case choice < 5:
		for steps == nil || !slices.Contains(imageGroups, steps[0].op.GetMove().From) {
			steps = []step{g.move(at)}
		}
	case choice < 8:
		steps = []step{g.drop(at, image)}
	case choice < 11:
		steps = []step{g.resize(at, image)}
	case choice < 15 && slices.Max(image.shape) < 12:
		steps = g.append(at, image)
	default:
		steps = []step{g.cells(at, image)}
	}
	return write{steps: steps}.withoutStandIns()
}

func deleteGroup(group string) step {
	s := deleteNode(group)
	s.apply = func(m *model) bool {
		maps.DeleteFunc(m.arrays, func(at string, _ *modelArray) bool { return path.Dir(at) == group })
		delete(m.groups, group)
		return true
	}
	return s
}

func (g generator) declare(at string, image *modelArray) step {
	rule := downsample.Rule{Factor: g.shape(len(image.shape), 1, 3), Method: downsample.Methods[g.IntN(len(downsample.Methods))]}
	if slices.Max(rule.Factor) == 1 {
		rule.Factor[0] = 2
	}
	op := &api.Pyramid{Array: &api.ArrayRef{Path: at}, Levels: new(uint32(levelCount)), Factor: rule.Factor, Method: rule.Method}
	if image.generation%2 == 1 {
		op.Array.Generation = image.generation
	}
	return step{op: &api.Op{Kind: &api.Op_Pyramid{Pyramid: op}}, apply: func(m *model) bool {
		edited := m.edit(at, image.generation)
		if edited != nil {
			maps.DeleteFunc(m.arrays, func(other string, _ *modelArray) bool { return other != at && path.Dir(other) == path.Dir(at) })
			edited.pyramid, m.groups[path.Dir(at)] = &rule, true
		}
		return edited != nil
	}}
}

// removePyramidAction leaves the levels as ordinary arrays.
func (r *run) removePyramidAction(at string, image *modelArray) *action {
	after := r.model.clone()
	after.arrays = after.withLevels()
	after.edit(at, image.generation).pyramid = nil
	inspect := func(r *run) {
		documents := r.owner.Journal().Catalog()
		if image, _ := documents.ArrayAt(at); documents.LevelOf(image) == nil {
			r.model = after
		}
	}
	return &action{after: after, inspect: inspect, run: func(r *run, _ bool) error {
		_, err := r.owner.RemovePyramid(ctx, at)
		if err == nil {
			r.model = after
		}
		return err
	}}
}

func withPyramid(r *run) {
	r.rearranges, r.pyramids = true, true
	for _, image := r.model.image(); image == nil || image.pyramid == nil || len(image.cells) == 0; _, image = r.model.image() {
		r.do(r.writeAction(0, r.model))
	}
}

func (r *run) pyramidStep() {
	if at, image := r.model.image(); image != nil && image.pyramid != nil && r.g.IntN(25) == 0 {
		r.do(r.removePyramidAction(at, image))
	} else {
		r.step()
	}
}

func TestPyramidsAgreeWithModel(t *testing.T) {
	eachSeed(t, 12, 300, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		withPyramid(r)
		for range 100 {
			if r.pyramidStep(); !r.unnoticed || r.g.IntN(6) == 0 {
				r.checkLive()
			}
		}
		r.checkAll()
	})
}

// pyramidScript commits a pyramid, has another tool edit the store, and goes on a little.
func pyramidScript(r *run) {
	steps := []func(){func() { r.edit() }, r.pyramidStep, r.pyramidStep, r.pyramidStep, func() { r.do(r.compactAction()) }}
	for _, step := range steps {
		if !r.disturbed.Load() {
			step()
		}
	}
}

func TestPowerFailsAtEveryOperationOnAPyramid(t *testing.T) {
	eachSeed(t, 2, 20, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		withPyramid(r)
		collect := recordCrashes(r, rand.New(rand.NewPCG(seed, 2)))
		pyramidScript(r)
		if at, image := r.model.image(); image != nil && image.pyramid != nil {
			r.do(r.removePyramidAction(at, image))
		}
		for crashes := range slices.Chunk(collect(), stride()) {
			checkCrash(t, crashes[0])
		}
	})
}

func TestEveryOperationOnAPyramidFailsOrIsKilled(t *testing.T) {
	atEachOperation(t, seeds{quick: 1, soak: 12}, withPyramid, pyramidScript, func(r *run, k int) func() error {
		victim := r.place
		return func() error {
			if k%2 == 0 {
				return syscall.EIO
			}
			r.place = victim.sameHost()
			victim.kill()
			return simfs.ErrKilled
		}
	}, func(r *run) {
		r.stop()
		r.do(r.compactAction())
		r.checkAll()
	})
}
