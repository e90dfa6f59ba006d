package owner

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

// noSuchPID is past the limits of Linux and macOS.
const noSuchPID = 1 << 30

// moveAway makes a claim's record say that it runs on another host.
func moveAway(t *testing.T, claim *Claimed) {
	record := claim.record
	record.Place.Host = "another kernel"
	data, err := json.Marshal(record)
	require.NoError(t, err)
	require.NoError(t, claim.store.Replace(t.Context(), recordKey(record.Epoch), data, storage.Writers))
}

func TestAHostNameProvesNothing(t *testing.T) {
	name, err := os.Hostname()
	require.NoError(t, err)
	assert.True(t, (&Record{Host: "the name on another network", Place: here()}).Local())
	assert.False(t, (&Record{Host: name, Place: Place{Host: "another kernel"}}).Local())
	assert.True(t, (&Record{Host: name}).Local(), "a record of format 1")
}

func TestWhatASocketThatDoesNotConnectProves(t *testing.T) {
	container := here()
	container.Processes = "another namespace"
	for name, c := range map[string]struct {
		place           Place
		pid             int
		err             error
		refusesWhenBusy bool
		want            liveness
	}{
		"a killed process":                   {here(), os.Getppid(), syscall.ECONNREFUSED, false, gone},
		"a killed process on macOS":          {here(), noSuchPID, syscall.ECONNREFUSED, true, gone},
		"a full backlog on macOS":            {here(), os.Getppid(), syscall.ECONNREFUSED, true, unknown},
		"a full backlog on Linux":            {here(), os.Getppid(), syscall.EAGAIN, false, unknown},
		"a private temporary folder":         {here(), os.Getppid(), fs.ErrNotExist, false, unknown},
		"the same, after its job":            {here(), noSuchPID, fs.ErrNotExist, false, gone},
		"private process ids":                {container, noSuchPID, fs.ErrNotExist, false, unknown},
		"private ids, of which one is ours":  {container, os.Getpid(), fs.ErrNotExist, false, unknown},
		"private ids and a shared, dead one": {container, 1, syscall.ECONNREFUSED, false, gone},
	} {
		record := &Record{Place: c.place, PID: c.pid, Endpoint: Endpoint{Socket: "/socket"}}
		assert.Equal(t, c.want, judgeRefusal(record, c.err, c.refusesWhenBusy), name)
	}
}

func TestARequestAndItsAnswerGetPastCachedNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, disk := t.Context(), simfs.New(simfs.Options{})
		there := disk.NFSHost()
		claim := mustClaim(t, open(t, there, "/s"), Options{FS: there, Endpoint: Endpoint{OpensOnRequest: true}})
		moveAway(t, claim)
		unasked, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		require.ErrorIs(t, claim.AwaitRequest(unasked), context.DeadlineExceeded)

		store, port := open(t, disk.NFSHost(), "/s"), Port{Address: "node:1", Alternatives: []string{"192.0.2.1:1"}, Certificate: "PEM"}
		require.Zero(t, find(t, store).Port)
		require.NoError(t, Ask(ctx, store, find(t, store)))
		start := time.Now()
		require.NoError(t, claim.AwaitRequest(ctx))
		assert.Equal(t, requestInterval, time.Since(start), "on the simulated clock")
		require.NoError(t, claim.Answer(ctx, port))
		assert.Equal(t, port, find(t, store).Port)

		require.NoError(t, mustClaim(t, store, Options{FS: disk, Force: true}).ShrinkPredecessors(ctx))
		for _, key := range []string{requestKey(claim.Record()), answerKey(claim.Epoch())} {
			_, err := store.Journal().Stat(ctx, key)
			assert.ErrorIs(t, err, fs.ErrNotExist, key)
		}
	})
}

func TestAWatchTellsASilentOwnerFromALiveOne(t *testing.T) {
	for name, c := range map[string]struct {
		transient, drained bool
		silence            time.Duration
	}{
		"standing":           {false, true, defaultLease},
		"transient and busy": {true, false, defaultLease},
		"transient and idle": {true, true, 3 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			disk := simfs.New(simfs.Options{})
			store := open(t, disk, "/s")
			claim := mustClaim(t, store, Options{FS: disk, Transient: c.transient})
			claim.RestWhen(func() bool { return c.drained })
			moveAway(t, claim)
			var watch Watch
			lookAfter := func(pause time.Duration) {
				time.Sleep(pause)
				synctest.Wait()
				_, err := watch.Find(t.Context(), store)
				require.NoError(t, err)
			}
			lookAfter(0)
			assert.False(t, watch.Alive(), name)
			lookAfter(time.Minute)
			assert.True(t, watch.Alive(), name)
			claim.Abandon()
			lookAfter(c.silence - time.Millisecond)
			assert.Zero(t, watch.Overdue(), name)
			lookAfter(time.Millisecond)
			assert.False(t, watch.Alive(), name)

			start := time.Now()
			_, err := tryClaim(t, store, Options{FS: disk, Watched: true})
			assert.ErrorAs(t, err, new(*HeldError), name)
			mustClaim(t, store, Options{FS: disk, Watched: true, Overdue: watch.Overdue()})
			assert.Zero(t, time.Since(start), "%s: neither claim waits", name)
			assertFenced(t, claim)
		})
	}
}
