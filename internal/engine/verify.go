package engine

import (
	"context"

	"github.com/zarrjournal/zarrjournal/internal/history"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// Verify is the owner's [history.Verify]. It also reads the log, takes in other tools' edits, and records
// the checksums of adopted files. It reads without the turn, so compactions go on beside it.
func (e *Engine) Verify(ctx context.Context) (*api.VerifyResponse, error) {
	if err := e.verifying.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer e.verifying.Release(1)
	v := history.NewVerifier(e.history)
	v.Learns = true
	if err := e.Ingest(ctx); err != nil {
		return nil, err
	}
	for _, rejected := range e.inbox.Rejected() {
		_ = v.Note(rejected) // One that only does not fit is no damage.
	}
	if err := e.NoticeAll(ctx); v.Note(err) != nil {
		return nil, err
	}
	if err := v.All(ctx); err != nil {
		return nil, err
	}
	damage, err := e.journal.Verify(ctx)
	for _, problem := range damage {
		_ = v.Note(problem)
	}
	if err != nil {
		return nil, err
	}
	return v.Report, e.history.SaveLearned(ctx)
}
