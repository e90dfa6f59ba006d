package simulation

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func TestStoreAgreesWithModel(t *testing.T) {
	eachSeed(t, 20, 300, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newDisk(seed))
		defer r.stop()
		for range 150 {
			r.step()
			r.checkLive()
		}
		r.checkAll()
	})
}

// crash is a disk after a power failure, and what had been acknowledged by then.
type crash struct {
	disk  *simfs.FS
	known expectation
}

// recordCrashes makes a crash before every operation that changes the disk.
func recordCrashes(r *run, rng *rand.Rand) (collect func() []crash) {
	var mu sync.Mutex
	var crashes []crash
	known := r.expectation
	r.changed = func(now expectation) {
		mu.Lock()
		defer mu.Unlock()
		known = now
	}
	r.disk.SetHook(func(op simfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.Mutates() {
			crashes = append(crashes, crash{r.disk.Crash(rng), known})
		}
		return nil
	})
	return func() []crash {
		r.disk.SetHook(nil)
		r.stop()
		return append(crashes, crash{r.disk.Crash(rng), known})
	}
}

func checkCrash(t *testing.T, c crash) {
	r := resume(t, c.disk, c.known)
	defer r.stop()
	r.checkAll()
}

func TestPowerFailsAtEveryOperation(t *testing.T) {
	points := 0
	eachSeed(t, 3, 30, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newDisk(seed))
		collect := recordCrashes(r, rand.New(rand.NewPCG(seed, 2)))
		for range 30 {
			r.step()
		}
		r.do(r.compactAction())
		for _, c := range collect() {
			checkCrash(t, c)
			points++
		}
	})
	t.Logf("%d crash points", points)
}

// atEachOperation runs one script again and again, and interferes at its first operation that
// changes the disk, then at its second, and so on. interfere returns that operation's hook.
func atEachOperation(t *testing.T, interfere func(r *run, k int) simfs.Hook, after func(r *run)) {
	points := 0
	eachSeed(t, 1, 6, func(t *testing.T, seed uint64) {
		for k, reached := 1, true; reached; k++ {
			r := newRun(t, seed+1, newDisk(seed))
			r.mayFail = true
			var hit atomic.Bool
			hook := interfere(r, k)
			r.disk.SetHook(func(op simfs.Op) error {
				if op.Count != k {
					return nil
				}
				hit.Store(true)
				return hook(op)
			})
			for step := 0; step < 20 && !hit.Load(); step++ {
				r.step()
			}
			if !hit.Load() {
				r.do(r.compactAction())
			}
			r.disk.SetHook(nil)
			after(r)
			r.stop()
			reached, points = hit.Load(), points+1
		}
	})
	t.Logf("%d points", points)
}

func TestEveryOperationFails(t *testing.T) {
	for name, failure := range map[string]error{"EIO": syscall.EIO, "ENOSPC": syscall.ENOSPC, "lost reply": simfs.LostReply(syscall.EIO)} {
		t.Run(name, func(t *testing.T) {
			atEachOperation(t, func(*run, int) simfs.Hook { return func(simfs.Op) error { return failure } }, func(r *run) {
				r.step()
				r.stop()
				r.do(r.compactAction())
				r.checkAll()
			})
		})
	}
}

// A process that is killed leaves unsynced changes in the kernel. Its successor sees them, and the
// power may fail after that.
func TestKillThenPowerFailure(t *testing.T) {
	atEachOperation(t, func(r *run, _ int) simfs.Hook {
		victim := r.disk
		return func(simfs.Op) error {
			r.disk = victim.View()
			victim.SetHook(func(simfs.Op) error { return simfs.ErrKilled })
			return simfs.ErrKilled
		}
	}, func(r *run) {
		r.step()
		r.do(r.compactAction())
		checkCrash(r.t, crash{r.disk.Crash(r.g.Rand), r.expectation})
	})
}

// The owner is paused just before an operation, while another takes over, writes and compacts.
func TestPausedOwnerWakesAfterTakeover(t *testing.T) {
	var successor *run
	atEachOperation(t, func(r *run, k int) simfs.Hook {
		successor = nil
		var mu sync.Mutex
		var known expectation
		r.changed = func(now expectation) {
			mu.Lock()
			defer mu.Unlock()
			known = now
		}
		return func(simfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			r.replaced.Store(true)
			successor = resume(r.t, r.disk.CachingView(), known)
			for range k % 8 {
				successor.step()
			}
			return nil
		}
	}, func(r *run) {
		if successor == nil {
			return
		}
		defer successor.stop()
		if r.owner != nil && r.owner.claim.Epoch() > successor.owner.claim.Epoch() {
			// It was paused before its claim, and so is the later owner. It inherits what the other did.
			r.owner, successor.owner = successor.owner, r.owner
		}
		if r.owner != nil {
			require.Error(r.t, r.writeAction(0, r.model).run(r, false), "a replaced owner acknowledged a write")
			_, err := r.owner.live(0)
			require.Error(r.t, err, "a replaced owner served a read")
		}
		successor.checkAll()
		require.NoError(r.t, successor.restart())
		successor.checkAll()
	})
}
