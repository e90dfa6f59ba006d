package journal

import (
	"context"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// finish gives a write its place in the order: it answers a resend, or else checks and logs it.
func (j *Journal) finish(ctx context.Context, in *incoming, tiles *tiler) (*Pending, error) {
	j.gate.RLock()
	defer j.gate.RUnlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.dropDraft(in.draft)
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
		if j.Records() == before.ticket {
			j.sessions.note(j.sessions.update(in.first, outcome), before.seq)
		}
	}
	tip := j.tip.Load()
	response := &api.WriteResponse{Counter: in.first.Counter, Outcome: outcome, Mark: tip.mark()}
	return &Pending{journal: j, ticket: tip.ticket, logged: tip.ticket != before.ticket, response: response, bytes: in.bytes, began: in.began}, nil
}

func (j *Journal) checkAndLog(ctx context.Context, in *incoming, tiles *tiler) (*api.Outcome, error) {
	if in.err != nil {
		return nil, in.err
	}
	record := &stored.Record{Steps: tiles.steps, Draft: in.draft, Job: in.first.Job, WriteKey: scopedKey(in.scope, in.first.Key)}
	outcome, err := j.check(ctx, in.first, record)
	// Without an action, nothing is to change.
	if err != nil || record.Action == nil {
		return outcome, err
	}
	record.Session = j.sessions.update(in.first, outcome)
	return outcome, j.append(record, tiles.payload())
}

// check decides a request's outcome, and the action of its record.
func (j *Journal) check(ctx context.Context, request *api.WriteRequest, record *stored.Record) (*api.Outcome, error) {
	switch control := request.Control.(type) {
	case *api.WriteRequest_BeginJob:
		return j.beginJob(control.BeginJob, record)
	case *api.WriteRequest_CommitJob:
		return j.commitJob(ctx, control.CommitJob, record)
	case *api.WriteRequest_AbortJob:
		record.Job, record.Action = control.AbortJob, &stored.Record_AbortJob{AbortJob: true}
		_, err := j.job(control.AbortJob)
		return &api.Outcome{}, err
	}
	w := j.drafts[record.Draft].with(frame{record: record})
	if record.Job != 0 {
		return j.stage(ctx, w, record)
	}
	editor := j.editor(ctx)
	outcome, err := j.checkWrite(ctx, editor, w)
	if err != nil || outcome.Repeated {
		return outcome, err
	}
	effects := editor.Effects()
	if record.Draft != 0 || len(effects.Documents)+len(effects.WriteKeys) > 0 || slices.ContainsFunc(record.Steps, changesKeys) {
		record.Action = &stored.Record_Apply{Apply: effects}
	}
	return outcome, nil
}

func changesKeys(step *stored.Step) bool {
	return step.Op.GetPutDocument() == nil && step.Op.GetResize() == nil && step.Op.GetAppend() == nil
}

// editor returns an editor of the tip. The caller holds mu.
func (j *Journal) editor(ctx context.Context) *catalog.Editor {
	tip := j.tip.Load()
	return tip.catalog.Edit(tip.seq+1, tipKeys{ctx, j})
}

// checkWrite runs a write through an editor, or skips it if its key was applied before.
func (j *Journal) checkWrite(ctx context.Context, editor *catalog.Editor, w *write) (*api.Outcome, error) {
	if earlier, err := j.outcomeOfKey(ctx, w.key); earlier != nil || err != nil {
		editor.Skip(int(w.steps))
		return repeated(earlier), err
	}
	for f, err := range j.frames(w) {
		for i := 0; err == nil && i < len(f.record.Steps); i++ {
			_, err = editor.Apply(f.record.Steps[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return editor.EndWrite(w.key), nil
}

func (j *Journal) outcomeOfKey(ctx context.Context, key string) (*api.Outcome, error) {
	if known, ok := j.writeKeys[key]; ok || key == "" {
		return known, nil
	}
	return j.tip.Load().base.WriteKeyTable().Get(ctx, key)
}

func repeated(earlier *api.Outcome) *api.Outcome {
	outcome := &api.Outcome{Repeated: true}
	proto.Merge(outcome, earlier)
	return outcome
}

// tipKeys implements [catalog.Keys] for one who holds mu.
type tipKeys struct {
	ctx     context.Context
	journal *Journal
}

func (k tipKeys) view(c *catalog.Catalog) *merge.View {
	tip := k.journal.tip.Load()
	return &merge.View{Catalog: c, Base: tip.base, Waiting: k.journal.pieces(k.journal.index.db, tip, span{})}
}

func (k tipKeys) Has(c *catalog.Catalog, key string) (bool, error) { return k.view(c).Has(k.ctx, key) }

func (k tipKeys) Below(c *catalog.Catalog, path string) iter.Seq2[string, error] {
	return k.view(c).List(k.ctx, catalog.Prefix(path), false)
}
