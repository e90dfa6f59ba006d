package owner

import (
	"context"
	"path"
	"strconv"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// tidyingOwner says which owners shrink their predecessors unasked: one in so many.
const tidyingOwner = 16

// TidyPredecessors shrinks them now and then in a folder, where each file of each earlier run takes a block
// of the disk. It is housekeeping, so a failure is left for the next time.
func (c *Claimed) TidyPredecessors(ctx context.Context) {
	if c.record.Epoch%tidyingOwner == 0 && c.store.Traits().Medium == storage.InFolder {
		_ = c.ShrinkPredecessors(ctx)
	}
}

// ShrinkPredecessors leaves only an empty record of each earlier epoch. That keeps its name taken, so
// a claimant that was paused still loses, and an owner that was paused still sees its successor.
func (c *Claimed) ShrinkPredecessors(ctx context.Context) error {
	if err := c.Confirm(ctx); err != nil {
		return err
	}
	unshrunk := func(yield func(uint64, error) bool) {
		for file, err := range c.store.Journal().List(ctx, ownerFolder) {
			epoch, _ := strconv.ParseUint(path.Base(path.Dir(file.Key)), 10, 63)
			if (err != nil || file.Key == recordKey(epoch) && epoch < c.record.Epoch && file.Size > 0) && !yield(epoch, err) {
				return
			}
		}
	}
	err := parallel.Each(ctx, c.store.Traits().Parallel, unshrunk, func(ctx context.Context, epoch uint64) error {
		for _, key := range []string{heartbeatKey(epoch), answerKey(epoch)} {
			if err := c.store.Delete(ctx, key); err != nil {
				return err
			}
		}
		return c.store.Replace(ctx, recordKey(epoch), nil, storage.Writers)
	})
	if err == nil {
		err = c.removeOldRequests(ctx)
	}
	if err != nil {
		return err
	}
	return c.removeEndedRests(ctx)
}
