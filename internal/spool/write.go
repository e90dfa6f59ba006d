package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// spool is a write or a job that has no ticket yet.
type spool struct {
	name   string
	frames atomic.Uint64 // how many have been named

	files       []string
	heads       heads
	writeFrames []uint32
	effects     []*stored.Effects
	keys        journal.Keys
	// metadata has the steps that store no data, and written the names that the others store it under.
	metadata []*stored.Step
	written  map[string]bool
}

func newSpool() *spool {
	return &spool{name: newSpoolName(), keys: journal.Keys{}, written: map[string]bool{}}
}

func (p *spool) nextFile() string { return fmt.Sprintf("%s.%d", p.name, p.frames.Add(1)) }

func (p *spool) changesMetadata() bool {
	return slices.ContainsFunc(p.effects, func(e *stored.Effects) bool { return len(e.Documents)+len(e.Deletions) > 0 })
}

// add takes in a write whose frames are the files, and so many more.
func (p *spool) add(w *write, more int) {
	p.files, p.writeFrames = append(p.files, w.files...), append(p.writeFrames, uint32(len(w.files)+more))
	p.effects = append(p.effects, w.framer.Editor.Effects())
	p.keys.Add(w.keys)
	for _, step := range w.steps {
		if name, isData := dataName(step.Op); isData {
			p.written[name] = true
		} else {
			p.metadata = append(p.metadata, step)
		}
	}
}

// dataName returns the array or the other key that an op changes, unless it changes metadata.
func dataName(op *api.Op) (string, bool) {
	switch op := op.Kind.(type) {
	case *api.Op_PutCells:
		return op.PutCells.Array.Path, true
	case *api.Op_PutChunk:
		return op.PutChunk.Array.Path, true
	case *api.Op_PutKey:
		return op.PutKey.Key, true
	case *api.Op_DeleteKey:
		return op.DeleteKey.Key, !manifest.IsDocument(op.DeleteKey.Key)
	}
	return "", false
}

// Stream takes the frames that arrive on one connection, in order. It is not safe for concurrent use.
type Stream struct {
	spooler *Spooler
	open    *write
}

// write is one whose frames are arriving.
type write struct {
	job    *job // nil for a write that is a spool of its own
	jobID  uint64
	spool  *spool
	framer journal.Framer
	files  []string
	steps  []*stored.Step
	remade map[uint64]bool

	keys    []*stored.WriteKey
	outcome *api.Outcome
	// refusal waits for the last frame.
	refusal error
}

// Stream returns a new stream, which must be closed.
func (s *Spooler) Stream() *Stream { return &Stream{spooler: s} }

// Close drops a write whose last frame has not come.
func (t *Stream) Close(ctx context.Context) {
	if t.open != nil {
		t.spooler.discard(ctx, t.open.files)
	}
}

// Add stores a frame. After the last of a write it returns the outcome, once that is durable.
func (t *Stream) Add(ctx context.Context, request *api.WriteRequest) *api.Outcome {
	s := t.spooler
	if t.open == nil && request.Control != nil && len(request.ResentSince) == 0 {
		return outcomeOf(s.control(ctx, request))
	}
	var tiles journal.Tiles
	defer tiles.Release()
	var record *stored.Record
	if t.open == nil {
		t.open, record = s.begin(ctx, request, &tiles)
	} else if t.open.refusal == nil {
		var err error
		record, err = s.check(ctx, t.open, request, &tiles)
		t.open.refusal = s.explain(ctx, err)
	}
	w := t.open
	if w.refusal == nil && (request.More || w.job != nil) {
		w.files = append(w.files, s.nextFrame(w.spool))
		w.refusal = s.putFrame(ctx, w.spool, w.files[len(w.files)-1], record, &tiles)
	}
	if request.More {
		return nil
	}
	t.open = nil
	err := w.refusal
	if err == nil {
		err = s.finish(ctx, w, record, &tiles)
	}
	if err != nil && !errors.Is(err, fault.OutcomeUnknown) {
		s.discard(ctx, w.files)
	}
	return outcomeOf(w.outcome, err)
}

func outcomeOf(outcome *api.Outcome, err error) *api.Outcome {
	if err != nil {
		return api.OutcomeOf(err)
	}
	return outcome
}

// begin checks the first frame of a write.
func (s *Spooler) begin(ctx context.Context, request *api.WriteRequest, tiles *journal.Tiles) (w *write, record *stored.Record) {
	if len(request.ResentSince) > 0 {
		return &write{refusal: fault.OutcomeUnknown.Errorf("the process that spools stopped, perhaps after it had stored this write: run the task again")}, nil
	}
	for again := false; ; again = true {
		w = &write{jobID: request.Job, remade: map[uint64]bool{}}
		if w.refusal = s.prepare(w, request); w.refusal == nil {
			// Checking changes the ops, which a second try needs as they came.
			first := &api.WriteRequest{Data: request.Data, More: request.More}
			for _, op := range request.Ops {
				first.Ops = append(first.Ops, proto.CloneOf(op))
			}
			record, w.refusal = s.check(ctx, w, first, tiles)
		}
		if again || request.Job != 0 || !journal.IsMisfit(w.refusal) {
			break
		}
		// A handle may come from a process that has seen newer metadata.
		if err := s.Refresh(ctx, 0); err != nil {
			w.refusal = err
			break
		}
		tiles.Release()
	}
	if w.refusal == nil {
		_, w.refusal = s.join(ctx)
	}
	return w, record
}

func (s *Spooler) prepare(w *write, request *api.WriteRequest) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.view.catalog
	if request.Job == 0 {
		w.spool = newSpool()
	} else if w.job = s.jobs[request.Job]; w.job == nil {
		return errJobElsewhere
	} else {
		w.spool, seen = w.job.spool, w.job.catalog
	}
	w.framer, err = journal.NewFramer(s.view.edit(seen), request, s.encoder)
	return err
}

// check tiles a frame, and returns its record.
func (s *Spooler) check(ctx context.Context, w *write, request *api.WriteRequest, tiles *journal.Tiles) (*stored.Record, error) {
	if slices.ContainsFunc(request.Ops, func(op *api.Op) bool { return op.GetAppend() != nil }) {
		return nil, fault.Unsupported.Errorf("an append needs the owner to choose its place: open the store without spool")
	}
	if slices.ContainsFunc(request.Ops, func(op *api.Op) bool { return op.GetMove() != nil || op.GetDrop() != nil || op.GetUpsert() != nil }) {
		return nil, fault.Unsupported.Errorf("a move, a drop or an upsert needs the owner to decide it: open the store without spool")
	}
	again, err := s.remake(w, request.Ops)
	if err == nil {
		err = w.framer.Tile(request, tiles)
	}
	if err == nil {
		err = tiles.Encode(ctx)()
	}
	// A network carries fewer bytes a second than a core compresses, and a local disk more.
	if traits := s.store.Traits(); err == nil && (traits.SlowRequests || traits.CachesNames) {
		err = tiles.Compress(w.framer.Editor.Catalog())
	}
	if err != nil {
		return nil, err
	}
	w.steps = append(w.steps, tiles.Steps...)
	record := &stored.Record{Steps: append(again, tiles.Steps...)}
	if request.More {
		return record, nil
	}
	if w.outcome, record.Key = w.framer.Editor.EndWrite(), w.framer.Key(); record.Key == nil {
		return record, nil
	}
	// The owner decides whether this is a repeat. Where the key is known here, other data is refused at once.
	key, _ := journal.ScopeKey(w.framer.Editor, record.Key)
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier, err := key.Earlier(ctx, s.view.base.Base, w.spool.keys, s.view.keys)
	if w.outcome.Repeated = earlier != nil; earlier == nil {
		w.keys = key.Entries(w.outcome)
	}
	return record, err
}

// remake returns the steps that made the arrays of some ops, if this spooler did.
func (s *Spooler) remake(w *write, ops []*api.Op) (again []*stored.Step, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	editor := w.framer.Editor
	for _, op := range ops {
		generation := cmp.Or(journal.ArrayOf(op).GetGeneration(), op.GetPutDocument().GetGeneration())
		made := s.view.created[generation]
		if made == nil || w.remade[generation] {
			continue
		}
		again, w.remade[generation] = append(again, made), true
		if first := editor.Catalog().Get(made.Op.GetPutDocument().Key); first != nil && first.Generation != generation {
			if _, err := editor.Apply(made); err != nil {
				return nil, err
			}
			editor.EndWrite() // Its outcome is not the writer's.
		}
	}
	return again, nil
}

func (s *Spooler) putFrame(ctx context.Context, p *spool, file string, record *stored.Record, tiles *journal.Tiles) error {
	frame, head, err := tiles.File(record)
	if err == nil {
		p.heads.add(file, head)
		_, err = s.store.Put(ctx, s.key(framesFolder, file), frame)
	}
	return s.explain(ctx, err)
}

// finish adds a write to its job, or else seals it with its last frame as the cover.
func (s *Spooler) finish(ctx context.Context, w *write, last *stored.Record, tiles *journal.Tiles) error {
	if w.job != nil {
		return s.stage(w)
	}
	if err := checkSize(w); err != nil {
		return err
	}
	w.spool.add(w, 1)
	last.Spool = &stored.Spool{}
	t, err := s.seal(ctx, w.spool, last, tiles)
	if err != nil {
		return err
	}
	return s.conclude(ctx, w.spool, t, false)
}

func checkSize(w *write) error {
	if count := len(w.spool.files) + len(w.files); count > journal.MaxSpoolFiles {
		return fault.Invalid.Errorf("%d messages in one spool are past the limit of %d: split the work", count, journal.MaxSpoolFiles)
	}
	return nil
}

// seal stores a spool's cover, makes its frames durable, and then gives them their place.
func (s *Spooler) seal(ctx context.Context, p *spool, cover *stored.Record, tiles *journal.Tiles) (t ticket, err error) {
	name, about := p.nextFile(), cover.Spool
	about.Files, about.WriteFrames, about.Cover, about.ChangesMetadata = p.files, p.writeFrames, s.key(framesFolder, name), p.changesMetadata()
	about.Heads = p.heads.of(p.files)
	s.mu.Lock()
	about.Follows, s.unnamed = s.unnamed, map[string]uint64{}
	s.mu.Unlock()

	var metadata []*stored.Step
	if about.ChangesMetadata {
		metadata = p.metadata
	}
	if err = s.putFrame(ctx, p, name, cover, tiles); err == nil {
		err = s.explain(ctx, s.store.Sync(ctx))
	}
	if err == nil {
		t, err = s.submit(ctx, name, metadata)
	}
	if err != nil && !errors.Is(err, fault.OutcomeUnknown) {
		if s.discard(ctx, []string{name}); about.ChangesMetadata {
			_ = s.store.Delete(context.WithoutCancel(ctx), s.key(metadataFolder, name)) // It counts for nothing without a ticket.
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		maps.Copy(s.unnamed, about.Follows)
	} else {
		s.unnamed[name] = t.round
	}
	return t, err
}
