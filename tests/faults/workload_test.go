package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
)

// bulkLength makes a write of the whole array take two frames.
const bulkLength = wire.FrameSize/4 + 1000

// workload is clients of every kind, none of which may ever see an error. Each write goes to the arrays
// "row" and "twin" together, so they are always equal.
type workload struct {
	*site
	history
	// collects has old versions removed meanwhile, so that pinned readers may find theirs gone.
	collects bool

	values   atomic.Int32
	stopping atomic.Bool
	clients  sync.WaitGroup

	runs     sync.Map // of "runs": the value of each, by the client.Span that its append returned
	versions sync.Map // the row, by version, as it was first read
	piped    int      // the length of "piped", which counts from 0
	bulk     int32    // the value of all of "bulk"
}

// actor is one client, with a connection of its own.
type actor struct {
	*workload
	store  *client.Store
	rng    *rand.Rand
	arrays map[string]*client.Array[int32]
}

func (w *workload) createArrays() {
	sharded, bulk := layout(rowLength, 2), layout(bulkLength, bulkLength/3)
	sharded.Shards, sharded.Compressor, bulk.Compressor = []int64{8}, "zstd", "zstd"
	w.do(create("row", layout(rowLength, 5)), create("twin", sharded), create("bulk", bulk),
		create("runs", layout(0, 1000)), create("piped", layout(0, 1000)), compact)
	w.began = time.Now()
}

func (w *workload) join(rng *rand.Rand) *actor {
	a := &actor{workload: w, store: w.connect(), rng: rand.New(rand.NewPCG(rng.Uint64(), 0)), arrays: map[string]*client.Array[int32]{}}
	for _, name := range []string{"row", "twin", "bulk", "runs", "piped"} {
		array, err := client.OpenArray[int32](w.t.Context(), a.store, name)
		require.NoError(w.t, err)
		a.arrays[name] = array
	}
	return a
}

// start needs an owner. The rests leave the processor to the owners, which have little time to live.
func (w *workload) start(rng *rand.Rand) {
	w.t.Cleanup(w.clients.Wait)
	for _, role := range []struct {
		act  func(*actor, context.Context) error
		rest time.Duration
	}{
		{(*actor).paint, 4}, {(*actor).paint, 4}, {(*actor).paintInJob, 8}, {(*actor).readLive, 4}, {(*actor).readLive, 4},
		{(*actor).appendRun, 4}, {(*actor).appendRun, 4}, {(*actor).pipeline, 8}, {(*actor).writeBulk, 1500},
		{(*actor).compactAndRead, 40}, {(*actor).readPinned, 60},
	} {
		a, ctx := w.join(rng), w.t.Context()
		w.clients.Go(func() {
			for !w.stopping.Load() && ctx.Err() == nil {
				if err := role.act(a, ctx); ctx.Err() == nil && !assert.NoError(w.t, err) {
					return
				}
				nap(a.rng, role.rest*time.Millisecond)
			}
		})
	}
}

func nap(rng *rand.Rand, atMost time.Duration) { time.Sleep(time.Duration(rng.Int64N(int64(atMost)))) }

func (a *actor) newStroke() (stroke, []client.Op) {
	s := stroke{start: a.rng.IntN(rowLength), value: a.values.Add(1)}
	s.count = 1 + a.rng.IntN(rowLength-s.start)
	region := span(s.start, s.count)
	return s, []client.Op{a.arrays["row"].Put(region, slices.Repeat([]int32{s.value}, s.count)), a.arrays["twin"].PutValue(region, s.value)}
}

func (a *actor) paint(ctx context.Context) error {
	s, ops := a.newStroke()
	defer a.wrote(a.now(), s)
	_, err := a.store.Apply(ctx, ops...)
	return err
}

// paintInJob keeps a job open for long enough that owners die under it.
func (a *actor) paintInJob(ctx context.Context) error {
	job, err := a.store.Job(ctx, fmt.Sprint("job-", a.values.Add(1)))
	if err != nil {
		return err
	}
	var strokes []stroke
	for range 1 + a.rng.IntN(4) {
		s, ops := a.newStroke()
		if _, err := job.Apply(ctx, ops...); err != nil {
			return err
		}
		strokes = append(strokes, s)
		nap(a.rng, 20*time.Millisecond)
	}
	if a.rng.IntN(4) == 0 {
		return job.Abort(ctx)
	}
	defer a.wrote(a.now(), strokes...)
	return job.Commit(ctx)
}

func (a *actor) readLive(ctx context.Context) error {
	called := a.now()
	cells, err := a.arrays[[]string{"row", "twin"}[a.rng.IntN(2)]].Read(ctx, span(0, rowLength))
	if err == nil {
		a.read(called, cells)
	}
	return err
}

func (a *actor) appendRun(ctx context.Context) error {
	value := a.values.Add(1)
	at, err := a.arrays["runs"].Append(ctx, 0, slices.Repeat([]int32{value}, 1+a.rng.IntN(7)))
	if other, taken := a.runs.LoadOrStore(at, value); taken && err == nil {
		return fmt.Errorf("runs %d and %d were both appended at %v", other, value, at)
	}
	counts.appends.Add(1)
	return err
}

// pipeline has several writes unanswered at once, since a key keeps a write from sharing its message.
func (a *actor) pipeline(ctx context.Context) (err error) {
	writer := a.store.Writer()
	for left := 1 + a.rng.IntN(5); left > 0 && err == nil; left-- {
		ops := []client.Op{client.Append(a.arrays["piped"].Rows(0, []int32{int32(a.piped)}))}
		if a.rng.IntN(2) == 0 {
			ops = append(ops, client.Key(strconv.Itoa(a.piped)))
		}
		err = writer.Add(ctx, ops...)
		a.piped++
		counts.appends.Add(1)
	}
	return errors.Join(err, writer.Close(ctx))
}

func (a *actor) writeBulk(ctx context.Context) error {
	a.bulk++
	want := slices.Repeat([]int32{a.bulk}, bulkLength)
	if err := a.arrays["bulk"].Write(ctx, span(0, bulkLength), want); err != nil {
		return err
	}
	got, err := a.arrays["bulk"].Read(ctx, span(0, bulkLength))
	if err == nil && !slices.Equal(want, got) {
		return fmt.Errorf("large write %d reads as %d to %d", a.bulk, slices.Min(got), slices.Max(got))
	}
	return err
}

// compactAndRead counts as a read, since a version holds all that was acknowledged before it was asked for.
func (a *actor) compactAndRead(ctx context.Context) error {
	called := a.now()
	result, err := a.store.Compact(ctx)
	if err != nil {
		return err
	}
	cells, err := a.readVersion(fmt.Sprint(result.Version))
	if cells != nil {
		a.read(called, cells)
	}
	if err == nil && a.collects && a.rng.IntN(3) == 0 {
		_, err = a.store.Collect(ctx, 0)
	}
	return err
}

func (a *actor) readPinned(context.Context) error {
	_, err := a.readVersion(client.Latest)
	return err
}

// readVersion checks that a version is whole, and as it was. It returns nil for one that was collected.
func (w *workload) readVersion(version string) (cells []int32, err error) {
	err = w.pin(version, func(snapshot *client.Snapshot) (err error) {
		if cells, err = readIn(w.t.Context(), snapshot, "row"); err != nil {
			return err
		}
		twin, err := readIn(w.t.Context(), snapshot, "twin")
		first, _ := w.versions.LoadOrStore(snapshot.Version(), cells)
		if err == nil && (!slices.Equal(cells, twin) || !slices.Equal(cells, first.([]int32))) {
			return fmt.Errorf("version %d has the row %v and the twin %v, and first read as %v", snapshot.Version(), cells, twin, first)
		}
		return err
	})
	if w.collects && errors.Is(err, fault.NotFound) {
		return nil, nil
	}
	return cells, err
}

// finish needs an owner. It stops the clients, checks all that they saw, and returns what the store must hold.
func (w *workload) finish() contents {
	w.stopping.Store(true)
	w.clients.Wait()
	called := w.now()
	last, err := readIn(w.t.Context(), w.connect(), "row")
	require.NoError(w.t, err)
	w.read(called, last)
	require.Equal(w.t, porcupine.Ok, w.verdict(), "no order of the writes explains the reads")
	counts.operations.Add(int64(w.length()))

	for version := range w.versions.Range {
		_, err := w.readVersion(fmt.Sprint(version))
		require.NoError(w.t, err)
		counts.versions.Add(1)
	}
	return contents{"row": last, "twin": last, "runs": w.allRuns(), "piped": sequence(0, w.piped), "bulk": slices.Repeat([]int32{w.bulk}, bulkLength)}
}

// allRuns lays the runs end to end. One that applied twice leaves a gap, or makes the array too long.
func (w *workload) allRuns() (cells []int32) {
	var spans []client.Span
	for at := range w.runs.Range {
		spans = append(spans, at.(client.Span))
	}
	slices.SortFunc(spans, func(a, b client.Span) int { return int(a.Start - b.Start) })
	for _, at := range spans {
		require.EqualValues(w.t, len(cells), at.Start, "appends overlap, or leave a gap")
		value, _ := w.runs.Load(at)
		cells = append(cells, slices.Repeat([]int32{value.(int32)}, int(at.Count))...)
	}
	return cells
}

func sequence(first int32, length int) []int32 {
	cells := make([]int32, length)
	for i := range cells {
		cells[i] = first + int32(i)
	}
	return cells
}
