package journal

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// worthReclaiming is how many abandoned bytes justify a version that changes nothing.
const worthReclaiming = 16 << 20

// Cut is all of the log up to the end of a segment: what the next version is to hold.
type Cut struct {
	*View
	Totals

	checkpoint     *stored.Checkpoint
	sessions       map[string]*stored.Session
	sessionChanges uint64
	abandoned      int64
	journal        *Journal
	adopted        sync.Map // The keys of the writes' objects that the version has.
}

// HasWork reports whether a version would take in writes, or free a good part of the log.
func (j *Journal) HasWork() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.tip.Load().totals.Writes > 0 || j.abandoned >= worthReclaiming
}

// Cut ends the active segment and returns the cut there, which must be closed.
func (j *Journal) Cut() (*Cut, error) {
	j.index.lockIndexed(&j.mu)
	defer j.mu.Unlock()
	if j.tip.Load().end > headerSize {
		if err := j.roll(); err != nil {
			return nil, err
		}
	}
	view, err := j.fenced(j.open(j.tip.Load, span{}))
	if err != nil {
		return nil, err
	}
	tip := view.state
	cut := &Cut{
		View: view, Totals: tip.totals, journal: j, abandoned: j.abandoned,
		sessions: j.sessions.unsaved(), sessionChanges: j.sessions.changes,
		checkpoint: &stored.Checkpoint{
			Seq: tip.seq, Spools: tip.spools.Number, Format1Spools: tip.spools.Format1Number,
			Next: &stored.SegmentRef{Id: tip.segment.id}, ForgottenBefore: j.sessions.forgottenBefore,
		},
	}
	j.pinOpen(cut.checkpoint)
	j.saveWritten(cut.checkpoint)
	return cut, nil
}

// pinOpen lists the open jobs and partial writes in a checkpoint, with the segments that hold their frames.
func (j *Journal) pinOpen(checkpoint *stored.Checkpoint) {
	needed := map[uint64]bool{}
	pin := func(id uint64, writes ...*write) {
		checkpoint.Open = append(checkpoint.Open, id)
		for _, w := range writes {
			for _, at := range w.places {
				needed[at.segment] = true
			}
		}
	}
	for id, partial := range j.partials {
		pin(id, partial)
	}
	for id, open := range j.jobs {
		needed[open.began] = true
		pin(id, open.writes...)
	}
	for _, segment := range j.closed {
		if needed[segment.Id] {
			checkpoint.Pinned = append(checkpoint.Pinned, segment)
		}
	}
}

// Save puts in a draft all that must outlive the cut's segments, but for the keys of the store.
func (c *Cut) Save(ctx context.Context, draft *manifest.Draft) error {
	draft.Checkpoint, draft.Writes = c.checkpoint, c.Writes
	for id, session := range c.sessions {
		if err := draft.SetSession(ctx, id, session); err != nil {
			return err
		}
	}
	return eachFiledKey(c.entries, []byte(writeKeyPrefix), nil, func(key string, known *api.Outcome) error {
		return draft.SetWriteKey(ctx, key, known)
	})
}

// Pause keeps writes from taking effect until resume is called. Those that have are durable.
func (j *Journal) Pause() (resume func(), err error) {
	j.gate.Lock()
	if err := j.await(j.Records()); err != nil {
		j.gate.Unlock()
		return nil, err
	}
	return j.gate.Unlock, nil
}

// Rebase puts the journal on a newer version: one that holds a cut or, if that is nil, one with the
// checkpoint of the present base. Calls must not overlap each other or Cut.
func (j *Journal) Rebase(ctx context.Context, version *manifest.Snapshot, cut *Cut) error {
	dead, err := j.rebase(context.WithoutCancel(ctx), version, cut)
	if err == nil && cut != nil {
		j.retire()
		err = j.index.prune(dead)
	}
	if err != nil {
		return j.fail(err)
	}
	return nil
}

func (j *Journal) rebase(ctx context.Context, version *manifest.Snapshot, cut *Cut) (dead func(seq uint64) bool, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	tip := *j.tip.Load()
	if err := j.await(tip.records); err != nil {
		return nil, err
	}
	if tip.catalog, err = tip.catalog.Rebase(ctx, tip.base, version); err != nil {
		return nil, err
	}
	tip.base = version
	held := version.Checkpoint
	var spent []spentFile
	if cut != nil {
		j.closed = slices.DeleteFunc(j.closed, func(segment *stored.SegmentRef) bool {
			if segment.Id >= held.Next.Id || slices.Contains(held.Pinned, segment) {
				return false
			}
			spent = append(spent, spentFile{id: segment.Id, logged: segment.Id, version: version.Version})
			return true
		})
		for len(j.spooled) > 0 && j.spooled[0].logged < held.Next.Id {
			spent, j.spooled = append(spent, spentFile{id: j.spooled[0].id, logged: j.spooled[0].logged, version: version.Version}), j.spooled[1:]
		}
		spent = append(spent, j.spendObjects(cut, version.Version)...)
		tip.totals, tip.earlier = tip.totals.minus(cut.Totals), totalSize(j.closed)
		j.abandoned -= cut.abandoned
		j.sessions.saved(cut.sessionChanges)
		if tip.totals.Writes == 0 && len(j.jobs) == 0 {
			err = j.index.clearIfLarge()
		}
		j.index.forget()
	}
	j.syncMu.Lock()
	j.tip.Store(&tip)
	j.durable, j.spent = &tip, append(j.spent, spent...)
	j.syncMu.Unlock()
	live, newest := map[uint64]bool{}, (firstOverlaySeq|j.overlays<<32)>>32
	for _, open := range j.jobs {
		if open.overlay != nil {
			live[open.overlay.afterSeq>>32] = true
		}
	}
	return func(seq uint64) bool {
		return seq <= held.Seq || seq >= firstOverlaySeq && seq>>32 <= newest && !live[seq>>32]
	}, err
}

// Verify reads every frame that is not spent, and returns an error for each damaged segment.
func (j *Journal) Verify(ctx context.Context) (damage []error, err error) {
	j.mu.Lock()
	view, err := j.open(j.tip.Load, span{}) // it keeps a commit from deleting what is to be read
	if err != nil {
		j.mu.Unlock()
		return nil, err
	}
	defer view.Close()
	tip := view.state
	segments := append(slices.Clone(j.closed), &stored.SegmentRef{Id: tip.segment.id, Size: tip.end})
	for _, file := range j.spooled {
		segments = append(segments, &stored.SegmentRef{Id: file.id})
	}
	objects := j.waitingObjects()
	j.mu.Unlock()
	for _, file := range objects {
		if err := j.checkObjects(ctx, file); errors.Is(err, fault.Damaged) {
			damage = append(damage, err)
		} else if err != nil {
			return nil, err
		}
	}
	for _, segment := range segments {
		if isSpooled(segment.Id) {
			_, err = j.files.readFrame(place{segment: segment.Id}, math.MaxInt64, true)
		} else {
			_, err = j.files.readHeader(segment.Id)
		}
		for f := (frame{end: headerSize}); err == nil && f.end < segment.Size && ctx.Err() == nil; {
			f, err = j.files.readFrame(place{segment.Id, f.end}, segment.Size, true)
		}
		if errors.Is(err, fault.Damaged) {
			damage = append(damage, err)
		} else if err != nil {
			return nil, err
		}
	}
	return damage, ctx.Err()
}
