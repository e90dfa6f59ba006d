package simulation

import (
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func TestStoreAgreesWithModel(t *testing.T) {
	eachSeed(t, 20, 300, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		r.rearranges = rearrangesIn(seed)
		for range 150 {
			r.step()
			// A write to an edited chunk must notice the edit by itself.
			if !r.unnoticed || r.g.IntN(6) == 0 {
				r.checkLive()
			}
		}
		r.checkAll()
	})
}

// crash is a place after a power failure, and what had been acknowledged by then.
type crash struct {
	place place
	known expectation
}

// recordCrashes makes a crash before every operation that changes something.
func recordCrashes(r *run, rng *rand.Rand) (collect func() []crash) {
	var mu sync.Mutex
	var crashes []crash
	known := r.expectation
	r.changed = func(now expectation) {
		mu.Lock()
		defer mu.Unlock()
		known = now
	}
	r.place.setHook(func(int) error {
		mu.Lock()
		defer mu.Unlock()
		crashes = append(crashes, crash{r.place.crash(rng), known})
		return nil
	})
	return func() []crash {
		r.place.setHook(nil)
		r.stop()
		return append(crashes, crash{r.place.crash(rng), known})
	}
}

func checkCrash(t *testing.T, c crash) {
	r := resume(t, c.place, c.known, 0)
	defer r.stop()
	r.checkAll()
}

func TestPowerFailsAtEveryOperation(t *testing.T) {
	points := 0
	eachSeed(t, 3, 30, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		r.rearranges = rearrangesIn(seed)
		collect := recordCrashes(r, rand.New(rand.NewPCG(seed, 2)))
		for range 30 {
			r.step()
		}
		r.do(r.compactAction())
		for crashes := range slices.Chunk(collect(), stride()) {
			checkCrash(t, crashes[0])
			points++
		}
	})
	t.Logf("%d crash points", points)
}

// stride is the distance between the operations that are interfered with.
func stride() int {
	if testing.Short() {
		return 13
	}
	return 1
}

// seeds is how many seeds a test runs, quickly or in a soak.
type seeds struct{ quick, soak int }

// randomScript does a little of everything, until it is interfered with.
func randomScript(r *run) {
	r.rearranges = r.g.IntN(3) > 0
	for step := 0; step < 20 && !r.disturbed.Load(); step++ {
		r.step()
	}
	if !r.disturbed.Load() {
		r.do(r.compactAction())
	}
}

// atEachOperation runs one script again and again, and interferes at its first operation that changes
// something, then at its second, and so on. interfere returns what happens just before that operation.
// prepare, which may be nil, runs first and undisturbed.
func atEachOperation(t *testing.T, seeds seeds, prepare, script func(*run), interfere func(r *run, k int) func() error, after func(*run)) {
	points := 0
	eachSeed(t, seeds.quick, seeds.soak, func(t *testing.T, seed uint64) {
		for k, reached := 1, true; reached; k += stride() {
			r := newRun(t, seed+1, newPlace(seed))
			if prepare != nil {
				prepare(r)
			}
			r.mayFail = true
			hook := interfere(r, k)
			r.place.setHook(func(count int) error {
				if count != k {
					return nil
				}
				r.disturbed.Store(true)
				return hook()
			})
			script(r)
			r.place.setHook(nil)
			after(r)
			r.stop()
			reached, points = r.disturbed.Load(), points+1
		}
	})
	t.Logf("%d points", points)
}

func TestEveryOperationFails(t *testing.T) {
	for name, failure := range map[string]error{"EIO": syscall.EIO, "ENOSPC": syscall.ENOSPC, "lost reply": lostReply{syscall.EIO}} {
		t.Run(name, func(t *testing.T) {
			atEachOperation(t, seeds{quick: 2, soak: 12}, nil, randomScript, func(*run, int) func() error { return func() error { return failure } }, func(r *run) {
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
	atEachOperation(t, seeds{quick: 2, soak: 12}, nil, randomScript, func(r *run, _ int) func() error {
		victim := r.place
		return func() error {
			r.place = victim.sameHost()
			victim.kill()
			return simfs.ErrKilled
		}
	}, func(r *run) {
		r.step()
		r.do(r.compactAction())
		checkCrash(r.t, crash{r.place.crash(r.g.Rand), r.expectation})
	})
}
