package owner

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func open(t *testing.T, fsys vfs.FS, path string) storage.Store {
	store, err := storage.OpenFolder(fsys, path)
	require.NoError(t, err)
	require.NoError(t, store.Init(t.Context()))
	return store
}

func tryClaim(t *testing.T, store storage.Store, options Options) (*Claimed, error) {
	claim, err := Claim(t.Context(), store, options)
	if err == nil {
		t.Cleanup(func() { claim.Abandon(); claim.beating.Wait() })
	}
	return claim, err
}

func mustClaim(t *testing.T, store storage.Store, options Options) *Claimed {
	t.Helper()
	claim, err := tryClaim(t, store, options)
	require.NoError(t, err)
	return claim
}

func find(t *testing.T, store storage.Store) *Record {
	record, err := Find(t.Context(), store)
	require.NoError(t, err)
	return record
}

func assertFenced(t *testing.T, claim *Claimed) {
	t.Helper()
	assert.ErrorIs(t, claim.Check(), fault.Unavailable)
	assert.ErrorIs(t, claim.Publisher().Unpublish(t.Context(), "c", nil), fault.Unavailable)
}

// serve runs a gRPC server on a new socket. Stopping it leaves the socket, as a kill does.
func serve(t *testing.T) (Endpoint, func()) {
	folder, err := os.MkdirTemp("", "zj")
	require.NoError(t, err)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: folder + "/s"})
	require.NoError(t, err)
	listener.SetUnlinkOnClose(false)
	server := grpc.NewServer()
	go func() { _ = server.Serve(listener) }()
	stop := func() { server.Stop(); _ = listener.Close() }
	t.Cleanup(func() { stop(); _ = os.RemoveAll(folder) })
	return Endpoint{Socket: folder + "/s", Token: "secret"}, stop
}

func TestLocalOwnerIsJudgedByItsSocket(t *testing.T) {
	store := open(t, vfs.OS, t.TempDir()+"/s")
	assert.Nil(t, find(t, store))
	endpoint, kill := serve(t)
	first := mustClaim(t, store, Options{Endpoint: endpoint, Lease: time.Hour})
	assert.Equal(t, endpoint, find(t, store).Endpoint)
	_, err := tryClaim(t, store, Options{})
	require.ErrorAs(t, err, new(*HeldError))
	assert.Equal(t, fault.Exists, fault.KindOf(err))
	assert.NotContains(t, err.Error(), "secret")

	kill()
	assert.Nil(t, find(t, store))
	second := mustClaim(t, store, Options{Lease: time.Hour})
	assertFenced(t, first)
	assert.NoDirExists(t, filepath.Dir(endpoint.Socket))
	require.NoError(t, release(first, true))
	require.NoError(t, second.Confirm(t.Context()))

	require.NoError(t, release(second, true))
	assertFenced(t, second)
	assert.Nil(t, find(t, store))
	assert.EqualValues(t, 3, mustClaim(t, store, Options{}).Epoch())
}

func TestCopyOrMoveOfALiveStoreHasNoOwner(t *testing.T) {
	root := t.TempDir()
	endpoint, _ := serve(t)
	original := mustClaim(t, open(t, vfs.OS, root+"/s"), Options{Endpoint: endpoint, Lease: time.Hour})
	require.NoError(t, os.CopyFS(root+"/copy.journal", os.DirFS(root+"/s.journal")))
	copied := open(t, vfs.OS, root+"/copy")
	assert.Nil(t, find(t, copied))
	mustClaim(t, copied, Options{})
	require.NoError(t, original.Confirm(t.Context()))
	assert.FileExists(t, endpoint.Socket)

	require.NoError(t, os.Rename(root+"/s.journal", root+"/moved.journal"))
	mustClaim(t, open(t, vfs.OS, root+"/moved"), Options{})
	assertFenced(t, original)
}

func TestOtherOwnersAreJudgedByTheirHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Options{NoHardLinks: true})
		here, there := disk.NFSHost(), disk.NFSHost()
		remote, store := mustClaim(t, open(t, there, "/s"), Options{FS: there}), open(t, here, "/s")
		record := remote.record
		record.Host, record.Place.Host = "elsewhere", "another kernel"
		data, err := json.Marshal(record)
		require.NoError(t, err)
		require.NoError(t, store.Replace(t.Context(), recordKey(1), data, storage.Writers))

		_, err = tryClaim(t, store, Options{FS: here})
		assert.Equal(t, &HeldError{&record}, err)
		remote.Abandon()
		start := time.Now()
		mustClaim(t, store, Options{FS: here, Lease: time.Second})
		assert.Equal(t, defaultLease, time.Since(start), "the old owner's lease counts, on the simulated clock")
		assertFenced(t, remote)
	})
}

func TestHeartbeatNoticesARemovedJournal(t *testing.T) {
	for _, logDir := range []string{"", "/log"} {
		synctest.Test(t, func(t *testing.T) {
			disk := simfs.New(simfs.Options{})
			claim := mustClaim(t, open(t, disk, "/s"), Options{FS: disk, LogDir: logDir})
			require.NoError(t, vfs.RemoveAll(disk, "/s.journal"))
			<-claim.Lost()
			require.NoError(t, claim.Release(t.Context()))
			_, err := disk.Stat("/s.journal")
			assert.ErrorIs(t, err, os.ErrNotExist)
		})
	}
}

func TestOneOfManyClaimantsWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Options{})
		var racers sync.WaitGroup
		winners := make(chan *Claimed, 16)
		for range cap(winners) {
			view := disk.NFSHost()
			store := open(t, view, "/s")
			racers.Go(func() {
				if claim, err := tryClaim(t, store, Options{FS: view}); err == nil {
					winners <- claim
				} else {
					assert.ErrorAs(t, err, new(*HeldError))
				}
			})
		}
		racers.Wait()
		require.Len(t, winners, 1)
		winner := <-winners
		fences, err := winner.log.claims()
		require.NoError(t, err)
		stages, err := winner.store.Stages(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{winner.record.name(), winner.record.name()}, append(fences, stages...))
	})
}

func TestUndrainedLogMustBeAtHand(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	store := open(t, disk, "/s")
	host, err := os.Hostname()
	require.NoError(t, err)
	in := func(logDir, abandon string) Options {
		return Options{FS: disk, LogDir: logDir, AbandonLog: abandon, Force: true}
	}
	refused := func(options Options, name string) {
		_, err := tryClaim(t, store, options)
		assert.ErrorIs(t, err, fault.Conflict)
		assert.ErrorContains(t, cli.Advice.Add(err), "--abandon-log "+host+":"+name)
	}
	mustClaim(t, store, in("/s.journal/log/", ""))
	refused(in("/a", ""), "/s.journal/log")
	require.NoError(t, release(mustClaim(t, store, in("", "")), true))
	require.NoError(t, mustClaim(t, store, in("/a", "")).Release(t.Context()))
	refused(in("", ""), "/a")
	refused(in("/b", "other:/a"), "/a")
	abandoned := mustClaim(t, store, in("/a", ""))
	mustClaim(t, store, in("/b", host+":/a"))
	assert.ErrorIs(t, abandoned.Confirm(t.Context()), fault.Unavailable)
	require.NoError(t, vfs.RemoveAll(disk, "/b"))
	refused(in("/b", ""), "/b")
}

func TestDamagedRecordDelaysATakeoverByOneLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Options{})
		store := open(t, disk, "/s")
		old := mustClaim(t, store, Options{FS: disk})
		old.Abandon()
		require.NoError(t, store.Replace(t.Context(), recordKey(1), []byte(`{"epoch": 1, "i`), storage.Writers))
		assert.EqualValues(t, 2, mustClaim(t, store, Options{FS: disk}).Epoch())
		assertFenced(t, old)
	})
}

func TestShrunkEpochsStayTaken(t *testing.T) {
	ctx, disk := t.Context(), simfs.New(simfs.Options{})
	store, options := open(t, disk, "/s"), Options{FS: disk, Force: true}
	paused := mustClaim(t, store, options)
	require.NoError(t, mustClaim(t, store, options).Release(ctx))
	last := mustClaim(t, store, options)
	require.NoError(t, last.ShrinkPredecessors(ctx))

	filled := map[string]bool{}
	for file, err := range store.Journal().List(ctx, ownerFolder) {
		require.NoError(t, err)
		filled[file.Key] = file.Size > 0
	}
	delete(filled, heartbeatKey(3))
	assert.Equal(t, map[string]bool{recordKey(1): false, recordKey(2): false, recordKey(3): true}, filled)
	assert.ErrorIs(t, store.Create(ctx, recordKey(2), []byte("late"), storage.Writers), os.ErrExist)
	assert.ErrorIs(t, paused.checkRecord(ctx), fault.Unavailable)
	assert.ErrorIs(t, paused.ShrinkPredecessors(ctx), fault.Unavailable)
	assert.Equal(t, last.Record(), find(t, store))
}

func TestClaimantPausedAnywhereLeavesOneOwner(t *testing.T) {
	for k, paused := 1, true; paused; k++ {
		disk := simfs.New(simfs.Options{})
		view := disk.NFSHost()
		store, slow := open(t, disk, "/s"), open(t, view, "/s")
		first := mustClaim(t, store, Options{FS: disk})
		var rival *Claimed
		pauseAt := view.Count() + k
		view.SetHook(func(op simfs.Op) error {
			if op.Count == pauseAt {
				rival = mustClaim(t, store, Options{FS: disk, Force: true})
			}
			return nil
		})
		claim, err := tryClaim(t, slow, Options{FS: view, Force: true})
		view.SetHook(nil)
		assertFenced(t, first)
		if paused = rival != nil; !paused {
			require.NoError(t, err)
			require.NoError(t, claim.Check())
			continue
		}
		require.ErrorAs(t, err, new(*HeldError), k)
		require.NoError(t, rival.Confirm(t.Context()))
		storagetest.Subject{Store: store, T: t}.MustPublish(rival.Publisher(), "c", "x", nil)
	}
}

func TestTakeoverWorksAfterACrashOrFaultAnywhere(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, logDir := range []string{"", "/state/log"} {
		for _, failure := range []error{nil, syscall.EIO, simfs.LostReply(syscall.EIO)} {
			for k, reached := 1, true; reached; k++ {
				disk := simfs.New(simfs.Options{})
				store, options := open(t, disk, "/s"), Options{FS: disk, LogDir: logDir, Force: true}
				var won uint64
				at := disk.Count() + k
				recoverFrom := func() {
					for range 5 {
						crashed := disk.Crash(rng)
						next := mustClaim(t, open(t, crashed, "/s"), Options{FS: crashed, LogDir: logDir, Force: true})
						assert.Greater(t, next.Epoch(), won)
						next.Abandon() // or thousands of hearts would beat until the test ends
					}
				}
				disk.SetHook(func(op simfs.Op) error {
					if op.Count != at {
						return nil
					}
					recoverFrom()
					return failure
				})
				for round := range 3 {
					claim, err := tryClaim(t, store, options)
					if err == nil {
						won = claim.Epoch()
					}
					if err == nil && round > 0 {
						err = release(claim, round == 2)
					}
					require.True(t, err == nil || errors.Is(err, syscall.EIO), err)
				}
				reached = disk.Count() >= at
				recoverFrom()
			}
		}
	}
}

func release(claim *Claimed, drained bool) error {
	if drained {
		claim.MarkDrained()
	}
	return claim.Release(context.Background())
}
