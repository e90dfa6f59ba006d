package simulation

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// eachSeed runs a test for some seeds. In a soak it takes many more, and runs beside the other tests.
func eachSeed(t *testing.T, quick, soak int, test func(t *testing.T, seed uint64)) {
	first, _ := strconv.ParseUint(os.Getenv("ZJ_SEED"), 10, 64)
	if os.Getenv("ZJ_SOAK") != "" {
		quick = soak
		t.Parallel()
	} else if testing.Short() {
		quick = min(quick, max(quick/6, 2))
	}
	for seed := first; seed < first+uint64(quick); seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(t, seed) })
	}
}

// expectation is all that a client knows. A copy of it is what a crash is checked against.
type expectation struct {
	model    *model
	versions map[uint64]*model
	tagged   []uint64
	job      uint64
	staged   []write
	// rearranges says that the writes include moves, drops and upserts.
	rearranges bool
	// pyramids says that all writes are to an image, which mostly has a pyramid.
	pyramids bool

	// edits counts another tool's. The owner may not have seen the last, if unnoticed is set.
	edits     int
	unnoticed bool
	// mayHaveLost says that an edit may have destroyed a chunk of a version without a tag.
	mayHaveLost bool

	counter uint64
	mark    []byte
	// unfinished is the action in hand, which may or may not have happened.
	unfinished *action
}

type action struct {
	// after is the model if it happens. It is nil for a write that must be refused.
	after *model
	run   func(r *run, again bool) error
	// inspect, if set, finds out whether it has happened. A client resends only writes, so after a takeover
	// nothing else runs again, which could mend what the first attempt broke.
	inspect func(r *run)
}

// run drives an owner and a model side by side.
type run struct {
	expectation
	t     *testing.T
	g     generator
	place place
	owner *running
	// mayFail says that faults are being injected.
	mayFail bool
	// disturbed says that the one fault has been injected.
	disturbed atomic.Bool
	// replaced says that another run has taken over, so that this one must not.
	replaced atomic.Bool
	// changed is called whenever the expectation has.
	changed func(expectation)
}

func newRun(t *testing.T, seed uint64, p place) *run {
	r := &run{t: t, g: generator{rand.New(rand.NewPCG(seed, 1))}, place: p, changed: func(expectation) {}}
	r.model, r.versions = newModel(), map[uint64]*model{}
	return r
}

func (r *run) stop() {
	if r.owner != nil {
		r.owner.kill()
		r.owner = nil
	}
}

func (r *run) restart() (err error) {
	r.stop()
	r.owner, err = start(r.place)
	return err
}

// do runs an action until it has an outcome, restarting the owner after each injected fault.
func (r *run) do(a *action) {
	r.unfinished = a
	r.changed(r.expectation)
	for attempt := 0; ; attempt++ {
		var err error
		if r.owner == nil {
			err = r.restart()
		}
		if err == nil {
			if err = a.run(r, attempt > 0); err == nil {
				break
			}
		}
		if r.replaced.Load() {
			return
		}
		require.True(r.t, r.mayFail && attempt < 2, "attempt %d: %v", attempt, err)
		r.stop()
	}
	r.unfinished = nil
	r.changed(r.expectation)
}

// request makes an action of a write's frames. done gets the outcome if it is a success.
func (r *run) request(frames []*api.WriteRequest, after *model, mayConflict bool, done func(*run, *api.Outcome)) *action {
	r.counter++
	for _, frame := range frames {
		frame.Session, frame.Counter, frame.Answered = []byte("the only session"), r.counter, r.counter-1
	}
	mark := r.mark
	return &action{after: after, run: func(r *run, again bool) error {
		var resentSince []byte
		if again {
			resentSince = mark
		}
		response, err := r.owner.send(frames, resentSince)
		if err != nil {
			return err
		}
		r.mark = response.Mark
		switch outcome := response.Outcome; fault.Kind(outcome.Code) {
		case 0:
			require.NotNil(r.t, after, "a write that does not fit was accepted: %v", frames)
			r.model = after
			done(r, outcome)
		case fault.Stale, fault.OutOfBounds:
			require.True(r.t, after == nil || mayConflict, outcome.Message)
		case fault.Conflict:
			require.True(r.t, mayConflict || after == nil && (outcome.Reason == string(fault.KeyReused) || r.rearranges), outcome.Message)
		case fault.Invalid, fault.NotFound, fault.Exists, fault.Unsupported:
			require.True(r.t, r.mayFail || r.rearranges && (after == nil || mayConflict), outcome.Message)
		default:
			require.True(r.t, r.mayFail, outcome.Message)
		}
		return nil
	}}
}

// inJob returns the model as the open job sees it, or nil if the job no longer fits.
func (e *expectation) inJob() *model {
	m := e.model
	for i := 0; i < len(e.staged) && m != nil; i++ {
		m = e.staged[i].applyTo(m)
	}
	return m
}

func (r *run) writeAction(job uint64, seen *model) *action {
	var w write
	switch {
	case r.pyramids:
		w = r.g.pyramidWrite(seen)
	case r.rearranges:
		w = r.g.rearrangingWrite(seen, job != 0)
	default:
		w = r.g.write(seen)
	}
	return r.actionOf(w, job, seen)
}

func (r *run) actionOf(w write, job uint64, seen *model) *action {
	frames := []*api.WriteRequest{{Job: job, Key: w.key.key}}
	for i, s := range w.steps {
		if last := frames[len(frames)-1]; i > 0 && r.g.IntN(2) == 0 {
			last.More, frames = true, append(frames, &api.WriteRequest{})
		}
		last := frames[len(frames)-1]
		s.op.DataSize = uint64(len(s.data))
		last.Ops, last.Data = append(last.Ops, s.op), append(last.Data, s.data...)
	}
	after := w.applyTo(seen)
	_, repeats := seen.keys[w.key]
	commits := job != 0 && r.g.IntN(6) == 0
	if commits {
		frames[0].Control = &api.WriteRequest_CommitJob{CommitJob: job}
	}
	if job != 0 && after != nil && (!commits || repeats) {
		after = r.model
	}
	return r.request(frames, after, job != 0, func(r *run, outcome *api.Outcome) {
		if w.created != nil && len(outcome.Generations) > 0 {
			w.created(outcome.Generations[0])
		}
		if commits && !outcome.Repeated {
			r.job, r.staged = 0, nil
		} else if job != 0 && !outcome.Repeated {
			r.staged = append(slices.Clip(r.staged), w)
		}
	})
}

func (r *run) jobAction() *action {
	control := func(request *api.WriteRequest, after *model) *action {
		return r.request([]*api.WriteRequest{request}, after, request.GetCommitJob() != 0, func(r *run, outcome *api.Outcome) {
			r.job, r.staged = outcome.Job, nil
		})
	}
	switch seen, choice := r.inJob(), r.g.IntN(8); {
	case r.job == 0:
		return control(&api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "job"}}, r.model)
	case choice < 2:
		return control(&api.WriteRequest{Control: &api.WriteRequest_CommitJob{CommitJob: r.job}}, seen)
	case seen == nil || choice == 2 && r.g.IntN(2) == 0:
		return control(&api.WriteRequest{Control: &api.WriteRequest_AbortJob{AbortJob: r.job}}, r.model)
	default:
		return r.writeAction(r.job, seen)
	}
}

func (r *run) step() {
	switch choice := r.g.IntN(44); {
	case choice < 5:
		r.do(r.compactAction())
	case choice < 7:
		r.stop()
		r.do(r.unchanging(func(*run) error { return nil }))
	case choice == 7 && len(r.versions) > 0:
		r.do(r.restoreAction(r.anyVersion()))
	case choice == 8 && len(r.versions) > 0:
		r.do(r.collectAction())
	case choice < 20:
		r.do(r.jobAction())
	case choice == 40 && len(r.versions) > 0:
		r.do(r.tagAction(r.anyVersion()))
	case choice > 41:
		r.edit()
	default:
		r.do(r.writeAction(0, r.model))
	}
}

// notice does what the server does before a read.
func (r *run) notice() {
	if r.unnoticed {
		require.NoError(r.t, r.owner.NoticeAll(ctx))
	}
}

// checkLive compares live reads with the model.
func (r *run) checkLive() {
	r.notice()
	live, err := r.owner.live(0)
	require.NoError(r.t, err)
	require.Equal(r.t, r.model.picture(), live)
	if seen := r.inJob(); r.job != 0 && seen != nil {
		// The model does not know the rule for a job whose append has moved, nor that for an upsert after other changes to its labels.
		if live, err = r.owner.live(r.job); !errors.Is(err, fault.Conflict) && !errors.Is(err, fault.Unsupported) {
			require.NoError(r.t, err)
			require.Equal(r.t, seen.picture(), live, "in the job")
		}
	}
}

// checkAll compacts, and compares all that can be read with the model.
func (r *run) checkAll() {
	r.checkLive()
	r.do(r.compactAction())
	plain, err := r.owner.plain()
	require.NoError(r.t, err)
	require.Equal(r.t, r.model.picture().withoutCoverage(), plain, "the plain view")
	for number, expected := range r.versions {
		pinned, err := r.owner.pinned(number)
		require.NoError(r.t, err)
		require.Equal(r.t, expected.picture(), pinned, "version %d", number)
	}
	if r.mayHaveLost {
		r.do(r.collectAction())
	}
	report, err := r.owner.Verify(ctx)
	require.NoError(r.t, err)
	assert.Empty(r.t, report.Problems)
	assert.True(r.t, r.owner.Status().Complete)
	edits := 0
	for record, err := range r.owner.History().Log(ctx) {
		if require.NoError(r.t, err); record.Kind == "edits" {
			edits++
		}
	}
	require.LessOrEqual(r.t, edits, r.edits, "the journal took its own work, or the same bytes, for another tool's edit")
}

// resume takes over a place in which an owner stopped at some point of an expectation's action.
func resume(t *testing.T, p place, known expectation, seed uint64) *run {
	r := newRun(t, seed, p)
	r.expectation = known
	require.NoError(t, r.restart())
	if a := known.unfinished; a != nil && a.inspect != nil {
		a.inspect(r)
	} else if a != nil {
		r.notice()
		live, err := r.owner.live(0)
		require.NoError(t, err)
		if a.after == nil || !assert.ObjectsAreEqual(a.after.picture(), live) {
			require.Equal(t, known.model.picture(), live, "neither before nor after the action in hand")
		}
		require.NoError(t, a.run(r, true))
	}
	r.unfinished = nil
	return r
}
