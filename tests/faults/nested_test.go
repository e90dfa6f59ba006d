package faults_test

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
)

// innerSite is the store at g/u, where g has no metadata, as Zarr 2 allows.
func innerSite(outer *site) *site { return &site{t: outer.t, path: outer.plain("g/u")} }

func makeGroup(s *site) {
	require.NoError(s.t, os.MkdirAll(s.plain("g"), 0o755))
	require.NoError(s.t, os.WriteFile(s.plain(".zgroup"), []byte(`{"zarr_format": 2}`), 0o644))
}

func TestAStoreBelowAFolderWithoutMetadataIsStillInside(t *testing.T) {
	t.Parallel()
	outer := newSite(t)
	makeGroup(outer)
	inner := innerSite(outer)
	require.ErrorIs(t, inner.try(create("", layout(4, 2))), fault.Invalid)
	require.NoDirExists(t, inner.journal(""))
}

func TestAnOlderInnerJournalIsNotTheOuterStoresData(t *testing.T) {
	t.Parallel()
	outer := newSite(t)
	inner := innerSite(outer)
	inner.do(create("", layout(4, 2)), write("", 0, 1, 2), compact)
	makeGroup(outer)
	outer.do(compact)
	inner.do(write("", 2, 3, 4))
	outer.do(compact, func(ctx context.Context, store *client.Store) error {
		_, err := store.Restore(ctx, "0", "")
		return err
	})
	inner.do(compact, func(ctx context.Context, store *client.Store) error {
		array, err := client.OpenArray[int32](ctx, store, "")
		require.NoError(t, err)
		cells, err := array.Read(ctx, span(0, 4))
		require.Equal(t, []int32{1, 2, 3, 4}, cells)
		return err
	})
}
