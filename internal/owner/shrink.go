package owner

import (
	"context"
	"path"
	"strconv"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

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
