package owner

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// winBucket makes the stage and the record in one round trip, and checks them in a second. The service's conditions
// are probed meanwhile. As with [storage.Store.Create], an error of the kind fault.OutcomeUnknown says that the record may exist.
//
// The stage may land after the record, and so after a successor has fenced those that it found. So the claim holds
// only if there is still no successor once both are there.
func (c *Claimed) winBucket(ctx context.Context, record []byte, previous *Record, newJournal func(context.Context) error) error {
	var running sync.WaitGroup
	var probed, staged, begun error
	running.Go(func() { probed = c.store.Init(ctx) })
	defer running.Wait()
	created := parallel.Together(
		func() error { return c.createRecord(ctx, c.record.Epoch, record) },
		func() error { staged = c.stage(ctx); return nil },
		func() error {
			if newJournal != nil {
				begun = newJournal(ctx)
			}
			return nil
		})
	if created != nil {
		return created
	}
	storage.ReadAgain(ctx)
	storage.ReadAhead(ctx, func(ctx context.Context) { _, _ = c.store.Stages(ctx) })
	var confirmed error
	err := parallel.Together(
		func() error { return c.checkPrevious(ctx, c.record.Epoch, previous) },
		func() error { confirmed = c.checkRecord(ctx); return nil })
	if running.Wait(); err != nil {
		return err
	}
	if errors.Is(probed, fault.Unsupported) && c.record.Epoch == 1 {
		return errors.Join(probed, c.withdraw(storage.Afresh(ctx), newJournal != nil))
	}
	c.unfit = cmp.Or(probed, staged, begun, confirmed)
	return nil
}

// withdraw deletes the first claim to a store on a service that cannot have owners, and the journal if it began that.
func (c *Claimed) withdraw(ctx context.Context, beganJournal bool) error {
	err := c.store.Delete(ctx, recordKey(c.record.Epoch))
	if err == nil && beganJournal {
		err = c.store.Delete(ctx, formatKey)
	}
	return err
}
