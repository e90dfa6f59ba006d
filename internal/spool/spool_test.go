package spool_test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
)

func TestAWriteTakesFourRequestsHoweverManyWrite(t *testing.T) {
	const writes = 640 // They fill pages of tickets, unless many overlap.
	for _, writers := range []int{1, 8, 64} {
		eachMedium(t, fmt.Sprint(writers, " writers"), func(s *site) {
			s.leave()
			var requests atomic.Int64
			var tasks []*task
			for range writers {
				tasks = append(tasks, s.taskOn(counting{s.open(), &requests}))
				tasks[len(tasks)-1].mustPut(0, 1)
			}
			requests.Store(0)
			var running sync.WaitGroup
			for i, task := range tasks {
				task.takeUsage()
				running.Go(func() {
					for range writes / writers {
						assert.NoError(s, task.put(int64(i), 2))
					}
				})
			}
			running.Wait()
			assert.InDelta(s, 4, float64(requests.Load())/writes, 0.25)
			if s.bucket != nil {
				sent := 0
				for _, task := range tasks {
					sent += task.takeUsage()
				}
				assert.InDelta(s, 4, float64(sent)/writes, 0.25, "as the bucket counts them")
			}
			assert.Equal(s, bytes.Repeat([]byte{2}, writers), s.read()[:writers])
		})
	}
}

func TestOrdinaryWritesPayOnlyWhileOthersSpool(t *testing.T) {
	var requests atomic.Int64
	s := newSite(t, true)
	s.wrap = func(store storage.Store) storage.Store { return counting{store, &requests} }
	s.leave()
	cost := func() int64 {
		s.put(0, 1) // The first write to a chunk looks for edits.
		least := int64(1 << 30)
		for range 3 { // The owner's own look, each second, may come in between.
			requests.Store(0)
			s.put(0, 1)
			least = min(least, requests.Load())
		}
		return least
	}
	assert.Zero(t, cost())
	task := s.task()
	task.mustPut(1, 1)
	assert.EqualValues(t, 1, cost())
	for range 2 {
		require.NoError(t, s.compact())
		s.put(0, 1)
	}
	assert.Zero(t, cost(), "a compaction has ended the round that brought nothing more")
	task.mustPut(1, 2)
	s.put(1, 3)
	assert.EqualValues(t, 3, s.read()[1])
}

// A spooler that knows only an early page of tickets must come after the later ones, whatever was deleted from its own.
func TestOrderHoldsAcrossPages(t *testing.T) {
	eachMedium(t, "", func(s *site) {
		s.leave()
		early, busy := s.task(), s.task()
		early.mustPut(0, 1)
		for i := range 600 {
			busy.mustPut(0, byte(i))
		}
		early.mustPut(0, 200)
		assert.EqualValues(s, 200, s.read()[0])
		s.leave()
		stale := s.task()
		busy.mustPut(0, 201)
		stale.mustPut(0, 202)
		assert.EqualValues(s, 202, s.read()[0])
	})
}

// missing is a store whose next listing leaves out the first ticket, as one that is made meanwhile can be.
type missing struct {
	storage.Store
	once *atomic.Bool
}

type missingArea struct {
	storage.Area
	once *atomic.Bool
}

func (m missing) Journal() storage.Area { return missingArea{m.Store.Journal(), m.once} }

func (m missingArea) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		for file, err := range m.Area.List(ctx, folder) {
			if (!strings.Contains(file.Key, "/tickets/") || !m.once.Swap(false)) && !yield(file, err) {
				return
			}
		}
	}
}

func TestAListingThatMissesATicketChangesNoOrder(t *testing.T) {
	s, once := newSite(t, false), new(atomic.Bool)
	s.wrap = func(store storage.Store) storage.Store { return missing{store, once} }
	s.leave()
	s.task().mustPut(0, 1)
	s.task().mustPut(0, 2)
	once.Store(true)
	for range 2 {
		assert.EqualValues(t, 2, s.read()[0])
	}
	assert.False(t, once.Load())
}

func TestALostSpoolIsReportedAndHidesNoOther(t *testing.T) {
	for _, lost := range []int{1, 5} {
		for _, what := range []string{"tickets", "frames", "tickets frames"} {
			for _, tasks := range []int{1, 6} {
				eachMedium(t, fmt.Sprint(what, " of ", lost, " in ", tasks), func(s *site) {
					s.leave()
					var task *task
					want := []byte{1, 1, 1, 1, 1, 1}
					for i := range want {
						if i%(len(want)/tasks) == 0 {
							task = s.task()
						}
						task.mustPut(int64(i), 1)
						if (i+1)%(len(want)/tasks) == 0 {
							require.NoError(s, task.Close(s.Context()))
						}
					}
					cover := path.Base(s.files("tickets")[lost])
					for _, folder := range strings.Fields(what) {
						files := s.files(folder)
						s.remove(files[slices.IndexFunc(files, func(key string) bool { return path.Base(key) == cover })])
					}
					want[lost] = 0
					s.checkReported(cover, want)
				})
			}
		}
	}
}

func TestALostBatchIsReportedAndHidesNoOther(t *testing.T) {
	s := newSite(t, true)
	for i := range int64(3) {
		s.task().mustPut(i, 1)
		s.read()
	}
	s.leave()
	s.remove(s.files("batches")[1])
	s.checkReported("batches/2", []byte{1, 0, 1})
}

// A request that timed out, and was sent again, can still land much later.
func TestATicketThatIsStoredTwiceIsTakenOnce(t *testing.T) {
	s := newSite(t, true)
	task := s.task()
	var land func()
	task.bucket.SetHook(func(request simbucket.Request) error {
		if request.Kind == simbucket.Put && strings.Contains(request.Key, "/tickets/") && land == nil {
			return simbucket.Late(simbucket.ErrBusy, func(late func()) { land = late })
		}
		return nil
	})
	task.mustPut(0, 1)
	s.put(0, 2)
	require.NoError(t, s.compact())
	s.leave()
	land()
	assert.EqualValues(t, 2, s.read()[0])
	assert.NoError(t, s.compact())
}

func TestAKeyWithOtherDataIsReported(t *testing.T) {
	s := newSite(t, false)
	keyed := func(task *task, value byte) error {
		request := putRequest(0, value)
		request.Key = "task 7"
		return task.send(request).Err()
	}
	s.leave()
	first, second, third := s.task(), s.task(), s.task()
	require.NoError(t, keyed(first, 1))
	first.mustPut(0, 2)
	require.NoError(t, keyed(second, 1))
	require.NoError(t, keyed(third, 3), "it cannot know yet")
	require.ErrorContains(t, s.compact(), `"task 7"`)
	assert.EqualValues(t, 2, s.read()[0])
	require.ErrorIs(t, keyed(s.task(), 3), fault.Conflict)
}

// A spool cannot be refused, and later writes must not pass it while another tool's edit is in its way.
func TestASpoolKeepsItsPlaceInAConflict(t *testing.T) {
	s := newSite(t, true)
	task := s.task()
	s.put(0, 1)
	s.bucket.RemoveAll(location + "/zarr.json")
	require.ErrorIs(t, s.compact(), fault.Conflict)
	task.mustPut(0, 2)
	_, err := s.owner().Compact(t.Context(), &api.CompactRequest{Resolution: api.CompactRequest_RESOLUTION_KEEP_WRITES}, nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, s.read()[0])
}

func TestARunningOwnerHasAWriteToADeletedArrayRefused(t *testing.T) {
	eachMedium(t, "", func(s *site) {
		early, late := s.task(), s.task()
		early.mustPut(0, 1)
		s.send(&api.WriteRequest{Ops: []*api.Op{{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{}}}}})
		require.NoError(s, s.compact())
		for _, task := range []*task{early, early, late, late} {
			require.Error(s, task.put(0, 2))
		}
		require.NoError(s, s.compact(), "the writers have been told")
		assert.Empty(s, s.files("frames"))
	})
}
