package transfer

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// model is a hierarchy in memory: the cells of each array, by path.
type model map[string]*zarr.Block

// site is a store that a test writes key by key.
type site struct {
	*testing.T
	storage.Store
	publisher storage.Publisher
}

func newSite(t *testing.T) site {
	store := simbucket.New(simbucket.Options{}).Open("source.zarr")
	publisher, err := store.Stage(t.Context(), "test")
	require.NoError(t, err)
	return site{t, store, publisher}
}

func (s site) put(key string, data []byte) {
	require.NoError(s, s.publisher.Write(s.Context(), key, bytes.NewReader(data)))
}

// putter takes what a function of package zarr returns for a new node.
func (s site) putter(folder string) func(map[string][]byte, error) {
	return func(documents map[string][]byte, err error) {
		require.NoError(s, err)
		for name, document := range documents {
			s.put(path.Join(folder, name), document)
		}
	}
}

func (s site) removeBelow(folder string) {
	for _, key := range keysOf(s.T, s.Plain(), folder) {
		info, err := s.Plain().Stat(s.Context(), key)
		require.NoError(s, err)
		require.NoError(s, s.publisher.Unpublish(s.Context(), key, &info))
	}
}

// create stores an array with random cells in some share of its chunks, and returns all its cells.
func (s site) create(rng *rand.Rand, folder string, spec zarr.Spec, share float64) *zarr.Block {
	documents, err := spec.Documents()
	s.putter(folder)(documents, err)
	array, _ := arrayIn(documents, "")
	cells := newCells(array)
	for coords, chunk := range zarr.Whole(array.Shape).Tiles(array.Chunks) {
		if rng.Float64() >= share {
			continue
		}
		form := array.Form(coords)
		// The cells past the array's end are random too, as they are after a shrink.
		whole, builder := randomCells(rng, form.Shape, array.Type.Size), form.NewBuilder()
		zarr.Copy(cells, chunk.Region, whole, zarr.Whole(chunk.Count))
		for unit, part := range zarr.Whole(form.Shape).Tiles(form.Units) {
			require.NoError(s, builder.Add(zarr.Ravel(unit, form.UnitCount), func(_ int64, dst *zarr.Block) error {
				zarr.Copy(dst, zarr.Whole(form.Unit), whole, part.Region)
				return nil
			}))
		}
		encoded, err := builder.Finish()
		require.NoError(s, err)
		if !encoded.Empty() {
			require.NoError(s, s.publisher.Write(s.Context(), path.Join(folder, string(array.AppendChunkKey(nil, coords))), encoded))
		}
		builder.Release()
	}
	return cells
}

func newCells(array *zarr.Array) *zarr.Block {
	cells := zarr.NewBlock(array.Shape, array.Type.Size)
	cells.Fill(zarr.Whole(array.Shape), array.Fill)
	return cells
}

func randomCells(rng *rand.Rand, shape []int64, itemSize int) *zarr.Block {
	cells := zarr.NewBlock(shape, itemSize)
	for i := range cells.Data {
		cells.Data[i] = byte(rng.IntN(4))
	}
	for i := range cells.Items {
		cells.Items[i] = []byte(strings.Repeat("é", rng.IntN(4)))
	}
	return cells
}

func keysOf(t *testing.T, area storage.Area, folder string) (keys []string) {
	for info, err := range area.List(context.WithoutCancel(t.Context()), folder) {
		require.NoError(t, err)
		keys = append(keys, info.Key)
	}
	return keys
}

// read returns an array's cells as a plain reader sees them, and the keys that it used. It returns nil if there is no such array.
func read(t *testing.T, store storage.Store, folder string) (_ *zarr.Array, _ *zarr.Block, used []string) {
	contents := map[string][]byte{}
	for _, key := range keysOf(t, store.Plain(), folder) {
		data, err := store.Plain().ReadAll(t.Context(), key)
		require.NoError(t, err)
		contents[key] = data
	}
	array, _ := arrayIn(contents, folder)
	if array == nil {
		return nil, nil, nil
	}
	cells := newCells(array)
	for coords, chunk := range zarr.Whole(array.Shape).Tiles(array.Chunks) {
		key, form := path.Join(folder, string(array.AppendChunkKey(nil, coords))), array.Form(coords)
		if contents[key] == nil {
			continue
		}
		used = append(used, key)
		decoder, unit := form.Open(bytes.NewReader(contents[key]), int64(len(contents[key]))), zarr.NewBlock(form.Unit, array.Type.Size)
		whole := zarr.NewBlock(form.Shape, array.Type.Size)
		for at, part := range zarr.Whole(form.Shape).Tiles(form.Units) {
			require.NoError(t, decoder.ReadUnit(zarr.Ravel(at, form.UnitCount), unit), key)
			zarr.Copy(whole, part.Region, unit, zarr.Whole(form.Unit))
		}
		zarr.Copy(cells, chunk.Region, whole, zarr.Whole(chunk.Count))
	}
	return array, cells, used
}

func requireSameCells(t *testing.T, want, got *zarr.Block, what string) {
	require.NotNil(t, got, what)
	all := zarr.Whole(want.Shape)
	require.True(t, slices.Equal(want.Shape, got.Shape) && bytes.Equal(want.AppendWire(nil, all), got.AppendWire(nil, all)), "the cells of %s", what)
}

// requireWhole checks that a store holds the model, and nothing else but documents and some other keys.
func (m model) requireWhole(t *testing.T, store storage.Store, others ...string) {
	for folder, want := range m {
		_, got, used := read(t, store, folder)
		requireSameCells(t, want, got, fmt.Sprintf("%q", folder))
		others = append(others, used...)
	}
	keys := slices.DeleteFunc(keysOf(t, store.Plain(), ""), func(key string) bool { return zarr.IsDocument(path.Base(key)) })
	require.ElementsMatch(t, others, keys)
	require.Empty(t, keysOf(t, store.Journal(), ""))
}

// requireNoHoles checks that whatever a reader can open is whole.
func (m model) requireNoHoles(t *testing.T, store storage.Store) {
	keys := keysOf(t, store.Plain(), "")
	for folder, want := range m {
		_, got, _ := read(t, store, folder)
		if got != nil || slices.Contains(keys, zarr.V3Document) || slices.Contains(keys, zarr.V2Group) {
			requireSameCells(t, want, got, folder)
		}
	}
}
