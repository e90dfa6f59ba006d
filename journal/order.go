package journal

import (
	"context"
	"iter"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// finish gives a write its place in the order: it answers a resend, or else checks and logs it.
func (j *Journal) finish(ctx context.Context, in *incoming, tiles *Tiles) (*Pending, error) {
	j.gate.RLock()
	defer j.gate.RUnlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.dropPartial(in.partial)
	if err := j.Err(); err != nil {
		return nil, err
	}
	before := j.tip.Load()
	outcome := j.sessions.recall(in.first, before.base.JournalId)
	if outcome == nil {
		var err error
		if outcome, err = j.checkAndLog(ctx, in, tiles); isPassing(err) {
			return nil, err
		} else if err != nil {
			outcome = api.OutcomeOf(err)
		}
		if j.Records() == before.records {
			j.sessions.note(j.sessions.update(in.first, outcome), before.seq)
		}
	}
	tip := j.tip.Load()
	response := &api.WriteResponse{Counter: in.first.Counter, Outcome: outcome, Mark: tip.mark()}
	return &Pending{journal: j, records: tip.records, logged: tip.records != before.records, response: response, bytes: in.bytes, began: in.began}, nil
}

func (j *Journal) checkAndLog(ctx context.Context, in *incoming, tiles *Tiles) (*api.Outcome, error) {
	if in.err != nil {
		return nil, in.err
	}
	record := &stored.Record{Steps: tiles.Steps, Partial: in.partial, Job: in.first.Job, Key: in.framer.Key()}
	outcome, editor, err := j.check(ctx, in.first, record)
	// Without an action, nothing is to change.
	if err != nil || record.Action == nil {
		return outcome, err
	}
	record.Session = j.sessions.update(in.first, outcome)
	if err = j.appendTiles(record, tiles); err == nil && editor != nil {
		j.learnLabels(editor)
	}
	return outcome, err
}

// check decides a request's outcome, and the action of its record. It also returns the editor of a write outside jobs.
func (j *Journal) check(ctx context.Context, request *api.WriteRequest, record *stored.Record) (outcome *api.Outcome, editor *catalog.Editor, err error) {
	switch control := request.Control.(type) {
	case *api.WriteRequest_BeginJob:
		outcome, err = j.beginJob(ctx, request, record)
	case *api.WriteRequest_CommitJob:
		if isLastWrite(request) {
			outcome, err = j.commitWith(ctx, record)
		} else {
			outcome, err = j.commitJob(ctx, control.CommitJob, record)
		}
	case *api.WriteRequest_AbortJob:
		record.Job, record.Action, outcome = control.AbortJob, &stored.Record_AbortJob{AbortJob: true}, &api.Outcome{}
		_, err = j.job(control.AbortJob)
	default:
		if w := j.partials[record.Partial].with(frame{record: record}); record.Job != 0 {
			outcome, err = j.stage(ctx, w, record)
		} else {
			editor = j.editor(ctx)
			outcome, err = j.checkAlone(ctx, editor, w, record)
		}
	}
	return outcome, editor, err
}

func (j *Journal) checkAlone(ctx context.Context, editor *catalog.Editor, w *write, record *stored.Record) (*api.Outcome, error) {
	outcome, err := j.checkWrite(ctx, editor, w, nil)
	if err != nil || outcome.Repeated {
		return outcome, err
	}
	effects := editor.Effects()
	if record.Partial != 0 || len(effects.Documents)+len(effects.WriteKeys) > 0 || slices.ContainsFunc(record.Steps, changesKeys) {
		record.Action = &stored.Record_Apply{Apply: effects}
	}
	return outcome, nil
}

func changesKeys(step *stored.Step) bool {
	return step.Op.GetPutDocument() == nil && step.Op.GetResize() == nil && step.Op.GetAppend() == nil && step.Op.GetPyramid() == nil
}

// editor returns an editor of the tip. The caller holds mu.
func (j *Journal) editor(ctx context.Context) *catalog.Editor {
	tip := j.tip.Load()
	return tip.catalog.Edit(tip.seq+1, tipKeys{ctx, j})
}

// checkWrite runs a write through an editor, or skips it if it repeats an earlier one with its key.
// inJob has the keys of the writes before it in its job.
func (j *Journal) checkWrite(ctx context.Context, editor *catalog.Editor, w *write, inJob Keys) (*api.Outcome, error) {
	if w.key == nil {
		return j.edit(editor, w)
	}
	key, known := ScopeKey(editor, w.key)
	if !known {
		// The write may create an array that another writer has created first, with another generation.
		trial := editor.Fork(0, nil)
		if _, err := j.edit(trial, w); err == nil {
			key, _ = ScopeKey(trial, w.key)
		}
	}
	filed, err := j.index.filedKeys(key)
	if err != nil {
		return nil, err
	}
	if earlier, err := key.Earlier(ctx, j.tip.Load().base, inJob, filed); earlier != nil || err != nil {
		editor.Skip(int(w.steps))
		return earlier, err
	}
	outcome, err := j.edit(editor, w)
	if err == nil {
		editor.FileKeys(key.Entries(outcome))
	}
	return outcome, err
}

func (j *Journal) edit(editor *catalog.Editor, w *write) (*api.Outcome, error) {
	for f, err := range j.frames(w) {
		for i := 0; err == nil && i < len(f.record.Steps); i++ {
			_, err = editor.Apply(f.record.Steps[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return editor.EndWrite(), nil
}

// tipKeys implements [catalog.Keys] for one who holds mu.
type tipKeys struct {
	ctx     context.Context
	journal *Journal
}

func (k tipKeys) view(c *catalog.Catalog) *merge.View {
	k.journal.index.awaitIndexed()
	tip := k.journal.tip.Load()
	return &merge.View{Catalog: c, Base: tip.base, Waiting: k.journal.pieces(k.journal.index.db, tip, span{})}
}

func (k tipKeys) Has(c *catalog.Catalog, key string) (bool, error) { return k.view(c).Has(k.ctx, key) }

func (k tipKeys) Below(c *catalog.Catalog, path string) iter.Seq2[string, error] {
	return k.view(c).List(k.ctx, catalog.Prefix(path), false)
}
