package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

const (
	maxOpenJobs    = 10_000
	maxJobNameSize = 255
	maxJobSteps    = 1 << 24
)

var errJobClosed = fault.NotFound.Errorf("the job is not open: it was committed or aborted")

// job is writes that are durable but take no effect until they all do.
type job struct {
	id     uint64
	start  *stored.JobStart
	began  uint64 // the segment of its first record
	writes []*write
	steps  uint64
	totals Totals
	// labelPaths has those of its writes, each once.
	labelPaths []string

	overlay *overlay
}

func (b *job) add(w *write) {
	b.writes, b.steps = append(b.writes, w), b.steps+w.steps
	b.totals.add(w)
	if len(w.labelPaths) > 0 {
		b.labelPaths = slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.labelPaths, w.labelPaths))))
	}
}

func (j *Journal) job(id uint64) (*job, error) {
	if open := j.jobs[id]; open != nil {
		return open, nil
	}
	return nil, errJobClosed
}

// Jobs returns the open jobs, oldest first.
func (j *Journal) Jobs() []*api.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	jobs := make([]*api.Job, 0, len(j.jobs))
	for id, open := range j.jobs {
		jobs = append(jobs, &api.Job{Id: id, Name: open.start.Name, Began: open.start.Time, Writes: open.totals.Writes, Bytes: open.totals.Bytes, Disposable: open.start.Disposable})
	}
	slices.SortFunc(jobs, func(a, b *api.Job) int {
		return cmp.Or(a.Began.AsTime().Compare(b.Began.AsTime()), cmp.Compare(a.Name, b.Name))
	})
	return jobs
}

// KeptJobs returns the open jobs that are not disposable, oldest first.
func (j *Journal) KeptJobs() []*api.Job { return slices.DeleteFunc(j.Jobs(), (*api.Job).GetDisposable) }

// AbortJobs aborts jobs. One that has ended meanwhile is no error.
func (j *Journal) AbortJobs(ctx context.Context, jobs []*api.Job) error {
	for _, open := range jobs {
		request := &api.WriteRequest{Session: make([]byte, sessionIDSize), Counter: 1, Control: &api.WriteRequest_AbortJob{AbortJob: open.Id}}
		_, _ = rand.Read(request.Session) // it never fails
		pending, err := j.Write(ctx, request)
		if err == nil {
			_, err = pending.Wait()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// StartJob decides a request to begin a job, given the open ones. It returns the id of the job to rejoin,
// or else a new id and that job's start.
func StartJob[J interface{ Start() *stored.JobStart }](ctx context.Context, history *manifest.History, open map[uint64]J, request *api.WriteRequest) (uint64, *stored.JobStart, error) {
	name, base := request.GetBeginJob(), request.JobBase
	if name == "" || len(name) > maxJobNameSize || strings.ContainsFunc(name, unicode.IsControl) {
		return 0, nil, fault.Invalid.Errorf("a job needs a name of 1 to %d bytes, without control characters", maxJobNameSize)
	}
	for id, job := range open {
		switch start := job.Start(); {
		case start.Name != name:
		case base != nil && (start.Base == nil || *start.Base != *base):
			return 0, nil, fault.Because(fault.JobOpen, fault.Details{"job": name},
				fault.Conflict.Errorf("job %q is open already, and is not based on version %d", name, *base))
		default:
			return id, nil, nil
		}
	}
	if len(open) >= maxOpenJobs {
		return 0, nil, fault.Because(fault.TooManyJobs, nil, fault.Invalid.Errorf("%d jobs are open, which is the limit", maxOpenJobs))
	}
	if base != nil {
		if _, err := history.Load(ctx, *base); err != nil {
			return 0, nil, err
		}
	}
	return NewID(), &stored.JobStart{Name: name, Time: timestamppb.Now(), Base: base, Disposable: request.JobDisposable}, nil
}

func (b *job) Start() *stored.JobStart { return b.start }

func (j *Journal) beginJob(ctx context.Context, request *api.WriteRequest, record *stored.Record) (*api.Outcome, error) {
	tip := j.tip.Load()
	id, start, err := StartJob(ctx, tip.base.History(), j.jobs, request)
	if start != nil {
		start.Seq = tip.seq
		record.Job, record.Action = id, &stored.Record_BeginJob{BeginJob: start}
	}
	return &api.Outcome{Job: id}, err
}

// stage checks a write against its job's view of the store.
func (j *Journal) stage(ctx context.Context, w *write, record *stored.Record) (*api.Outcome, error) {
	open, o, err := j.overlayOf(ctx, record.Job)
	if err != nil {
		return nil, err
	}
	if open.steps+w.steps > maxJobSteps {
		return nil, tooMany("writes in one job", open.steps+w.steps, maxJobSteps)
	}
	if !slices.ContainsFunc(record.Steps, isPositioned) {
		for _, step := range record.Steps {
			step.AppendedAt = nil // it is to be what the writer is told, which is decided now
		}
	}
	outcome, err := j.checkWrite(ctx, o.editor.Fork(o.nextSeq, tipKeys{ctx, j}), w, o.keys)
	if err == nil && !outcome.Repeated {
		record.Action = &stored.Record_Stage{Stage: true}
	}
	return outcome, err
}

func isPositioned(step *stored.Step) bool {
	cells := step.Op.GetPutCells()
	return cells != nil && !cells.Appended
}

func (j *Journal) commitJob(ctx context.Context, id uint64, record *stored.Record) (*api.Outcome, error) {
	open, err := j.job(id)
	if err != nil {
		return nil, err
	}
	record.Job = id
	outcome, err := j.checkTogether(ctx, open.writes, open.start, record)
	if err != nil {
		return nil, open.misfit(err)
	}
	return outcome, nil
}

// checkTogether gives a record the effects of writes that are to apply as one. start is set if they are a job.
func (j *Journal) checkTogether(ctx context.Context, writes []*write, start *stored.JobStart, record *stored.Record) (*api.Outcome, error) {
	editor, outcome, keys := j.editor(ctx), &api.Outcome{}, Keys{}
	effects := editor.Effects()
	for _, w := range writes {
		filed := len(effects.WriteKeys)
		applied, err := j.checkWrite(ctx, editor, w, keys)
		if err != nil {
			return nil, err
		}
		keys.Add(effects.WriteKeys[filed:])
		outcome.Appended = append(outcome.Appended, applied.Appended...)
		outcome.Inserted, outcome.Dropped = outcome.Inserted+applied.Inserted, outcome.Dropped+applied.Dropped
	}
	if effects = editor.Effects(); start != nil {
		if err := j.checkNothingErased(ctx, start, writes, effects); err != nil {
			return nil, err
		}
	}
	record.Action = &stored.Record_Apply{Apply: effects}
	return outcome, nil
}

func (b *job) misfit(err error) error { return JobMisfit(b.start.Name, err) }

// JobMisfit is the error of a job that cannot be committed, for a cause.
func JobMisfit(name string, cause error) error {
	return fault.Because(fault.JobMisfit, fault.Details{"job": name},
		fmt.Errorf("job %q does not fit the store as it is now, so none of it was applied, and it stays open: %w", name, cause))
}
