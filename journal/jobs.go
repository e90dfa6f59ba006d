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

	overlay *overlay
}

func (b *job) add(w *write) {
	b.writes, b.steps = append(b.writes, w), b.steps+w.steps
	b.totals.add(w)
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
		jobs = append(jobs, &api.Job{Id: id, Name: open.start.Name, Began: open.start.Time, Writes: open.totals.Writes, Bytes: open.totals.Bytes})
	}
	slices.SortFunc(jobs, func(a, b *api.Job) int {
		return cmp.Or(a.Began.AsTime().Compare(b.Began.AsTime()), cmp.Compare(a.Name, b.Name))
	})
	return jobs
}

// AbortJobs aborts every open job. One that ends meanwhile is no error.
func (j *Journal) AbortJobs(ctx context.Context) error {
	for _, open := range j.Jobs() {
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

func checkJobName(name string) error {
	if name == "" || len(name) > maxJobNameSize || strings.ContainsFunc(name, unicode.IsControl) {
		return fault.Invalid.Errorf("a job needs a name of 1 to %d bytes, without control characters", maxJobNameSize)
	}
	return nil
}

func (j *Journal) beginJob(name string, record *stored.Record) (*api.Outcome, error) {
	if err := checkJobName(name); err != nil {
		return nil, err
	}
	for id, open := range j.jobs {
		if open.start.Name == name {
			return &api.Outcome{Job: id}, nil
		}
	}
	if len(j.jobs) >= maxOpenJobs {
		return nil, fault.Because(fault.TooManyJobs, nil, fault.Invalid.Errorf("%d jobs are open, which is the limit", maxOpenJobs))
	}
	record.Job, record.Action = newID(), &stored.Record_BeginJob{BeginJob: &stored.JobStart{Name: name, Time: timestamppb.Now()}}
	return &api.Outcome{Job: record.Job}, nil
}

// stage checks a write against its job's view of the store.
func (j *Journal) stage(ctx context.Context, w *write, record *stored.Record) (*api.Outcome, error) {
	open, o, err := j.overlayOf(ctx, record.Job)
	if err != nil {
		return nil, err
	}
	if earlier := o.outcomes[w.key]; earlier != nil {
		return repeated(earlier), nil
	}
	if open.steps+w.steps > maxJobSteps {
		return nil, tooMany("writes in one job", open.steps+w.steps, maxJobSteps)
	}
	if !slices.ContainsFunc(record.Steps, isPositioned) {
		for _, step := range record.Steps {
			step.AppendedAt = nil // it is to be what the writer is told, which is decided now
		}
	}
	outcome, err := j.checkWrite(ctx, o.editor.Fork(o.nextSeq, tipKeys{ctx, j}), w)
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
	outcome, err := j.checkTogether(ctx, open.writes, record)
	if err != nil {
		return nil, open.misfit(err)
	}
	return outcome, nil
}

// checkTogether gives a record the effects of writes that are to apply as one.
func (j *Journal) checkTogether(ctx context.Context, writes []*write, record *stored.Record) (*api.Outcome, error) {
	editor, outcome := j.editor(ctx), &api.Outcome{}
	for _, w := range writes {
		applied, err := j.checkWrite(ctx, editor, w)
		if err != nil {
			return nil, err
		}
		outcome.Appended = append(outcome.Appended, applied.Appended...)
	}
	record.Action = &stored.Record_Apply{Apply: editor.Effects()}
	return outcome, nil
}

func (b *job) misfit(err error) error {
	return fault.Because(fault.JobMisfit, fault.Details{"job": b.start.Name},
		fmt.Errorf("job %q does not fit the store as it is now, so none of it was applied, and it stays open: %w", b.start.Name, err))
}
