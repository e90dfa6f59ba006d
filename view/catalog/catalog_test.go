package catalog_test

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/internal/viewtest"
	"github.com/zarrjournal/zarrjournal/zarr"
)

var paths = []string{"a", "a/b", "a/b/c", "a/bc", "a-b", "d"}

// model is a store as a map. What it keeps about the past, it never forgets.
type model struct {
	lengths map[string]int64 // of the node at each path
	files   map[string]bool
	deleted map[string]uint64   // when each path was last deleted
	shrunk  map[string][]uint64 // when the array at each path shrank
}

// isGroup is the length of a group.
const isGroup = -1

func (m model) clone() model {
	return model{maps.Clone(m.lengths), maps.Clone(m.files), maps.Clone(m.deleted), maps.Clone(m.shrunk)}
}

// filesOf answers as the journal does: with a model's files, less those that the catalog has deleted since.
type filesOf struct {
	model
	seq uint64
}

func (f filesOf) Has(c *catalog.Catalog, key string) (bool, error) {
	return f.files[key] && c.DeletedAt(key) <= f.seq, nil
}

func (f filesOf) Below(c *catalog.Catalog, path string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for key := range f.files {
			if exists, _ := f.Has(c, key); exists && catalog.IsBelow(key, path) && !yield(key, nil) {
				return
			}
		}
	}
}

func anyKey[V any](m map[string]V, test func(key string) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m)), test)
}

// change makes a random op, applies it to the model, and reports whether it fits.
func (m model) change(r *rand.Rand, seq uint64) (op *api.Op, fits bool) {
	path, length := paths[r.IntN(len(paths))], r.Int64N(3)
	old, exists := m.lengths[path]
	below := func(key string) bool { return catalog.IsBelow(key, path) }
	above := func(other string) bool { return catalog.IsBelow(path, other) }
	switch r.IntN(8) {
	case 0:
		maps.DeleteFunc(m.lengths, func(node string, _ int64) bool { return node == path || below(node) })
		maps.DeleteFunc(m.files, func(key string, _ bool) bool { return below(key) })
		m.deleted[path] = seq
		return viewtest.DeleteNode(path), true
	case 1:
		fits = !exists && !anyKey(m.lengths, below) && !anyKey(m.files, below) && !anyKey(m.files, above)
		m.files[path] = true
		return putKey(path), fits
	case 2:
		delete(m.files, path)
		return deleteKey(path), true
	case 3, 4:
		if m.lengths[path] = length; length < old {
			m.shrunk[path] = append(slices.Clip(m.shrunk[path]), seq)
		}
		return viewtest.Resize(path, length), exists && old != isGroup
	}
	document := arrayDocument(length)
	if r.IntN(2) == 0 {
		document, length = groupDocument, isGroup
	}
	inArray := anyKey(m.lengths, func(node string) bool { return above(node) && m.lengths[node] != isGroup })
	fits = !inArray && !m.files[path] && !anyKey(m.files, above) && (!exists || old == length)
	if length != isGroup && !exists { // "c" is where its chunks would go
		fits = fits && !anyKey(m.lengths, below) && !m.files[path+"/c"]
	}
	m.lengths[path] = length
	return create(path, document), fits
}

// check compares a catalog with the model, given how many steps its base version holds.
func (m model) check(t *testing.T, c *catalog.Catalog, held uint64) {
	t.Helper()
	lengths := map[string]int64{}
	for document := range c.Documents("", "") {
		array, err := document.Array()
		require.NoError(t, err)
		require.Equal(t, array != nil, document.Generation != 0)
		if path := strings.TrimSuffix(document.Key, "/zarr.json"); array == nil {
			lengths[path] = isGroup
		} else {
			lengths[path] = array.Shape[0]
		}
	}
	require.Equal(t, m.lengths, lengths)
	for _, path := range paths {
		var deleted uint64
		for other, seq := range m.deleted {
			if seq > held && catalog.IsBelow(path+"/c/0", other) {
				deleted = max(deleted, seq)
			}
		}
		require.Equal(t, deleted, c.DeletedAt(path+"/c/0"))
		shrunk := slices.DeleteFunc(append([]uint64{}, m.shrunk[path]...), func(seq uint64) bool { return seq <= held })
		clips := []uint64{}
		for _, clip := range c.Clips(path, 0) {
			clips = append(clips, clip.Seq)
		}
		require.Equal(t, shrunk, clips)
		require.Equal(t, m.deleted[path] > held || len(shrunk) > 0, c.AwaitsClearing(path))
	}
}

func TestCatalogsAgreeWithAModel(t *testing.T) {
	type instant struct {
		model
		catalog   *catalog.Catalog
		seq, held uint64
	}
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			base, loaded := viewtest.Empty(t)
			now := instant{model: model{map[string]int64{}, map[string]bool{}, map[string]uint64{}, map[string][]uint64{}}, catalog: loaded}
			past := []instant{now}
			for range 80 {
				next, editor, fits := now, now.catalog.Edit(now.seq+1, filesOf{now.model, now.seq}), true
				next.model = now.clone()
				for steps := 1 + r.IntN(3); steps > 0 && fits; steps-- {
					var op *api.Op
					next.seq++
					before := next.clone()
					if op, fits = next.change(r, next.seq); before.isAmongChunks(op) {
						fits = false
					}
					_, err := editor.Apply(&stored.Step{Op: op})
					require.Equal(t, fits, err == nil, "%v on %v: %v", op, before, err)
				}
				if fits {
					next.check(t, editor.Catalog(), now.held)
					next.catalog = now.catalog.With(editor.Effects())
					now, past = next, append(past, next)
				}
				cut := past[r.IntN(len(past))]
				cut.check(t, cut.catalog, cut.held) // no later edit has changed it
				if cut.seq > now.held && cut.held == now.held {
					version := viewtest.Commit(t, base, cut.catalog, cut.seq, nil)
					rebased, err := now.catalog.Rebase(t.Context(), base, version)
					require.NoError(t, err)
					require.True(t, rebased.HasArraysOf(now.catalog))
					base, now.catalog, now.held = version, rebased, cut.seq
					loaded, err = catalog.Load(t.Context(), base)
					require.NoError(t, err)
					cut.check(t, loaded, cut.seq)
				}
				now.check(t, now.catalog, now.held)
				now.check(t, loaded.With(now.catalog.Waiting()), now.held)
			}
		})
	}
}

// isAmongChunks reports whether an op names, as a plain key or a path, the folder of an array's chunks.
func (m model) isAmongChunks(op *api.Op) bool {
	parent, named := strings.CutSuffix(op.GetPutKey().GetKey()+op.GetDeleteKey().GetKey()+op.GetDeleteNode().GetPath(), "/c")
	length, exists := m.lengths[parent]
	return named && exists && length != isGroup
}

func TestConsolidatedMetadataFollowsWaitingChanges(t *testing.T) {
	const consolidated = `{"zarr_format": 3, "node_type": "group", "consolidated_metadata": {"kind": "inline", "metadata": {}}}`
	base, c := viewtest.Empty(t)
	c = mustEdit(t, c, create("g", consolidated), create("g/u", arrayDocument(4)), create("other", consolidated))
	version := viewtest.Commit(t, base, c, 3, nil)
	c, err := c.Rebase(t.Context(), base, version)
	require.NoError(t, err)
	require.Empty(t, c.Rewritten())
	require.Contains(t, string(c.Contents(c.Get("g/zarr.json"))), `"shape": [4]`)

	resized := mustEdit(t, c, viewtest.Resize("g/u", 9))
	require.Equal(t, []string{"g/u/zarr.json", "g/zarr.json"}, resized.Rewritten())
	require.Contains(t, string(resized.Contents(resized.Get("g/zarr.json"))), `"shape": [9]`)

	removed := mustEdit(t, c, viewtest.DeleteNode("g/u"))
	require.NotContains(t, string(removed.Contents(removed.Get("g/zarr.json"))), `"shape"`)
}

func TestOutermostKeepsPathsThatOnlyStartAlike(t *testing.T) {
	require.Equal(t, []string{"a-b", "a", "ab"}, catalog.Outermost([]string{"ab", "a/b", "a-b", "a", "a-b/c", "a"}))
	require.Equal(t, []string{""}, catalog.Outermost([]string{"a", ""}))
}

func (filesOf) Labels(*catalog.Catalog, *catalog.Array) (*zarr.Block, error) { return nil, nil }
