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

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/catalog"
	"github.com/zarrjournal/zarrjournal/internal/merge"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Spooler writes to a store's inbox instead of through its owner. It checks and tiles writes as the
// owner would, against one version and its own changes to that. The owner checks them again.
// It is safe for concurrent use.
type Spooler struct {
	base  *merge.View
	store storage.Store
	tell  func(ctx context.Context, number uint64) error

	mu      sync.Mutex
	catalog *catalog.Catalog
	seq     uint64
	taken   uint64 // an inbox number that is known to be
	jobs    map[uint64]*spoolDraft
	// created holds the steps that made arrays here, by generation. Another task may have made the same
	// array first, under another generation, so each spool that uses one begins by making it again.
	created map[uint64]*stored.Step
	written map[string]bool // paths of arrays, and other keys
}

// spoolDraft is a write or a job without a ticket yet.
type spoolDraft struct {
	name    string
	ticket  stored.Spool
	effects []*stored.Effects
	catalog *catalog.Catalog
}

// NewSpooler returns a spooler on a version. tell is called once a spool has its number, and must
// return only when every later write will come after it.
func NewSpooler(base *merge.View, tell func(ctx context.Context, number uint64) error) *Spooler {
	return &Spooler{
		base: base, store: base.Base.History().Store(), tell: tell, catalog: base.Catalog, taken: base.Base.Checkpoint.GetSpools(),
		jobs: map[uint64]*spoolDraft{}, created: map[uint64]*stored.Step{}, written: map[string]bool{},
	}
}

// View returns the version with the metadata that was spooled here, and a job's on top unless that is zero.
func (s *Spooler) View(job uint64) (*merge.View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := *s.base
	if view.Catalog = s.catalog; job != 0 {
		if s.jobs[job] == nil {
			return nil, errJobClosed
		}
		view.Catalog = s.jobs[job].catalog
	}
	return &view, nil
}

// CheckReadable refuses an array's path, or a key, whose view lacks data that was spooled here.
func (s *Spooler) CheckReadable(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for folder := range catalog.Folders(name + "/") {
		if s.written[folder] {
			return fault.Unsupported.Errorf("%q has spooled writes, which a store in spool mode cannot read back: open it without spool", "/"+folder)
		}
	}
	return nil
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
		t.open = s.begin(request)
	}
	w := t.open
	if w.refusal == nil && request.Control == nil {
		w.refusal = s.putFrame(ctx, w, request)
	}
	if request.More {
		return nil
	}
	t.open = nil
	if w.refusal != nil {
		s.discard(ctx, w.files)
		return refusal(w.refusal)
	}
	outcome, sealed, err := s.finish(ctx, w, request)
	if err == nil && sealed != nil {
		err = s.seal(ctx, sealed)
	}
	if err != nil {
		return refusal(err)
	}
	return outcome
}

func (s *Spooler) begin(request *api.WriteRequest) *spoolWrite {
	w := &spoolWrite{job: request.Job, key: request.Key, remade: map[uint64]bool{}}
	view, err := s.View(request.Job)
	switch {
	case len(request.ResentSince) > 0:
		w.refusal = fault.OutcomeUnknown.Errorf("the process that spools stopped, perhaps after it had stored this write: run the task again")
	case len(w.key) > maxKeySize:
		w.refusal = tooMany("bytes in a write's key", len(w.key), maxKeySize)
	case err != nil:
		w.refusal = err
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seq += maxJobSteps
		w.editor = view.Catalog.Edit(s.seq, nil)
	}
	return w
}

func (s *Spooler) putFrame(ctx context.Context, w *spoolWrite, request *api.WriteRequest) error {
	if slices.ContainsFunc(request.Ops, func(op *api.Op) bool { return op.GetAppend() != nil }) {
		return fault.Unsupported.Errorf("an append needs the owner to choose its place: open the store without spool")
	}
	var tiles tiler
	defer tiles.release()
	if err := tiles.prepare(w.editor, request.Ops, request.Data); err != nil {
		return err
	}
	w.scope, w.steps = cmp.Or(w.scope, firstGeneration(tiles.steps)), append(w.steps, tiles.steps...)
	record := &stored.Record{Steps: append(s.remake(w, tiles.steps), tiles.steps...), WriteKey: scopedKey(w.scope, w.key)}
	_, head, err := encodeFrame(nil, place{}, record, len(tiles.payload()))
	if err != nil {
		return err
	}
	w.files = append(w.files, newFrameFile())
	_, err = s.store.Put(ctx, frameKey(w.files[len(w.files)-1]), frameBytes{head, tiles.payload()})
	return err
}

// remake returns the steps that made the arrays of some steps, if this spooler did.
func (s *Spooler) remake(w *spoolWrite, steps []*stored.Step) (again []*stored.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, step := range steps {
		generation := cmp.Or(generationOf(step.Op), step.Op.GetPutDocument().GetGeneration())
		if made := s.created[generation]; made != nil && !w.remade[generation] {
			again, w.remade[generation] = append(again, made), true
		}
	}
	return again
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
			return nil, nil, errJobClosed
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
	s.note(w.steps)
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

func (s *Spooler) note(steps []*stored.Step) {
	for _, step := range steps {
		switch op := step.Op.Kind.(type) {
		case *api.Op_PutCells:
			s.written[op.PutCells.Array.Path] = true
		case *api.Op_PutChunk:
			s.written[op.PutChunk.Array.Path] = true
		case *api.Op_PutKey:
			s.written[op.PutKey.Key] = true
		case *api.Op_DeleteKey:
			s.written[op.DeleteKey.Key] = true
		case *api.Op_PutDocument:
			if step.NewGeneration != 0 {
				again := &api.PutDocument{Key: op.PutDocument.Key, Document: op.PutDocument.Document, Mode: api.PutDocument_MODE_IF_ABSENT}
				s.created[step.NewGeneration] = &stored.Step{Op: &api.Op{Kind: &api.Op_PutDocument{PutDocument: again}}, NewGeneration: step.NewGeneration}
			}
		}
	}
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
	if err != nil {
		return fault.OutcomeUnknown.Errorf("the write may or may not be in the inbox: %s", err.Error())
	}
	s.mu.Lock()
	s.taken = max(s.taken, number)
	for _, effects := range draft.effects {
		s.catalog = s.catalog.With(effects)
	}
	s.mu.Unlock()
	if err := s.tell(ctx, number); err != nil {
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
