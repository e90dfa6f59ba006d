package engine

import (
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// Status reports what is waiting.
func (e *Engine) Status() *api.StatusResponse {
	// In this order, a commit under way cannot make the plain view look complete.
	waiting, head, published := e.journal.Waiting(), e.Head(), e.plain.Published()
	status := &api.StatusResponse{
		Version: head.Version, Published: published.Version, Epoch: e.claim.Epoch(),
		WaitingWrites: waiting.Writes, WaitingBytes: waiting.Bytes, LogBytes: uint64(e.journal.LogBytes()),
		Complete: waiting.Writes == 0 && head == published && len(head.OutdatedLevels) == 0, Jobs: e.journal.Jobs(), Conflicts: e.plain.Conflicts(),
		WaitingMetadata: e.hidesMetadata(),
	}
	for _, rejected := range e.inbox.Rejected() {
		status.Complete, status.Conflicts = false, append(status.Conflicts, fault.Text(rejected))
	}
	if err := e.lastError.Load(); err != nil && *err != nil {
		status.CompactionError, status.CompactionFailure = (*err).Error(), api.OutcomeOf(*err)
	}
	return status
}
