package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// tool is another program that edits the plain view. All that it does is durable at once.
type tool struct {
	place
	t *testing.T
}

// write stores a key: in place, as cp does, or else aside and then by a rename.
func (o tool) write(key string, data []byte, inPlace bool) {
	if o.bucket != nil {
		o.bucket.Write(storeName+"/"+key, data)
		return
	}
	name := path.Join(location, key)
	require.NoError(o.t, vfs.MkdirAll(o.disk, path.Dir(name), 0o755))
	aside := name
	if !inPlace {
		aside += ".partial"
	}
	file, err := o.disk.OpenFile(aside, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	require.NoError(o.t, err)
	_, err = file.WriteAt(data, 0)
	require.NoError(o.t, errors.Join(err, file.Sync(), file.Close()))
	if !inPlace {
		require.NoError(o.t, o.disk.Rename(aside, name))
	}
	o.syncAbove(name)
}

// remove deletes a key, or a folder with all below it.
func (o tool) remove(key string) {
	if o.bucket != nil {
		o.bucket.RemoveAll(storeName + "/" + key)
		return
	}
	require.NoError(o.t, vfs.RemoveAll(o.disk, path.Join(location, key)))
	o.syncAbove(path.Join(location, key))
}

func (o tool) syncAbove(name string) {
	for name != location {
		name = path.Dir(name)
		require.NoError(o.t, o.disk.SyncDir(name))
	}
}

func (o tool) files() map[string][]byte {
	store, err := o.open()
	require.NoError(o.t, err)
	files, err := plainFiles(store)
	require.NoError(o.t, err)
	return files
}

// edit has another tool change the plain view while no write is waiting, and does not tell the owner.
func (r *run) edit() {
	r.unnoticed = true // so that the owner has seen every stamp
	if r.do(r.compactAction()); r.replaced.Load() {
		return
	}
	other, after := tool{r.place.sameHost(), r.t}, r.model.clone()
	files, inPlace := other.files(), r.g.IntN(2) == 0
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(key string) bool {
		return slices.Contains(groupKeys, key) || r.pyramids && zarr.IsDocument(path.Base(key))
	})
	if len(keys) == 0 || r.g.IntN(4) == 0 {
		for _, key := range keys {
			other.write(key, files[key], inPlace) // the same bytes are no edit
		}
		return
	}
	key := keys[r.g.IntN(len(keys))]
	array, coords := chunkOf(files, key)
	switch {
	case slices.Contains(allBlobKeys, key):
		after.blobs[key] = fmt.Sprint(r.g.Int())
		other.write(key, []byte(after.blobs[key]), inPlace)
	case array == nil:
		delete(after.arrays, path.Dir(key))
		other.remove(path.Dir(key))
	case after.arrays[array.Path] == nil: // a level, which is to be rebuilt
		other.write(key, []byte("no chunk"), inPlace)
	default:
		editChunk(other, after.edit(array.Path, after.arrays[array.Path].generation), array, coords, files[key], inPlace)
	}
	r.model, r.edits, r.unnoticed = after, r.edits+1, true
	// The edit may have destroyed the only copy of a chunk, which only a tag prevents.
	if inPlace || r.place.borrows {
		r.forgetUntagged()
		r.mayHaveLost = true
	}
	if array == nil { // a client would learn of this when it opens the array
		r.do(r.compactAction())
	}
	r.changed(r.expectation)
}

// editChunk copies a chunk over the array's first, if that has its shape and lies within the array, or else deletes it.
func editChunk(other tool, edited *modelArray, array *catalog.Array, coords []int64, data []byte, inPlace bool) {
	shape, first := array.Chunks.Shape(coords), make([]int64, len(coords))
	sources := pointsOf(zarr.Box(array.Chunks.Corner(coords), shape))
	if !slices.Equal(shape, array.Chunks.Inside(edited.shape, first)) || !slices.Equal(shape, array.Chunks.Shape(first)) ||
		bytes.Equal(data, other.files()[array.ChunkKey(first)]) {
		for _, source := range sources {
			delete(edited.cells, cell(source))
		}
		other.remove(array.ChunkKey(coords))
		return
	}
	for i, target := range pointsOf(zarr.Whole(shape)) {
		value, written := edited.cells[cell(sources[i])]
		if !written {
			value = fill
		}
		edited.cells[cell(target)] = value
	}
	other.write(array.ChunkKey(first), data, inPlace)
}

// chunkOf returns the array and the coordinates of a chunk's key, or nil for any other key.
func chunkOf(files map[string][]byte, key string) (*catalog.Array, []int64) {
	for folder := range catalog.Folders(key) {
		for _, name := range catalog.ArrayDocuments {
			document := catalog.Prefix(folder) + name
			if array, _ := catalog.NewDocument(document, files[document], 0).Array(); array != nil {
				if coords, ok := array.ParseChunkKey(key[len(catalog.Prefix(folder)):]); ok {
					return array, coords
				}
			}
		}
	}
	return nil, nil
}
