package web

import (
	"context"
	"net/http"
	"time"

	"github.com/zarrjournal/zarrjournal/view/merge"
)

const shownJobs = 50

func (s *site) status(r *http.Request) (any, error) {
	writes, bytes := s.metrics.Written()
	status, jobs := s.reader.Status(), []object{}
	for _, job := range status.GetJobs()[:min(len(status.GetJobs()), shownJobs)] {
		jobs = append(jobs, object{"name": job.Name, "began": job.Began.AsTime(), "writes": job.Writes, "bytes": job.Bytes})
	}
	result := object{
		"location": s.reader.History().Store().Location(), "readOnly": status == nil, "now": time.Now().UnixMilli(),
		"writes": writes, "bytes": bytes, "complete": status.GetComplete(), "published": status.GetPublished(),
		"waitingWrites": status.GetWaitingWrites(), "waitingBytes": status.GetWaitingBytes(), "logBytes": status.GetLogBytes(),
		"jobs": jobs, "openJobs": len(status.GetJobs()), "conflicts": len(status.GetConflicts()), "failure": "",
	}
	if failure := status.GetCompactionFailure().Err(); failure != nil {
		result["failure"] = s.advise(failure).Error()
	}
	return result, s.reader.Live(r.Context(), func(_ context.Context, view *merge.View, seq uint64) error {
		result["version"], result["storedBytes"], result["stamp"] = view.Base.Version, view.Base.TotalBytes, stampOf(view, seq)
		return nil
	})
}
