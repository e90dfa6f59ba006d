package simulation

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/manifest"
)

// pauseAtEachOperation pauses a run's owner just before an operation, while a successor on another host
// does something. Then the first owner wakes, and must harm nothing.
func pauseAtEachOperation(t *testing.T, seeds seeds, prepare, script func(*run), meanwhile func(successor *run, k int)) {
	var successor *run
	atEachOperation(t, seeds, prepare, script, func(r *run, k int) func() error {
		successor = nil
		var mu sync.Mutex
		known := r.expectation
		r.changed = func(now expectation) {
			mu.Lock()
			defer mu.Unlock()
			known = now
		}
		return func() error {
			mu.Lock()
			defer mu.Unlock()
			r.replaced.Store(true)
			successor = resume(r.t, r.place.otherHost(), known, uint64(k))
			meanwhile(successor, k)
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
		// A third owner meets what the woken one has left before the second has compacted, or after.
		if successor.g.IntN(3) == 0 {
			successor.checkAll()
		}
		require.NoError(r.t, successor.restart())
		successor.checkAll()
		require.NoError(r.t, successor.restart())
		successor.checkAll()
	})
}

func TestPausedOwnerWakesAfterTakeover(t *testing.T) {
	pauseAtEachOperation(t, seeds{quick: 2, soak: 12}, nil, randomScript, func(successor *run, k int) {
		for range k % 8 {
			successor.step()
		}
	})
}

// withHistory makes a few versions that differ in their arrays and in their cells.
func withHistory(r *run) {
	for range 3 {
		r.writeSome(6)
		r.do(r.compactAction())
	}
}

func (r *run) writeSome(count int) {
	for range count {
		r.do(r.writeAction(0, r.model))
	}
}

func TestOwnerPausedInARestore(t *testing.T) {
	pauseAtEachOperation(t, seeds{quick: 3, soak: 24}, withHistory, func(r *run) {
		r.do(r.restoreAction(slices.Min(slices.Collect(maps.Keys(r.versions)))))
	}, func(successor *run, _ int) { successor.writeSome(6) })
}

func TestOwnerPausedInACollection(t *testing.T) {
	pauseAtEachOperation(t, seeds{quick: 2, soak: 24}, withHistory, func(r *run) {
		r.do(r.collectAction())
	}, func(successor *run, k int) {
		if k%2 == 0 {
			successor.do(successor.tagAction(successor.anyVersion()))
		}
		successor.writeSome(12)
		successor.do(successor.compactAction())
		if k%3 == 0 {
			successor.do(successor.restoreAction(successor.anyVersion()))
		}
	})
}

// overwriteAllChunks has another tool write nonsense into each chunk. Only a restore may follow.
func (r *run) overwriteAllChunks() {
	other := tool{r.place.sameHost(), r.t}
	for key := range other.files() {
		if !manifest.IsDocument(key) {
			other.write(key, []byte("nonsense"), true)
		}
	}
	r.forgetUntagged()
	r.edits, r.mayHaveLost = r.edits+1, true
}

// A tag outlasts the other tool's edits, also once it was restored.
func TestATagSurvivesEdits(t *testing.T) {
	eachSeed(t, 12, 120, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		withHistory(r)
		r.do(r.collectAction())
		tagged := r.anyVersion()
		r.do(r.tagAction(tagged))
		for range 3 {
			r.writeSome(4)
			r.do(r.restoreAction(tagged))
			r.do(r.collectAction())
			r.overwriteAllChunks()
			r.do(r.restoreAction(tagged))
			for range 5 {
				r.edit()
			}
			r.checkAll()
		}
	})
}
