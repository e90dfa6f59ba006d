package owner

import (
	"errors"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

// container claims a store in a bucket, with a disk that no other claimant has.
func container(t *testing.T, store storage.Store) (*Claimed, error) {
	return tryClaim(t, store, Options{FS: simfs.New(simfs.Options{}), LogDir: "/log", Force: true})
}

func openBucket(t *testing.T, bucket *simbucket.Bucket) storage.Store {
	store := bucket.Open("s")
	require.NoError(t, store.Init(t.Context()))
	return store
}

func restingOwner(t *testing.T, store storage.Store) *Claimed {
	claim, err := container(t, store)
	require.NoError(t, err)
	claim.RestWhen(func() bool { return true })
	require.NoError(t, claim.Rest(t.Context()))
	return claim
}

func assertLogIsNeeded(t *testing.T, err error) {
	t.Helper()
	reason, _ := fault.ReasonOf(err)
	assert.Equal(t, fault.LogElsewhere, reason, err)
}

func TestAnOwnerRestsOnlyWhileItsLogIsDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := openBucket(t, simbucket.New(simbucket.Options{}))
		first := restingOwner(t, store)
		first.RestWhen(func() bool { return false })
		require.NoError(t, first.Check())
		for range 2 { // The heartbeat still names the rest the first time, and no longer the second.
			_, err := container(t, store)
			assertLogIsNeeded(t, err)
			time.Sleep(time.Minute)
		}

		first.RestWhen(func() bool { return true })
		time.Sleep(time.Minute)
		second, err := container(t, store)
		require.NoError(t, err)
		assert.False(t, second.Inherits())
		require.NoError(t, second.ShrinkPredecessors(t.Context()))
		assert.ErrorIs(t, first.Check(), fault.Unavailable)
	})
}

func TestAWriteDuringTheLookAtTheLogPreventsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := openBucket(t, simbucket.New(simbucket.Options{}))
		claim, err := container(t, store)
		require.NoError(t, err)
		claim.RestWhen(func() bool { return claim.Check() == nil })
		require.NoError(t, claim.Rest(t.Context()))
		_, err = container(t, store)
		assertLogIsNeeded(t, err)
	})
}

// Wherever the successor is paused, the owner either acknowledges and keeps the store, or does neither.
func TestAWakingOwnerAndItsSuccessorNeverBothWin(t *testing.T) {
	outcomes := map[bool]int{}
	for k, paused := 1, true; paused; k++ {
		synctest.Test(t, func(t *testing.T) {
			bucket := simbucket.New(simbucket.Options{})
			slow := bucket.View()
			claim, store := restingOwner(t, openBucket(t, bucket.View())), openBucket(t, slow)
			var acknowledged bool
			paused = false
			var requests atomic.Int64
			slow.SetHook(func(simbucket.Request) error {
				if requests.Add(1) == int64(k) {
					paused, acknowledged = true, claim.Check() == nil
					// Collection removes the key by which the owner woke.
					if err := claim.ShrinkPredecessors(t.Context()); acknowledged {
						assert.NoError(t, err)
					}
				}
				return nil
			})
			_, err := container(t, store)
			if outcomes[acknowledged]++; acknowledged {
				assertLogIsNeeded(t, err)
				assert.NoError(t, claim.Confirm(t.Context()))
			} else {
				assert.NoError(t, err, k)
				assert.ErrorIs(t, claim.Check(), fault.Unavailable)
			}
		})
	}
	assert.Len(t, outcomes, 2)
}

func TestAPrivateLogFolderLastsOnlyWhileItHoldsWrites(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "/state")
	disk, store := simfs.New(simfs.Options{}), openBucket(t, simbucket.New(simbucket.Options{}))
	options := Options{FS: disk, Force: true}
	first := mustClaim(t, store, options)
	require.NoError(t, release(first, false))
	second := mustClaim(t, store, options)
	assert.Equal(t, first.LogDir(), second.LogDir())
	require.NoError(t, release(second, true))
	folders, err := disk.ReadDir("/state/zarrjournal")
	require.NoError(t, err)
	assert.Empty(t, folders)

	killed := mustClaim(t, store, options)
	killed.Abandon()
	anew := mustClaim(t, openBucket(t, simbucket.New(simbucket.Options{})), options)
	assert.NotEqual(t, killed.LogDir(), anew.LogDir(), "another journal at the same URL")
}

func TestALogFolderThatAKilledOwnerMadeSurvivesAPowerFailure(t *testing.T) {
	disk, store := simfs.New(simfs.Options{}), openBucket(t, simbucket.New(simbucket.Options{}))
	require.NoError(t, errors.Join(disk.Mkdir("/state", 0o700), disk.Mkdir("/state/log", 0o700)))
	mustClaim(t, store, Options{FS: disk, LogDir: "/state/log"}).Abandon()
	for seed := range uint64(8) {
		_, err := disk.Crash(rand.New(rand.NewPCG(seed, 0))).Stat("/state/log")
		assert.NoError(t, err)
	}
}

func TestAnOwnerPausedInItsReleaseRemovesNoSuccessorsLog(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", "/state")
	for k, paused := 1, true; paused; k++ {
		bucket, options := simbucket.New(simbucket.Options{}), Options{FS: simfs.New(simfs.Options{}), Force: true}
		slow := bucket.View().OneAtATime()
		store, leaving := openBucket(t, bucket.View()), mustClaim(t, openBucket(t, slow), options)
		var successor *Claimed
		var requests atomic.Int64
		slow.SetHook(func(simbucket.Request) error {
			if requests.Add(1) == int64(k) {
				successor = mustClaim(t, store, options)
			}
			return nil
		})
		require.NoError(t, release(leaving, true))
		if paused = successor != nil; paused {
			assert.NoError(t, successor.Check(), k)
		}
	}
}

func TestANewJournalSetsAsideTheSegmentsInAChosenFolder(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"0000000100000001.log", "notes.log"} {
		require.NoError(t, os.WriteFile(folder+"/"+name, nil, 0o600))
	}
	mustClaim(t, openBucket(t, simbucket.New(simbucket.Options{})), Options{LogDir: folder})
	_, err := os.Stat(folder + "/0000000100000001.log")
	assert.True(t, errors.Is(err, os.ErrNotExist))
	assert.FileExists(t, folder+"/0000000100000001.log.of-an-earlier-journal")
	assert.FileExists(t, folder+"/notes.log")
}
