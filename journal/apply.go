package journal

import (
	"errors"
	"iter"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// write is the frames of one write that are in the log. Only their places are kept in memory.
type write struct {
	places []place
	// atHand are frames in memory, after those.
	atHand  []frame
	steps   uint64
	bytes   uint64
	key     *stored.KeyClaim
	objects []spentFile
	// edits says that it does more than put data in arrays as they are.
	edits bool
	// labelPaths are the arrays among whose cells its upserts find their places.
	labelPaths []string
}

// with returns the write with one more frame, which is at hand.
func (w *write) with(f frame) *write {
	next := write{}
	if w != nil {
		next = *w
	}
	next.atHand, next.key = append(next.atHand, f), claimOf(f.record)
	next.steps, next.bytes = next.steps+uint64(len(f.record.Steps)), next.bytes+uint64(f.end-f.payload)
	for _, step := range f.record.Steps {
		next.bytes, next.labelPaths = next.bytes+savedBytes(step), withLabelPath(next.labelPaths, step.Op)
		for _, tile := range step.EncodedTiles {
			next.bytes += tile.CellBytes - uint64(step.TileSizes[tile.Index])
		}
	}
	next.objects = append(next.objects, objectsOf(f.record.Steps, f.segment)...)
	next.edits = next.edits || next.key != nil || slices.ContainsFunc(f.record.Steps, func(step *stored.Step) bool {
		return step.Op.GetPutCells() == nil && step.Op.GetPutChunk() == nil || step.Op.GetPutCells().GetUpsert() != 0
	})
	return &next
}

func (w *write) objectsSoFar() []spentFile {
	if w == nil {
		return nil
	}
	return w.objects
}

// shelved returns the write with all its frames left in the log.
func (w *write) shelved() *write {
	for _, f := range w.atHand {
		w.places = append(w.places, f.place)
	}
	w.atHand = nil
	return w
}

func (j *Journal) frames(w *write) iter.Seq2[frame, error] {
	return func(yield func(frame, error) bool) {
		for _, at := range w.places {
			if f, err := j.files.reread(at); !yield(f, err) || err != nil {
				return
			}
		}
		for _, f := range w.atHand {
			if !yield(f, nil) {
				return
			}
		}
	}
}

// apply makes next the state after a frame, whether that was just appended or is being replayed.
func (j *Journal) apply(next *state, f frame) error {
	record := f.record
	target, earlier := j.jobs[record.Job], j.partials[record.Partial]
	// Only a log that was salvaged can lack the start of what it goes on with.
	lostJob := target == nil
	switch record.Action.(type) {
	case *stored.Record_BeginJob, *stored.Record_BeginSpooledJob:
		lostJob = false
	case *stored.Record_Apply, *stored.Record_Reject:
		lostJob = lostJob && record.Job != 0
	}
	if record.Action != nil && (lostJob || record.Partial != 0 && earlier == nil) {
		return fault.Damaged.Errorf("%s continues, at byte %d, a write whose start is gone", j.files.name(f.segment), f.offset)
	}
	if record.Spool != nil && !isWhole(record.Spool) {
		return errTiles
	}
	delete(j.partials, record.Partial)
	for _, file := range objectsOf(record.Steps, f.segment) {
		j.early.hold(file.object)
	}
	var err error
	switch action := record.Action.(type) {
	case nil:
		j.partials[record.Partial] = earlier.with(f).shelved()
	case *stored.Record_BeginJob:
		j.jobs[record.Job] = &job{id: record.Job, start: action.BeginJob, began: f.segment}
	case *stored.Record_BeginSpooledJob:
		j.spooledJobs[record.Job] = action.BeginSpooledJob
	case *stored.Record_Stage:
		target.add(earlier.with(f).shelved())
	case *stored.Record_AbortJob:
		j.abandoned += int64(target.totals.Bytes)
		j.endObjects(f.segment, false, target.writes...)
		delete(j.jobs, record.Job)
	case *stored.Record_Apply:
		j.documents.note(f.segment, action.Apply)
		writes := []*write{earlier.with(f)}
		if target != nil {
			if writes[0].steps == 0 { // The commit has no last write.
				writes = nil
			}
			writes = append(slices.Clip(target.writes), writes...)
			delete(j.jobs, record.Job)
		}
		j.endObjects(f.segment, true, writes...)
		if record.Spool != nil {
			delete(j.spooledJobs, record.Spool.Job)
			writes, err = j.writesOfSpool(f)
			next.totals.Spooled += uint64(len(writes))
		}
		if err == nil {
			err = j.takeEffect(next, action.Apply, writes)
		}
	}
	next.spools = next.spools.after(record)
	if record.Session != nil {
		j.sessions.logged(record.Session, next.seq)
	}
	return err
}

func (j *Journal) takeEffect(next *state, effects *stored.Effects, writes []*write) error {
	before := next.catalog
	next.catalog = before.With(effects)
	j.carryOverlays(before, next.catalog, effects)
	indexer := j.index.begin(next.catalog, effects)
	watched := len(j.jobs)+len(j.spooledJobs) > 0
	if watched || len(j.labels) > 0 {
		indexer.wrote = func(path string, seq uint64) {
			if delete(j.labels, path); watched {
				j.written.add(path, seq)
				j.dropOverlaysPlacedBy(next.catalog, path)
			}
		}
	}
	for _, w := range writes {
		if err := indexer.add(j.frames(w)); err != nil {
			return err
		}
		next.seq += w.steps
		next.totals.add(w)
	}
	if watched {
		j.written.addEffects(effects)
	}
	return errors.Join(indexer.fileKeys(effects), indexer.commit())
}

func (j *Journal) dropPartial(id uint64) {
	if partial := j.partials[id]; partial != nil {
		j.abandoned += int64(partial.bytes)
		j.endObjects(0, false, partial)
		delete(j.partials, id)
	}
}
