package journal

import (
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// addPyramid adds what a declaration changes and, unless that is nothing, the array that its levels are made from.
func (t *touched) addPyramid(op *api.Pyramid) {
	editor := t.catalog.Edit(0, nil)
	trial := &api.Pyramid{Array: op.Array, Levels: op.Levels, Factor: op.Factor, Method: op.Method}
	if _, err := editor.Apply(&stored.Step{Op: &api.Op{Kind: &api.Op_Pyramid{Pyramid: trial}}}); err != nil {
		return // Its own write creates the array, or is refused later.
	}
	effects := editor.Effects()
	for _, change := range effects.Documents {
		t.addKey(change.Key)
	}
	if len(effects.Documents) > 0 {
		t.paths = append(append(t.paths, ClearedPaths(effects)...), op.Array.GetPath())
	}
}

// addLevels adds the levels of the arrays whose metadata or whole paths have been collected, since those follow.
func (t *touched) addLevels() {
	if !t.catalog.HasLevels() {
		return
	}
	for _, key := range slices.Collect(maps.Keys(t.keys)) {
		source, _ := t.catalog.Get(key).Array()
		for _, level := range t.catalog.LevelsOf(source) {
			t.addKey(level.Key)
		}
	}
	for _, path := range t.paths {
		source, _ := t.catalog.ArrayAt(path)
		for _, level := range t.catalog.LevelsOf(source) {
			t.paths = append(t.paths, level.Path)
		}
	}
}

// TakeReductions hands over what has been kept, for pyramids, of the chunks that writes have encoded.
func (j *Journal) TakeReductions() *merge.Reductions { return j.encoder.reductions.Take() }
