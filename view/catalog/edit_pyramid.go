package catalog

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
)

// maxLevels is enough to bring the longest axis down to one cell.
const maxLevels = 62

// listing is a group's OME-NGFF metadata, opened at an array.
type listing struct {
	*zarr.Multiscales
	key string
}

// relative returns a path as it is seen from a group.
func relative(group, target string) string {
	seen, _ := filepath.Rel("/"+group, "/"+target) // It cannot fail for two absolute paths.
	return seen
}

func (l *listing) group() string {
	group, _ := Split(l.key)
	return group
}

func (e *Editor) openListing(group string, array *Array) (*listing, error) {
	name := map[int]string{2: zarr.V2Attributes, 3: zarr.V3Document}[array.Format]
	key := Prefix(group) + name
	var data []byte
	if document := e.current.Get(key); document != nil {
		data = document.Data
	}
	multiscales, err := zarr.OpenMultiscales(name, data, relative(group, array.Path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return &listing{multiscales, key}, nil
}

// listingOf returns the metadata that lists an array, or nil. Some writers give each level a group of its own.
func (e *Editor) listingOf(array *Array) *listing {
	for _, group := range slices.Backward(slices.Collect(Folders(array.Path))) {
		if found, err := e.openListing(group, array); err == nil && found.IsListed() {
			return found
		}
	}
	return nil
}

// listingFor is listingOf, but lists the array in its group if need be.
func (e *Editor) listingFor(array *Array) (*listing, error) {
	if found := e.listingOf(array); found != nil {
		return found, nil
	}
	if err := e.createGroupOf(array.Path, array.Format); err != nil {
		return nil, err
	}
	group, name := Split(array.Path)
	image, err := e.openListing(group, array)
	if err == nil {
		image.Add(name, zarr.GuessAxes(e.current.DimensionNames(array)))
	}
	return image, err
}

func (e *Editor) listLevels(image *listing, paths []string, rule downsample.Rule) error {
	names := make([]string, len(paths))
	for i, level := range paths {
		names[i] = relative(image.group(), level)
	}
	data, err := image.WithCoarser(names, rule.Factor, rule.Method, rule.Method != downsample.Stride)
	if err != nil {
		return err
	}
	if old := e.current.Get(image.key); old != nil && zarr.SameDocument(old.Data, data) {
		e.restated = append(e.restated, image.key)
		return nil
	}
	return e.storeOwn(image.key, data, 0)
}

// storeOwn stores a document that a step implies, with the checks that a writer's would get.
func (e *Editor) storeOwn(key string, data []byte, generation uint64) error {
	put := &api.PutDocument{Key: key, Document: data, Mode: api.PutDocument_MODE_OVERWRITE}
	defer func(own []uint64) { e.outcome.Generations = own }(e.outcome.Generations)
	return e.putDocument(&stored.Step{Op: &api.Op{Kind: &api.Op_PutDocument{PutDocument: put}}, NewGeneration: generation}, put)
}

// createGroupOf makes sure that the folder of a node is a group.
func (e *Editor) createGroupOf(node string, format int) error {
	group, _ := Split(node)
	name := map[int]string{2: zarr.V2Group, 3: zarr.V3Document}[format]
	if e.current.Get(Prefix(group)+name) != nil {
		return nil
	}
	if other := e.otherNode(group, name); other != nil {
		return fault.Invalid.Errorf("it has Zarr format %d, and its group has %s: a pyramid needs one format", format, other.Key)
	}
	documents, err := zarr.GroupDocuments(format, nil)
	if err != nil {
		return err
	}
	return e.storeOwn(Prefix(group)+name, documents[name], 0)
}

func (e *Editor) declarePyramid(step *stored.Step, source *Array, op *api.Pyramid) error {
	if err := cmp.Or(e.current.CheckNotLevel(source), source.Unmergeable()); err != nil {
		return err
	}
	// Another shape of the source would have given other levels.
	e.restated = append(e.restated, source.Key)
	switch {
	case source.Path == "":
		return fault.Invalid.Errorf(`levels lie beside their array, so it must be in a group, at a path such as "0"`)
	case op.GetLevels() > maxLevels:
		return fault.Invalid.Errorf("%d levels are past the limit of %d", op.GetLevels(), maxLevels)
	case op.Levels != nil && *op.Levels == 0:
		for _, level := range e.current.LevelsOf(source) {
			e.outcome.Levels = append(e.outcome.Levels, level.Path)
		}
		return e.dropLevels(source)
	}
	image, err := e.listingFor(source)
	if err != nil {
		return err
	}
	axes := axesOf(image, e.current.DimensionNames(source))
	rule := downsample.Rule{Factor: factorOf(op.Factor, axes), Method: cmp.Or(op.Method, downsample.Mean)}
	if err := rule.Check(source.Array); err != nil {
		return err
	}
	if source, err = e.nameDimensions(source, axes); err != nil {
		return err
	}
	if step.LevelSeed == 0 {
		step.LevelSeed = NewGeneration()
	}
	paths := levelPaths(image, source.Path, cmp.Or(int(op.GetLevels()), levelsToFit(source, rule)))
	if err := e.replaceLevels(source, paths, rule, step.LevelSeed, len(image.Coarser())); err != nil {
		return err
	}
	e.outcome.Levels = append(e.outcome.Levels, paths...)
	return e.listLevels(image, paths, rule)
}

// axesOf returns an image's axes, with a guess for what its metadata does not say.
func axesOf(image *listing, names []string) []zarr.Axis {
	axes := image.Axes()
	if len(axes) == len(names) {
		if slices.ContainsFunc(axes, func(axis zarr.Axis) bool { return axis.Type == zarr.Space }) {
			return axes
		}
		for i, axis := range axes {
			names[i] = axis.Name
		}
	}
	return zarr.GuessAxes(names)
}

func factorOf(given []int64, axes []zarr.Axis) []int64 {
	if len(given) > 1 || len(given) == len(axes) {
		return given
	}
	factor := slices.Repeat([]int64{1}, len(axes))
	for i, axis := range axes {
		if axis.Type == zarr.Space {
			factor[i] = append(slices.Clone(given), 2)[0]
		}
	}
	return factor
}

// nameDimensions gives a v3 array the names that it lacks, which OME-NGFF requires.
func (e *Editor) nameDimensions(array *Array, axes []zarr.Axis) (*Array, error) {
	names := e.current.DimensionNames(array)
	if array.Format == 2 || !slices.Contains(names, "") {
		return array, nil
	}
	for i, axis := range axes {
		names[i] = cmp.Or(names[i], axis.Name)
	}
	data, err := zarr.WithDimensionNames(e.current.Get(array.Key).Data, names)
	if err != nil {
		return nil, err
	}
	return e.replaceDocument(array, data)
}

// wasNamedByPyramid reports whether an array's document is another one, but for what nameDimensions may have added.
// Every worker can then create the array and declare its pyramid.
func (e *Editor) wasNamedByPyramid(current *Document, other []byte) bool {
	array, _ := current.Array()
	if e.current.LevelOf(array) == nil || array.Format == 2 {
		return false
	}
	names := e.current.DimensionNames(array)
	for axis, name := range array.DimensionNames(other, nil) {
		names[axis] = cmp.Or(name, names[axis])
	}
	named, err := zarr.WithDimensionNames(other, names)
	return err == nil && zarr.SameDocument(current.Data, named)
}

// levelsToFit returns how many levels it takes until the axes that shrink fit in a unit. It is at least 1.
func levelsToFit(source *Array, rule downsample.Rule) int {
	levels := 1
	for axis, factor := range rule.Factor {
		needed := 0
		for size := source.Shape[axis]; factor > 1 && size > source.Units.Largest()[axis]; needed++ {
			size = (size-1)/factor + 1
		}
		levels = max(levels, needed)
	}
	return levels
}

// numbered matches the usual names of levels, such as "0", "s0" and "scale0/image".
var numbered = regexp.MustCompile(`^(|s|scale|level_?)(\d{1,9})(/.*)?$`)

// levelPaths returns the paths that the image lists after the source, and then ones that count on from it.
func levelPaths(image *listing, source string, count int) []string {
	listed, paths := image.Coarser(), make([]string, count)
	name := relative(image.group(), source)
	before, first, after := name+"_", 0, ""
	if parts := numbered.FindStringSubmatch(name); parts != nil {
		before, after = parts[1], parts[3]
		first, _ = strconv.Atoi(parts[2])
	}
	for i := range paths {
		if name = fmt.Sprint(before, first+i+1, after); i < len(listed) {
			name = listed[i]
		}
		paths[i] = Prefix(image.group()) + name
	}
	return paths
}

// replaceLevels keeps the levels that are as wanted, and makes the others. The first few paths are listed as
// levels in the image's metadata, so an array that is there gives way.
func (e *Editor) replaceLevels(source *Array, paths []string, rule downsample.Rule, seed uint64, listed int) error {
	levels, kept := e.current.LevelsOf(source), 0
	for _, level := range levels[:min(len(levels), len(paths))] {
		if level.Path != paths[kept] || level.Level.Method != rule.Method || !slices.Equal(level.Level.Factor, rule.Factor) {
			break
		}
		source, kept = level, kept+1
	}
	err := e.deleteLevels(levels[kept:])
	for i := kept; i < len(paths) && err == nil; i++ {
		if err = e.clearForLevel(paths, i, source, i < listed); err == nil {
			source, err = e.createLevel(source, paths[i], rule, xxhash.Sum64String(fmt.Sprint(seed, paths[i]))|1)
		}
	}
	return err
}

func (e *Editor) clearForLevel(paths []string, i int, source *Array, isListed bool) error {
	var isTaken bool
	for range e.current.Documents(Prefix(paths[i]), "") {
		isTaken = true
		break
	}
	if !isTaken {
		return nil
	}
	old, _ := e.current.ArrayAt(paths[i])
	if !isListed || old == nil || old.Path == source.Path || e.current.LevelOf(old) != nil || e.current.SourceOf(old) != nil {
		return fault.Exists.Errorf("%q is in the way of its level %d: move or delete that first", "/"+paths[i], i+1)
	}
	return e.deleteNode(paths[i])
}

func (e *Editor) createLevel(source *Array, at string, rule downsample.Rule, generation uint64) (*Array, error) {
	data, err := source.LevelDocument(e.current.Get(source.Key).Data, rule.Factor)
	if err != nil {
		return nil, err
	}
	key := Prefix(at) + path.Base(source.Key)
	if err := e.createGroupOf(at, source.Format); err != nil {
		return nil, err
	}
	if err := e.storeOwn(key, data, generation); err != nil {
		return nil, err
	}
	if attributes := e.current.Get(Prefix(source.Path) + zarr.V2Attributes); attributes != nil {
		if err := e.storeOwn(Prefix(at)+zarr.V2Attributes, attributes.Data, 0); err != nil {
			return nil, err
		}
	}
	group, _ := Split(at)
	declared := &stored.Level{Source: relative(group, source.Path), Factor: rule.Factor, Method: rule.Method}
	e.change(&stored.DocumentChange{Key: key, Document: data, Generation: generation, Level: declared})
	level, err := e.current.Get(key).Array()
	if err != nil {
		return nil, err
	}
	return level, level.Unmergeable()
}
