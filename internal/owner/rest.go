package owner

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// An owner whose log is on its own disk *rests* while that log is drained: its heartbeat says that a successor
// does not need the log. So a container can be discarded with its disk, without a word.
//
// Each rest has a number, and ends when one key is created. Either the owner creates it, before it next
// acknowledges or reads anything, or a successor does, before it claims. Only one of them can.
const (
	restFolder   = ownerFolder + "/rests"
	endedByOwner = "owner "
	endedByRival = "successor "
)

func restKey(record *Record, number uint64) string {
	return fmt.Sprintf("%s/%s-%d/end", restFolder, record.name(), number)
}

// rests is an owner's side of that.
type rests struct {
	// uses counts the calls of Check, each of which may be followed by an acknowledgement.
	uses atomic.Uint64
	// current is the number of the rest that is under way, or zero.
	current atomic.Uint64

	mu      sync.Mutex
	count   uint64
	drained func() bool
}

// RestWhen gives the claim a way to tell whether its log holds nothing but what is committed. A write that is
// logged must count, even before it is acknowledged.
func (c *Claimed) RestWhen(drained func() bool) {
	c.rests.mu.Lock()
	defer c.rests.mu.Unlock()
	c.rests.drained = drained
}

func (c *Claimed) isDrained() bool {
	c.rests.mu.Lock()
	drained := c.rests.drained
	c.rests.mu.Unlock() // The journal calls Check while it holds the locks that drained takes.
	return drained != nil && drained()
}

// Rest begins a rest now, if the log is drained and outside the journal. Otherwise the heartbeat does, after a quiet moment.
func (c *Claimed) Rest(ctx context.Context) error {
	r := &c.rests
	uses := r.uses.Load()
	if c.log.inside || r.current.Load() != 0 || !c.isDrained() {
		return nil
	}
	r.mu.Lock()
	began := r.current.Load() == 0
	if began {
		r.count++
		// In this order, a Check either is counted here, or sees the rest and ends it.
		r.current.Store(r.count)
		if began = r.uses.Load() == uses; !began {
			r.current.Store(0)
		}
	}
	r.mu.Unlock()
	if !began {
		return nil
	}
	return c.beat(ctx, false)
}

// number returns that of the rest that is under way, and never one that [Claimed.Rest] is about to take back.
func (r *rests) number() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.Load()
}

// wake ends the rest that is under way, or finds that a successor has.
func (c *Claimed) wake() error {
	r := &c.rests
	if r.uses.Add(1); r.current.Load() == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	number := r.current.Load()
	if number == 0 {
		return nil
	}
	err := c.store.Create(context.Background(), restKey(&c.record, number), []byte(endedByOwner+c.record.ID), storage.Readers)
	if errors.Is(err, fs.ErrExist) {
		return c.lose()
	}
	if err == nil {
		r.current.Store(0)
	}
	return err
}

// endRest keeps the last owner from waking, if it rests. It reports whether its log is now drained for good.
func endRest(ctx context.Context, store storage.Store, last tenure) (bool, error) {
	if last.record == nil || last.beat.Rest == 0 {
		return false, nil
	}
	ctx = storage.Afresh(ctx)
	key, end := restKey(last.record, last.beat.Rest), []byte(endedByRival+rand.Text())
	err := store.Create(ctx, key, end, storage.Readers)
	if errors.Is(err, fs.ErrExist) {
		end, err = store.Journal().ReadAll(ctx, key)
	}
	if err != nil || !bytes.HasPrefix(end, []byte(endedByRival)) {
		return false, err
	}
	// This process may have been paused for so long that the owner has woken, and collected the key.
	beat, err := readHeartbeat(ctx, store, last.epoch)
	return beat.Rest == last.beat.Rest || beat.Drained, err
}

// removeEndedRests deletes the keys that owners created. Those of successors stay, to stop an owner that was paused.
func (c *Claimed) removeEndedRests(ctx context.Context) error {
	var ended []string
	for file, err := range c.store.Journal().List(ctx, restFolder) {
		if err != nil {
			return err
		}
		if file.Size == int64(len(endedByOwner)+len(c.record.ID)) {
			ended = append(ended, file.Key)
		}
	}
	if len(ended) == 0 {
		return nil
	}
	// After this beat, the heartbeat names none of those rests.
	if err := c.beat(ctx, false); err != nil {
		return err
	}
	return parallel.Each(ctx, c.store.Traits().Parallel, parallel.Over(slices.Values(ended)), c.store.Delete)
}
