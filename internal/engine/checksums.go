package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/history"
	"github.com/zarrjournal/zarrjournal/manifest"
)

// adoptionGrace is how long an owner that has adopted files goes on reading them when it is closed. Later
// owners read the rest while they are idle, and never delay their exit for it.
const adoptionGrace = 5 * time.Second

// backlog tracks the adopted files whose checksums are not known yet. Until they are, a file that was
// only touched cannot be told from one that was overwritten in place.
type backlog struct {
	mu sync.Mutex
	// wake holds a value while there are files that the loop has not begun to read.
	wake chan struct{}
	// finished is closed when the files that this owner adopted are read. It is nil if it has adopted none.
	finished chan struct{}
}

// resumeChecksums takes up what earlier owners left unread. stamp is the journal's, from before any migration.
func (e *Engine) resumeChecksums(ctx context.Context, head *manifest.Snapshot, stamp string) error {
	ofFormat1 := head.JournalStamp != ""
	if !e.store.Traits().SharesFiles && !ofFormat1 {
		return nil
	}
	unchecked, stampThen, err := e.history.Unchecked(ctx)
	if err != nil || !unchecked {
		return err
	}
	switch {
	case !e.store.Traits().SharesFiles:
		return e.setUnchecked(ctx, false)
	case stampThen != "" && stampThen != stamp:
		// Every stamp is new, so this must come before any look for edits.
		if err := history.LearnChecksums(ctx, e.history, history.Learning{Copied: true, Workers: e.store.Traits().Parallel}); err != nil {
			return err
		}
		return e.setUnchecked(ctx, false)
	}
	e.backlog.wake <- struct{}{}
	if ofFormat1 {
		return e.setUnchecked(ctx, true)
	}
	return nil
}

func (e *Engine) setUnchecked(ctx context.Context, unchecked bool) error {
	stamp, err := e.history.JournalStamp(ctx)
	if err == nil {
		err = e.history.SetUnchecked(ctx, unchecked, stamp)
	}
	if err != nil {
		return err
	}
	return e.history.SaveLearned(ctx)
}

// oweChecksums has the files read that a committed draft adopted without their checksums. A bucket's
// objects are left alone, since its stamps follow the contents.
func (e *Engine) oweChecksums(ctx context.Context, draft *manifest.Draft) error {
	if !draft.HasUnchecked() || !e.store.Traits().SharesFiles {
		return nil
	}
	b := &e.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.wake) == 0 {
		b.wake <- struct{}{}
	}
	if b.finished == nil {
		b.finished = make(chan struct{})
	}
	return e.setUnchecked(ctx, true)
}

// learnChecksums reads adopted files one at a time, while nobody writes.
func (e *Engine) learnChecksums(ctx context.Context) {
	for b := &e.backlog; ; {
		select {
		case <-ctx.Done():
			return
		case <-b.wake:
		}
		err := history.LearnChecksums(ctx, e.history, history.Learning{Workers: 1, Yield: e.yieldToWriters()})
		b.mu.Lock()
		if len(b.wake) == 0 {
			if err == nil {
				err = e.setUnchecked(ctx, false)
			}
			if b.finished != nil {
				close(b.finished)
				b.finished = nil
			}
		}
		b.mu.Unlock()
		if err != nil && ctx.Err() == nil && e.journal.Err() == nil {
			slog.Warn("the checksums of adopted files could not be read", "cause", err)
		}
	}
}

// yieldToWriters returns a function that waits for as long as writes keep coming.
func (e *Engine) yieldToWriters() func(context.Context) error {
	records := e.journal.Records()
	return func(ctx context.Context) error {
		for records != e.journal.Records() && ctx.Err() == nil {
			records = e.journal.Records()
			time.Sleep(idleInterval)
		}
		return cmp.Or(ctx.Err(), e.journal.Err())
	}
}

// awaitChecksums gives the files that this owner adopted a little more time.
func (e *Engine) awaitChecksums() {
	e.backlog.mu.Lock()
	finished := e.backlog.finished
	e.backlog.mu.Unlock()
	if finished != nil {
		select {
		case <-finished:
		case <-e.journal.Failed():
		case <-time.After(adoptionGrace):
		}
	}
}
