package journal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// errJobElsewhere is errJobClosed for a spooler.
var errJobElsewhere = fault.NotFound.Errorf("the job is not open here: in spool mode it ends with its commit, and only the process that began it can write to it")

// Spooler writes to a store's inbox instead of through its owner. It checks and tiles writes as the
// owner would, against a version and the metadata that was spooled since. The owner checks them again.
// It is safe for concurrent use.
type Spooler struct {
	store storage.Store
	owner SpoolOwner

	// changing is held to replace the catalog, and guards refreshed.
	changing  sync.Mutex
	refreshed time.Time

	mu      sync.Mutex
	base    *merge.View
	catalog *catalog.Catalog
	seq     uint64
	taken   uint64 // an inbox number that is known to be
	jobs    map[uint64]*spoolDraft
	// created holds the steps that made arrays here, by generation. Another task may have made the same
	// array first, under another generation, so each spool that uses one begins by making it again.
	created map[uint64]*stored.Step
	// written has the last spool that is known to hold data for an array's path, or another key.
	written map[string]uint64
}

// SpoolOwner is what a spooler needs of a store's owner, whether or not one is running.
type SpoolOwner interface {
	// Head returns a version with all acknowledged metadata, other than that of spools.
	Head(ctx context.Context) (*manifest.Snapshot, error)
	// Tell is called once a spool has its number. It returns when every later write will come after it.
	Tell(ctx context.Context, number uint64) error
}

// spoolDraft is a write or a job without a ticket yet.
type spoolDraft struct {
	name    string
	ticket  stored.Spool
	effects []*stored.Effects
	catalog *catalog.Catalog
	// metadata are its steps that store no data, and written the names that the others store it under.
	metadata []*stored.Step
	written  map[string]bool
}

// NewSpooler returns a spooler on a store that has a journal, or that the owner gives one.
func NewSpooler(ctx context.Context, store storage.Store, owner SpoolOwner) (*Spooler, error) {
	s := &Spooler{store: store, owner: owner, jobs: map[uint64]*spoolDraft{}, created: map[uint64]*stored.Step{}, written: map[string]uint64{}}
	return s, s.Refresh(ctx, 0)
}

// SpoolStream is [Stream] for a spooler.
type SpoolStream struct {
	spooler *Spooler
	open    *spoolWrite
}

type spoolWrite struct {
	job     uint64
	key     string
	editor  *catalog.Editor
	scope   uint64
	files   []string
	steps   []*stored.Step
	remade  map[uint64]bool
	refusal error
}

// Stream returns a new stream, which must be closed.
func (s *Spooler) Stream() *SpoolStream { return &SpoolStream{spooler: s} }

// Close drops a write whose last frame has not come.
func (t *SpoolStream) Close(ctx context.Context) {
	if t.open != nil {
		t.spooler.discard(ctx, t.open.files)
	}
}

func (s *Spooler) discard(ctx context.Context, files []string) {
	for _, file := range files {
		_ = s.store.Delete(context.WithoutCancel(ctx), frameKey(file)) // or else it is collected
	}
}

// Add stores a frame. After the last of a write it returns the outcome, once that is durable.
func (t *SpoolStream) Add(ctx context.Context, request *api.WriteRequest) *api.Outcome {
	s := t.spooler
	if t.open == nil {
		// A handle may come from a process that has seen newer metadata.
		if t.open = s.begin(ctx, request); isMisfit(t.open.refusal) && request.Job == 0 && s.Refresh(ctx, 0) == nil {
			t.open = s.begin(ctx, request)
		}
	} else if t.open.refusal == nil {
		t.open.refusal = s.putFrame(ctx, t.open, request)
	}
	w := t.open
	if request.More {
		return nil
	}
	t.open = nil
	if w.refusal != nil {
		s.discard(ctx, w.files)
		return api.OutcomeOf(w.refusal)
	}
	outcome, sealed, err := s.finish(ctx, w, request)
	if err == nil && sealed != nil {
		err = s.seal(ctx, sealed)
	}
	if err != nil {
		return api.OutcomeOf(err)
	}
	return outcome
}

func (s *Spooler) begin(ctx context.Context, request *api.WriteRequest) *spoolWrite {
	w := &spoolWrite{job: request.Job, key: request.Key, remade: map[uint64]bool{}}
	view, err := s.View(request.Job)
	switch {
	case len(request.ResentSince) > 0:
		w.refusal = fault.OutcomeUnknown.Errorf("the process that spools stopped, perhaps after it had stored this write: run the task again")
	case len(w.key) > maxKeySize:
		w.refusal = tooMany("bytes in a write's key", len(w.key), maxKeySize)
	case err != nil:
		w.refusal = err
	case request.Control == nil:
		w.editor = s.edit(view.Catalog)
		w.refusal = s.putFrame(ctx, w, request)
	}
	return w
}

func (s *Spooler) putFrame(ctx context.Context, w *spoolWrite, request *api.WriteRequest) error {
	if slices.ContainsFunc(request.Ops, func(op *api.Op) bool { return op.GetAppend() != nil }) {
		return fault.Unsupported.Errorf("an append needs the owner to choose its place: open the store without spool")
	}
	again, err := s.remake(w, request.Ops)
	if err != nil {
		return err
	}
	var tiles tiler
	defer tiles.release()
	if err := tiles.prepare(w.editor, request.Ops, request.Data); err != nil {
		return err
	}
	w.scope, w.steps = cmp.Or(w.scope, firstGeneration(tiles.steps)), append(w.steps, tiles.steps...)
	record := &stored.Record{Steps: append(again, tiles.steps...), WriteKey: scopedKey(w.scope, w.key)}
	_, head, err := encodeFrame(nil, place{}, record, len(tiles.payload()))
	if err != nil {
		return err
	}
	w.files = append(w.files, newFrameFile())
	_, err = s.store.Put(ctx, frameKey(w.files[len(w.files)-1]), frameBytes{head, tiles.payload()})
	return err
}

// remake returns the steps that made the arrays of some ops, if this spooler did.
func (s *Spooler) remake(w *spoolWrite, ops []*api.Op) (again []*stored.Step, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, op := range ops {
		generation := cmp.Or(generationOf(op), op.GetPutDocument().GetGeneration())
		made := s.created[generation]
		if made == nil || w.remade[generation] {
			continue
		}
		again, w.remade[generation] = append(again, made), true
		if first := w.editor.Catalog().Get(made.Op.GetPutDocument().Key); first != nil && first.Generation != generation {
			if _, err := w.editor.Apply(made); err != nil {
				return nil, err
			}
			w.editor.EndWrite("") // its outcome is not the writer's
		}
	}
	return again, nil
}

// finish adds a write to its job, and returns the draft that is now to be sealed, if any.
func (s *Spooler) finish(ctx context.Context, w *spoolWrite, request *api.WriteRequest) (*api.Outcome, *spoolDraft, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, begins := request.Control.(*api.WriteRequest_BeginJob); begins {
		outcome, err := s.beginJob(name.BeginJob)
		return outcome, nil, err
	}
	id, draft := w.job|request.GetCommitJob()|request.GetAbortJob(), &spoolDraft{catalog: s.catalog}
	if id != 0 || request.Control != nil {
		if draft = s.jobs[id]; draft == nil {
			s.discard(ctx, w.files)
			return nil, nil, errJobElsewhere
		}
	}
	if request.Control != nil {
		if delete(s.jobs, id); request.GetAbortJob() != 0 {
			s.discard(ctx, draft.ticket.Files)
			draft = nil
		}
		return &api.Outcome{}, draft, nil
	}
	if count := len(draft.ticket.Files) + len(w.files); count > maxSpoolFiles {
		return nil, nil, tooMany("messages in one spool", count, maxSpoolFiles)
	}
	effects := w.editor.Effects()
	draft.ticket.Files, draft.ticket.WriteFrames = append(draft.ticket.Files, w.files...), append(draft.ticket.WriteFrames, uint32(len(w.files)))
	draft.effects, draft.catalog = append(draft.effects, effects), draft.catalog.With(effects)
	s.note(draft, w.steps)
	if id != 0 {
		draft = nil
	}
	return w.editor.EndWrite(""), draft, nil
}

func (s *Spooler) beginJob(name string) (*api.Outcome, error) {
	if err := checkJobName(name); err != nil {
		return nil, err
	}
	for id, job := range s.jobs {
		if job.name == name {
			return &api.Outcome{Job: id}, nil
		}
	}
	id := newID()
	s.jobs[id] = &spoolDraft{name: name, catalog: s.catalog}
	return &api.Outcome{Job: id}, nil
}

func (s *Spooler) note(draft *spoolDraft, steps []*stored.Step) {
	if draft.written == nil {
		draft.written = map[string]bool{}
	}
	for _, step := range steps {
		if name, isData := dataName(step.Op); isData {
			draft.written[name] = true
			continue
		}
		draft.metadata = append(draft.metadata, step)
		if put := step.Op.GetPutDocument(); step.NewGeneration != 0 {
			again := &api.PutDocument{Key: put.Key, Document: put.Document, Mode: api.PutDocument_MODE_IF_ABSENT}
			s.created[step.NewGeneration] = &stored.Step{Op: &api.Op{Kind: &api.Op_PutDocument{PutDocument: again}}, NewGeneration: step.NewGeneration}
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

// seal makes a draft's frames durable, and then gives them their place.
func (s *Spooler) seal(ctx context.Context, draft *spoolDraft) error {
	if len(draft.ticket.Files) == 0 {
		return nil
	}
	if err := s.store.Sync(ctx); err != nil {
		s.discard(ctx, draft.ticket.Files)
		return err
	}
	s.mu.Lock()
	taken := s.taken
	s.mu.Unlock()
	number, err := createTicket(ctx, s.store, taken, &draft.ticket)
	if err == nil {
		err = s.announce(ctx, number, draft)
	}
	if err != nil {
		return fault.OutcomeUnknown.Errorf("the write may or may not be in the inbox: %s", err.Error())
	}
	if err := s.owner.Tell(ctx, number); err != nil {
		return fault.OutcomeUnknown.Errorf("the write is in the inbox, but its owner could not be told: %s", err.Error())
	}
	why, err := s.store.Journal().ReadAll(ctx, rejectedKey(number))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, fault.Conflict.Errorf("the store has changed since it was opened, and spool %d was rejected: %s", number, why))
}

// frameBytes can be written more than once, unlike [net.Buffers].
type frameBytes [2][]byte

func (f frameBytes) WriteTo(w io.Writer) (int64, error) {
	buffers := net.Buffers(f[:])
	return buffers.WriteTo(w)
}
