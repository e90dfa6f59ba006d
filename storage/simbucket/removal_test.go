package simbucket_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
)

func TestARemovalSparesAKeyThatWasStoredAgainAfterItsListing(t *testing.T) {
	for _, options := range []simbucket.Options{{}, {ConditionsOnPutAlone: true}} {
		ctx, store := t.Context(), simbucket.New(options).Open("s")
		require.NoError(t, store.Init(ctx))
		for _, key := range []string{"old", "published"} {
			require.NoError(t, store.Replace(ctx, key, []byte("first"), storage.Readers))
		}
		var confirmations byte
		require.NoError(t, store.RemoveJournal(ctx, storage.Removal{Confirm: func(ctx context.Context) error {
			confirmations++
			return store.Replace(ctx, "published", []byte{confirmations}, storage.Readers)
		}}))
		left, err := store.Journal().Children(ctx, "")
		require.NoError(t, err)
		assert.Equal(t, []string{"published"}, left, options)
	}
}
