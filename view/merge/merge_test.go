package merge_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestEveryWayToReadAgreesWithAModel(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.create(w.randomSpec())
			cut := w.instant
			for range 40 {
				w.step()
				if w.r.IntN(5) == 0 {
					cut = w.instant
				}
				if w.r.IntN(4) == 0 && cut.seq > w.base.Checkpoint.GetSeq() {
					w.compact(cut)
					pinned, err := merge.Pin(t.Context(), w.base)
					require.NoError(t, err)
					w.check(pinned, cut.cells)
				}
				w.check(w.view(w.instant), w.cells)
			}
		})
	}
}

func (w *world) check(view *merge.View, cells map[place]written) {
	array, err := view.Readable(ref)
	require.NoError(w.t, err)
	w.checkGaps(view, array, cells)
	w.checkChunks(view, array, cells)
	if zarr.Cells(array.Shape) == 0 {
		return
	}
	for _, region := range []zarr.Region{zarr.Whole(array.Shape), w.region(array.Shape)} {
		selection := &api.Selection{Start: region.Start, Count: region.Count, Step: region.Step}
		w.checkRead(view, array, selection, region.Count, placesOf(region), cells)
		missing, err := view.MissingCells(w.t.Context(), array, region)
		require.NoError(w.t, err)
		for i, p := range placesOf(region) {
			if missing[i] != (cells[p].seq == 0) {
				require.Failf(w.t, "wrong coverage", "%v is missing: %v, after step %d", p, missing[i], w.seq)
			}
		}
	}
	if places, wire := w.points(array.Shape); len(wire) > 0 {
		w.checkRead(view, array, &api.Selection{Points: wire}, []int64{int64(len(places))}, places, cells)
	}
}

func (w *world) checkRead(view *merge.View, array *catalog.Array, selection *api.Selection, shape []int64, places []place, cells map[place]written) {
	block := zarr.NewBlock(shape, array.Type.Size)
	require.NoError(w.t, view.ReadInto(w.t.Context(), ref, selection, block))
	w.checkCells(array, block, places, cells)
}

func (w *world) checkCells(array *catalog.Array, block *zarr.Block, places []place, cells map[place]written) {
	for i, p := range places {
		want, ok := cells[p]
		if !ok {
			want.value = string(array.Fill)
		}
		if got := string(block.Item(int64(i))); got != want.value {
			require.Failf(w.t, "wrong cell", "%v holds %q, not %q, after step %d", p, got, want.value, w.seq)
		}
	}
}

func (w *world) checkGaps(view *merge.View, array *catalog.Array, cells map[place]written) {
	missing, notWaiting, err := view.Gaps(w.t.Context(), ref)
	require.NoError(w.t, err)
	require.Equal(w.t, missing, w.missing(view))
	for held, boxes := range map[uint64][]zarr.Region{0: missing, view.Base.Checkpoint.GetSeq(): notWaiting} {
		want := slices.DeleteFunc(placesOf(zarr.Whole(array.Shape)), func(p place) bool { return cells[p].seq > held })
		got := want[:0:0]
		for _, box := range boxes {
			got = append(got, placesOf(box)...)
		}
		slices.SortFunc(got, func(a, b place) int { return slices.Compare(a[:], b[:]) })
		require.Equal(w.t, want, got, "the cells not written since step %d, after step %d", held, w.seq)
	}
}

func (w *world) missing(view *merge.View) []zarr.Region {
	missing, err := view.Missing(w.t.Context(), ref)
	require.NoError(w.t, err)
	return missing
}

// checkChunks decodes the keys as another tool would, past the array's edge too, where they must hold the fill value.
func (w *world) checkChunks(view *merge.View, array *catalog.Array, cells map[place]written) {
	ctx, listed := w.t.Context(), map[string]bool{}
	for key, err := range view.List(ctx, "", false) {
		require.NoError(w.t, err)
		listed[key] = true
	}
	for coords := range zarr.Whole(array.Shape).Tiles(array.Chunks) {
		key, form := array.ChunkKey(coords), array.Form(coords)
		value, err := view.Open(ctx, key)
		require.NoError(w.t, err)
		chunk := form.Open(nil, 0)
		if value != nil {
			require.True(w.t, listed[key], key)
			chunk = form.Open(value, value.Size())
		}
		delete(listed, key)
		for unit, tile := range zarr.Whole(form.Shape).Tiles(form.Units) {
			block, corner := zarr.NewBlock(form.Unit, array.Type.Size), array.Chunks.Corner(coords)
			require.NoError(w.t, chunk.ReadUnit(zarr.Ravel(unit, form.UnitCount), block))
			for axis := range corner {
				corner[axis] += tile.Start[axis]
			}
			w.checkCells(array, block, placesOf(zarr.Box(corner, form.Unit)), cells)
		}
		if value != nil {
			require.NoError(w.t, value.Close())
		}
	}
	require.Equal(w.t, []string{array.Key}, slices.Collect(maps.Keys(listed)), "no chunk is left outside the array")
}

func TestOnlyAWriteThatCoversADamagedChunkReplacesIt(t *testing.T) {
	w, all := newWorld(t, 1), &api.Selection{Start: []int64{0}, Count: []int64{3}}
	w.create(zarr.Spec{Shape: []int64{3}, Chunks: []int64{4}, DataType: "uint16"})
	w.next()
	w.waiting = w.waiting.with(path+"/c/0", merge.WholeKey, &stored.Piece{Seq: w.seq, Kind: stored.Piece_KIND_VALUE, Count: all.Count}, []byte("junk"))
	w.compact(w.instant)

	w.putBox(zarr.Box([]int64{0}, []int64{2}), stored.Piece_KIND_CELLS)
	err := w.view(w.instant).ReadInto(t.Context(), ref, all, zarr.NewBlock(all.Count, 2))
	require.ErrorIs(t, err, fault.Damaged)
	require.ErrorContains(t, err, path+"/c/0")

	w.putBox(zarr.Box([]int64{2}, []int64{1}), stored.Piece_KIND_CELLS)
	w.compact(w.instant)
	w.check(w.view(w.instant), w.cells)
}

func TestAKeyWithTheSameInputsIsBuiltTheSame(t *testing.T) {
	repeats := 0
	for seed := range uint64(40) {
		w, seen := newWorld(t, seed), map[string]string{}
		w.create(w.randomSpec())
		for step := range 30 {
			if w.step(); step == 10 {
				w.compact(w.instant)
			}
			view := w.view(w.instant)
			for key, err := range view.ChangedKeys(t.Context()) {
				require.NoError(t, err)
				inputs, err := view.Inputs(t.Context(), key)
				require.NoError(t, err)
				result := w.describeBuilt(view, key)
				if earlier, ok := seen[key+string(inputs)]; ok {
					repeats++
					require.Equal(t, earlier, result, "seed %d, step %d, key %s", seed, step, key)
				}
				seen[key+string(inputs)] = result
			}
		}
	}
	require.Greater(t, repeats, 100)
}

// describeBuilt spells a key's bytes.
func (w *world) describeBuilt(view *merge.View, key string) string {
	value, err := view.Open(w.t.Context(), key)
	require.NoError(w.t, err)
	if value == nil {
		return "absent"
	}
	var data strings.Builder
	_, err = value.WriteTo(&data)
	require.NoError(w.t, err)
	require.NoError(w.t, value.Close())
	return data.String()
}

func TestAShallowListGivesEachFolderOnce(t *testing.T) {
	w := newWorld(t, 1)
	for _, key := range []string{"a", "a-b/x", "b/c/x", "b/c/y", "b/d", "b0"} {
		w.next()
		w.waiting = w.waiting.with(key, merge.WholeKey, &stored.Piece{Seq: w.seq, Kind: stored.Piece_KIND_VALUE}, []byte(key))
		if key == "b/c/x" {
			w.compact(w.instant)
		}
	}
	for prefix, want := range map[string][]string{"": {"a", "a-b/", "b/", "b0"}, "b/": {"b/c/", "b/d"}, "c/": nil} {
		var got []string
		for key, err := range w.view(w.instant).List(t.Context(), prefix, true) {
			require.NoError(t, err)
			got = append(got, key)
		}
		require.Equal(t, want, got)
	}
}
