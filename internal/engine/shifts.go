package engine

import (
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
)

// mostLayers is how many moves and shifts may wait at one path. A read goes back through each of them.
const mostLayers = 64

// boundLayers compacts before another move or shift, if many are waiting. The write can go on without that,
// so only an owner that has stopped is an error.
func (e *Engine) boundLayers(ctx context.Context) error {
	isDue := func() bool {
		for clearing := range e.journal.Catalog().Clearings() {
			if len(clearing.Rearrangements) >= mostLayers {
				return !e.compactor.IsPlanned() && len(e.plain.Conflicts()) == 0
			}
		}
		return false
	}
	if !isDue() {
		return nil
	}
	return e.inTurn(ctx, func() error {
		if !isDue() {
			return nil
		}
		if err := e.compactAll(ctx); errors.Is(err, fault.Unavailable) {
			return err
		}
		return ctx.Err()
	})
}
