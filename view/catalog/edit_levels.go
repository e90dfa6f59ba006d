package catalog

import (
	"fmt"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// CheckNotLevel returns the error for a change to the cells or the shape of a level, and nil for any other array.
func (c *Catalog) CheckNotLevel(array *Array) error {
	sources := c.SourcesOf(array)
	if len(sources) == 0 {
		return nil
	}
	first := sources[len(sources)-1]
	return fault.Because(fault.PyramidLevel, fault.Details{"array": first.Path},
		fault.Invalid.Errorf("it is a level of the pyramid of %v, and changes only with that", first))
}

// LevelOf is [Catalog.LevelOf] after the steps so far.
func (e *Editor) LevelOf(source *Array) *Array { return e.current.LevelOf(source) }

// resizeLevels gives the levels above an array the shapes that follow from its own.
func (e *Editor) resizeLevels(source *Array) error {
	for _, level := range e.current.LevelsOf(source) {
		if shape := level.Rule().Shape(source.Shape); !slices.Equal(shape, level.Shape) {
			data, err := zarr.WithShape(e.current.Get(level.Key).Data, shape)
			if err != nil {
				return err
			}
			if level, err = e.replaceDocument(level, data); err != nil {
				return err
			}
		}
		source = level
	}
	return nil
}

// endLevelOver is for a path at which an array is created. A level whose source another tool has removed
// may still name that path, and must not become the new array's.
func (e *Editor) endLevelOver(path string) {
	if !e.current.HasLevels() {
		return
	}
	if link, ok := e.current.links.Get(levelLink{source: path}); ok {
		d := e.current.Get(link.key)
		e.change(&stored.DocumentChange{Key: d.Key, Document: d.Data, Generation: d.Generation, FirstGeneration: d.FirstGeneration})
	}
}

// deletePyramids readies the deletion of a path. Levels go with their sources, and never without them.
func (e *Editor) deletePyramids(path string) error {
	if !e.current.HasLevels() {
		return nil
	}
	isDeleted := func(array *Array) bool { return IsBelow(array.Key, path) }
	for _, document := range slices.Collect(e.current.Documents(Prefix(path), "")) {
		if document.Generation == 0 {
			continue
		}
		array, _ := e.current.Get(document.Key).Array()
		if source := e.current.SourceOf(array); source != nil && !isDeleted(source) {
			return fmt.Errorf("%v: %w", array, e.current.CheckNotLevel(array))
		}
		if level := e.current.LevelOf(array); level != nil && !isDeleted(level) {
			if err := e.dropLevels(array); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropLevels deletes the levels above an array, and takes them out of the group's metadata.
func (e *Editor) dropLevels(source *Array) error {
	levels := e.current.LevelsOf(source)
	if err := e.deleteLevels(levels); err != nil || len(levels) == 0 {
		return err
	}
	// Metadata that somebody has removed or spoilt since is left as it is.
	if image := e.listingOf(source); image != nil {
		return e.listLevels(image, nil, levels[0].Rule())
	}
	return nil
}

func (e *Editor) deleteLevels(levels []*Array) error {
	for _, level := range slices.Backward(levels) {
		e.change(&stored.DocumentChange{Key: level.Key, Deleted: true}) // It is no level after this.
		if err := e.deleteNode(level.Path); err != nil {
			return err
		}
	}
	return nil
}

// shiftLevels has the levels above an array follow its shift. On an axis that they do not reduce, they shift too.
// On any other, all their cells are made again.
func (e *Editor) shiftLevels(step *stored.Step, shifted Axis, splices []zarr.Splice) error {
	level := e.current.LevelOf(shifted.Array)
	if level == nil || level.Level.Factor[shifted.Number] > 1 {
		return e.resizeLevels(shifted.Array)
	}
	return e.splice(step, Axis{level, shifted.Number}, splices)
}

// checkPyramidsMoveWhole refuses to move part of a pyramid.
func (e *Editor) checkPyramidsMoveWhole(from string) error {
	if !e.current.HasLevels() {
		return nil
	}
	for _, document := range slices.Collect(e.current.Documents(Prefix(from), "")) {
		if document.Generation == 0 {
			continue
		}
		array, _ := document.Array()
		for _, other := range []*Array{e.current.SourceOf(array), e.current.LevelOf(array)} {
			if other != nil && !IsBelow(other.Key, from) {
				chain := append([]*Array{array}, e.current.SourcesOf(array)...)
				return fault.Because(fault.PyramidLevel, fault.Details{"array": chain[len(chain)-1].Path},
					fault.Invalid.Errorf("%v is in a pyramid with %v, which moves only with its whole group", array, other))
			}
		}
		// A level that another tool's edit has outdated is listed under its old path.
		if err := e.resizeLevels(array); err != nil {
			return err
		}
	}
	return nil
}
