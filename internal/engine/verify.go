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
	if err := e.Notice(ctx, nil, []string{""}); v.Note(err) != nil {
		return nil, err
	}
	if err := v.All(ctx); err != nil {
		return nil, err
	}
	damage, err := e.journal.Verify(ctx)
	for _, problem := range damage {
		_ = v.Note(problem)
	}
	if err != nil || len(v.Learned) == 0 {
		return v.Report, err
	}
	return v.Report, e.inTurn(ctx, func() error {
		draft := e.compactor.Next("verify", "checksums of adopted files")
		for _, object := range v.Learned {
			if err := draft.SetChecksums(ctx, object); err != nil {
				return err
			}
		}
		return e.swapUnseen(ctx, draft)
	})
}
