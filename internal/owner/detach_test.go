package owner

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
)

// Wherever a detach is paused, a successor gets all of the journal or none of it, and loses nothing when the detach wakes.
func TestADetachInABucketTakesNothingFromASuccessor(t *testing.T) {
	const storedAgain = "manifests/0/record"
	keys, outcomes := []string{storedAgain, "manifests/1/record", "tables/1"}, map[int]int{}
	for k, paused := 1, true; paused; k++ {
		synctest.Test(t, func(t *testing.T) {
			ctx, bucket := t.Context(), simbucket.New(simbucket.Options{})
			slow, store := bucket.View().OneAtATime(), openBucket(t, bucket.View())
			claim := restingOwner(t, openBucket(t, slow))
			for _, key := range keys {
				require.NoError(t, store.Replace(ctx, key, []byte("old"), storage.Readers))
			}
			contents := func() map[string]string {
				found := map[string]string{}
				for _, key := range keys {
					if data, err := store.Journal().ReadAll(ctx, key); err == nil {
						found[key] = string(data)
					}
				}
				return found
			}
			want := map[string]string{}
			var requests atomic.Int64
			paused = false
			slow.SetHook(func(simbucket.Request) error {
				if requests.Add(1) == int64(k) {
					paused = true
					_, err := container(t, store)
					assert.NoError(t, err, k)
					outcomes[len(contents())]++
					assert.NoError(t, store.Replace(ctx, storedAgain, []byte("new"), storage.Readers))
					want = contents()
				}
				return nil
			})
			remove, err := claim.Retire(ctx)
			if err == nil {
				err = remove()
			}
			assert.True(t, err == nil || len(want) == len(keys), "request %d: %v", k, err)
			assert.Equal(t, want, contents(), k)
		})
	}
	assert.Equal(t, map[int]int{0: outcomes[0], len(keys): outcomes[len(keys)]}, outcomes)
}
