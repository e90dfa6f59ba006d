package client

import (
	"context"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// Job is a named set of writes, from any number of processes, that others see only once it is
// committed, and then all at once. Its own reads see its writes. It outlives processes and restarts.
type Job struct{ *Tree }

// JobInfo describes an open job.
type JobInfo struct {
	Name   string    `json:"name"`
	Began  time.Time `json:"began"`
	Writes uint64    `json:"writes"`
	Bytes  uint64    `json:"bytes"`
}

// JobOption is an option of [Store.Job].
type JobOption func(*api.WriteRequest)

// Base makes a job's commit fail with [fault.Conflict] if others have changed, since a version, any cell that the
// job writes. Give the version that the job's values were computed from.
func Base(version uint64) JobOption {
	return func(begin *api.WriteRequest) { begin.JobBase = &version }
}

// Job begins the job of this name, or rejoins it if it is open.
func (s *Store) Job(ctx context.Context, name string, options ...JobOption) (*Job, error) {
	if name == "" {
		return nil, fault.Invalid.Errorf("a job needs a name")
	}
	if err := checkText("job name", name); err != nil {
		return nil, err
	}
	begin := &api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: name}}
	for _, option := range options {
		option(begin)
	}
	outcome, err := s.link.control(ctx, begin)
	if err != nil {
		return nil, err
	}
	return &Job{liveTree(s.link, outcome.Job)}, nil
}

// FindJob rejoins an open job, or fails with [fault.NotFound].
func (s *Store) FindJob(ctx context.Context, name string) (*Job, error) {
	status, err := call(ctx, s.link, &api.StatusRequest{}, api.JournalServiceClient.Status)
	if err != nil {
		return nil, err
	}
	for _, job := range status.Jobs {
		if job.Name == name {
			return &Job{liveTree(s.link, job.Id)}, nil
		}
	}
	return nil, fault.NotFound.Errorf("no job %q is open: it was committed, aborted or never begun", name)
}

// Jobs lists the open jobs.
func (s *Store) Jobs(ctx context.Context) ([]JobInfo, error) {
	status, err := s.status(ctx, &api.StatusRequest{})
	return status.Jobs, err
}

// Commit makes all the job's acknowledged writes visible, or fails and shows none of them. It fails with
// [fault.Conflict], and the job stays open, if it would replace, remove or shrink an array that others have written
// to since it began.
func (j *Job) Commit(ctx context.Context) error {
	_, err := j.link.control(ctx, &api.WriteRequest{Control: &api.WriteRequest_CommitJob{CommitJob: j.job}})
	return err
}

// Abort drops the job's writes.
func (j *Job) Abort(ctx context.Context) error {
	_, err := j.link.control(ctx, &api.WriteRequest{Control: &api.WriteRequest_AbortJob{AbortJob: j.job}})
	return err
}

func (l *link) control(ctx context.Context, request *api.WriteRequest) (*api.Outcome, error) {
	return l.write(ctx, &write{header: request, frames: func(func(frame) error) (frame, error) { return frame{}, nil }})
}
