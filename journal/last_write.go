package journal

import (
	"context"
	"iter"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// A job's last write commits it. If that write does not fit, the job stays open without it, so a writer
// that has lost a race can send another last write, and need not send the rest of the job again.

func isLastWrite(request *api.WriteRequest) bool {
	return request.Job != 0 && request.Job == request.GetCommitJob()
}

// commitWith checks a job's last write, and gives its record the effects of the whole job. The caller holds mu.
func (j *Journal) commitWith(ctx context.Context, record *stored.Record) (*api.Outcome, error) {
	last := j.partials[record.Partial].with(frame{record: record})
	if last.steps == 0 {
		return j.commitJob(ctx, record.Job, record)
	}
	outcome, err := j.stage(ctx, last, record)
	if err != nil || outcome.Repeated {
		return outcome, err
	}
	open := j.jobs[record.Job]
	if _, err := j.checkTogether(ctx, append(slices.Clip(open.writes), last), open.start, record); err != nil {
		return nil, open.misfit(err)
	}
	return outcome, nil
}

// touchedByCommit yields what a frame of a commit touches, and with the final frame what the job does.
func (s *Stream) touchedByCommit(ctx context.Context) iter.Seq2[Touched, error] {
	return func(yield func(Touched, error) bool) {
		for touched, err := range s.journal.touchedBy(ctx, s.tiles.Steps) {
			if !yield(touched, err) {
				return
			}
		}
		if !s.more {
			s.journal.touchedByJob(ctx, s.open.first.GetCommitJob())(yield)
		}
	}
}
