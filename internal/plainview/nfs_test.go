package plainview

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func TestAHostThatHasReadAFileSeesItReplacedOrRemoved(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	here, there := disk.NFSHost(), disk.NFSHost()
	b := newBench(t, must(storage.OpenFolder(here, "/data.zarr"))(t), here, nil)
	first := files{"u/.zattrs": "{}", "u/0": "old", "u/1": "removed"}
	for _, changes := range []files{first, {"u/.zattrs": `{"a": 1}`, "u/0": "new", "u/1": ""}} {
		b.commit(changes)
		require.NoError(t, b.Publish(t.Context(), api.CompactRequest_RESOLUTION_UNSPECIFIED))
		for key, want := range changes {
			data, err := vfs.ReadFile(there, "/data.zarr/"+key)
			if want == "" {
				assert.ErrorIs(t, err, fs.ErrNotExist, key)
			}
			assert.Equal(t, want, string(data), key)
		}
	}
}

func TestAStoreThatAnotherHostMadeWasNotRemoved(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	here := disk.NFSHost()
	store := must(storage.OpenFolder(here, "/data.zarr"))(t) // it finds nothing, and its host remembers that
	require.NoError(t, Prepare(t.Context(), must(storage.OpenFolder(disk, "/data.zarr"))(t), disk))
	assert.False(t, must(newKeeper(store, here).NoteRemoval(t.Context()))(t))
}
