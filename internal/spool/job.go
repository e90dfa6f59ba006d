package spool

import (
	"context"
	"errors"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

var errJobElsewhere = fault.NotFound.Errorf("the job is not open here: in spool mode it ends with its commit, and only the process that began it can write to it")

// job is a spool that is open. The owner learns where it began, and checks it at its commit as it does any job.
type job struct {
	*spool
	start   *stored.JobStart
	catalog *catalog.Catalog
	// erases says that it deletes or shrinks something that was there.
	erases bool
}

func (b *job) Start() *stored.JobStart { return b.start }

func (s *Spooler) control(ctx context.Context, request *api.WriteRequest) (*api.Outcome, error) {
	if len(request.Ops) > 0 || request.More {
		return nil, fault.Invalid.Errorf("a request that begins or ends a job cannot have ops")
	}
	if _, begins := request.Control.(*api.WriteRequest_BeginJob); begins {
		id, err := s.beginJob(ctx, request)
		return &api.Outcome{Job: id}, err
	}
	id := request.GetCommitJob() | request.GetAbortJob()
	s.mu.Lock()
	open := s.jobs[id]
	delete(s.jobs, id)
	s.mu.Unlock()
	if open == nil {
		return nil, errJobElsewhere
	}
	if request.GetAbortJob() != 0 {
		s.discard(ctx, open.files)
		return &api.Outcome{}, nil
	}
	err := s.commit(ctx, id, open)
	if err != nil && !errors.Is(err, fault.OutcomeUnknown) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.jobs[id] = open
	}
	return &api.Outcome{}, err
}

func (s *Spooler) beginJob(ctx context.Context, request *api.WriteRequest) (uint64, error) {
	// Nobody may rejoin a job before its beginning has a place in the order.
	s.beginning.Lock()
	defer s.beginning.Unlock()
	s.mu.Lock()
	id, start, err := journal.StartJob(ctx, s.first.History(), s.jobs, request)
	s.mu.Unlock()
	if start == nil {
		return id, err
	}
	if _, err := s.submit(ctx, beginName(id, start.Base), nil); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[id] = &job{spool: newSpool(), start: start, catalog: s.view.catalog}
	return id, nil
}

// stage adds a write, whose frames are stored, to its job.
func (s *Spooler) stage(w *write) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := w.job
	if s.jobs[w.jobID] != open {
		return errJobElsewhere
	}
	if err := checkSize(w); err != nil {
		return err
	}
	open.add(w, 0)
	effects := open.effects[len(open.effects)-1]
	for _, path := range journal.ClearedPaths(effects) {
		for range s.view.catalog.Documents(catalog.Prefix(path), "") {
			open.erases = true
			break
		}
	}
	open.catalog = open.catalog.With(effects)
	s.view.noteCreated(w.steps)
	return nil
}

func (s *Spooler) commit(ctx context.Context, id uint64, open *job) error {
	if len(open.files) == 0 {
		return nil
	}
	if err := s.checkNotCollected(ctx, open); err != nil {
		return err
	}
	t, err := s.seal(ctx, open.spool, &stored.Record{Spool: &stored.Spool{Job: id, Base: open.start.Base}}, &journal.Tiles{})
	if err != nil {
		return err
	}
	// Others' writes can be in the way of these two kinds, and the caller must hear of that.
	if err = s.conclude(ctx, open.spool, t, open.erases || open.start.Base != nil); err != nil && !errors.Is(err, fault.OutcomeUnknown) {
		return journal.JobMisfit(open.start.Name, err)
	}
	return err
}

// checkNotCollected refuses a job that is so old that its frames may have been taken for a killed task's.
func (s *Spooler) checkNotCollected(ctx context.Context, open *job) error {
	if ageOf(open.name) < orphanAge/2 {
		return nil
	}
	names, err := s.frameFiles(ctx)
	for _, file := range open.files {
		if _, found := slices.BinarySearch(names, file); !found && err == nil {
			return fault.NotFound.Errorf("job %q was open for so long that its writes were collected as garbage", open.start.Name)
		}
	}
	return err
}
