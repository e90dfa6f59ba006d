// Package viewtest makes versions for the tests of the catalog and the merge, with no journal or compactor.
package viewtest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

type onlyOwner struct{}

func (onlyOwner) Epoch() uint64                 { return 1 }
func (onlyOwner) Confirm(context.Context) error { return nil }

// Empty returns the first version of a new store in memory, and its catalog.
func Empty(t testing.TB) (*manifest.Snapshot, *catalog.Catalog) {
	ctx := t.Context()
	store, err := storage.OpenFolder(simfs.New(simfs.Options{}), "/data.zarr")
	require.NoError(t, err)
	require.NoError(t, store.Init(ctx))
	require.NoError(t, manifest.WriteFormat(ctx, store))
	history, err := manifest.OpenAsOwner(ctx, store, onlyOwner{})
	require.NoError(t, err)
	version, err := history.Empty().Next("test", "").Commit(ctx)
	require.NoError(t, err)
	documents, err := catalog.Load(ctx, version)
	require.NoError(t, err)
	return version, documents
}

// Commit makes the version after base. It holds the steps up to seq: their catalog's documents, and
// these entries of other keys, of which a nil one is removed.
func Commit(t testing.TB, base *manifest.Snapshot, c *catalog.Catalog, seq uint64, entries map[string]*stored.Entry) *manifest.Snapshot {
	ctx, draft := t.Context(), base.Next("test", "")
	draft.Checkpoint = &stored.Checkpoint{Seq: seq}
	set := func(key string, entry *stored.Entry) {
		old, err := base.Entry(ctx, key)
		require.NoError(t, err)
		require.NoError(t, draft.SetEntry(ctx, key, old, entry))
	}
	for _, key := range c.Rewritten() {
		if document := c.Get(key); document != nil {
			set(key, &stored.Entry{Document: c.Contents(document), Generation: document.Generation})
		} else {
			set(key, nil)
		}
	}
	for key, entry := range entries {
		set(key, entry)
	}
	version, err := draft.Commit(ctx)
	require.NoError(t, err)
	return version
}

// PutDocument returns the op that writes a document.
func PutDocument(key, document string, mode api.PutDocument_Mode) *api.Op {
	return &api.Op{Kind: &api.Op_PutDocument{PutDocument: &api.PutDocument{Key: key, Document: []byte(document), Mode: mode}}}
}

// DeleteNode returns the op that removes every key below a path.
func DeleteNode(path string) *api.Op {
	return &api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{Path: path}}}
}

// Resize returns the op that gives an array a shape.
func Resize(path string, shape ...int64) *api.Op {
	return &api.Op{Kind: &api.Op_Resize{Resize: &api.Resize{Array: &api.ArrayRef{Path: path}, Shape: shape}}}
}
