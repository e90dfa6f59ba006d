package client_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestAStoreDoesNotOutliveItsJournal(t *testing.T) {
	for _, again := range []bool{false, true} {
		ctx, folder, spec := t.Context(), t.TempDir(), zarr.Spec{Shape: dims(2), Chunks: dims(2)}
		location := filepath.Join(folder, "data.zarr")
		old := open(t, location)
		u := create[int32](t, old, "u", spec)
		require.NoError(t, u.Write(ctx, span(0, 2), []int32{1, 1}))
		require.NoError(t, os.RemoveAll(location+".journal"))
		require.NoError(t, os.RemoveAll(location))
		if again {
			second := open(t, location)
			require.NoError(t, create[int32](t, second, "u", spec).Write(ctx, span(0, 2), []int32{2, 2}))
			defer func() { assert.Equal(t, []int32{2, 2}, readAll[int32](t, second, "u")) }()
		}
		for range 2 { // The first write is sent before the client knows, and the second is not.
			err := u.Write(ctx, span(0, 1), []int32{3})
			reason, _ := fault.ReasonOf(err)
			assert.Equal(t, fault.JournalReplaced, reason, err)
			assert.ErrorIs(t, err, fault.Stale)
			assert.ErrorContains(t, err, "open the store again")
		}
		require.NoError(t, old.Close(ctx))
		if !again {
			assert.NoDirExists(t, location+".journal")
		}
	}
}

func TestAnErrorHasItsReasonAndAdviceForGo(t *testing.T) {
	ctx, store := t.Context(), fresh(t)
	_, overGRPC := store.Restore(ctx, "nope", "")
	_, fromFiles := store.At(ctx, "nope")
	for _, err := range []error{overGRPC, fromFiles} {
		reason, _ := fault.ReasonOf(err)
		assert.Equal(t, fault.NoSuchVersion, reason)
		assert.Equal(t, fault.Text(err)+"; give a number from History.Log, a tag or client.Latest", err.Error())
		assert.Equal(t, fault.Text(err)+"; another", fault.Advice{reason: "another"}.Add(err).Error())
	}
}

func TestStorageOptionsReachTheStorage(t *testing.T) {
	ctx, store, options := t.Context(), fresh(t), client.StorageOptions(storage.Options{"secret": "hunter2"})
	_, opening := zarrjournal.Open(ctx, store.Location(), options)
	_, reading := client.OpenHistory(ctx, store.Location(), options)
	_, exporting := store.Export(ctx, "", filepath.Join(t.TempDir(), "copy.zarr"), options)
	for _, err := range []error{opening, reading, exporting} {
		require.ErrorIs(t, err, fault.Invalid, "a folder takes none")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
