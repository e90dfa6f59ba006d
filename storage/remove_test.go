package storage_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func TestAFenceStopsARemovalThatWasJustConfirmed(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	s := storagetest.Start(t, openOn(t, disk.NFSHost(), "/s"))
	kept, successor := s.MustPut("x").Key, openOn(t, disk.NFSHost(), "/s")
	takeOver := func(ctx context.Context) error { return successor.Fence(ctx, "first") }
	require.ErrorIs(t, s.RemoveJournal(t.Context(), storage.Removal{Stage: "first", Confirm: takeOver}), fault.Unavailable)
	_, err := successor.Journal().Stat(t.Context(), kept)
	require.NoError(t, err)
}
