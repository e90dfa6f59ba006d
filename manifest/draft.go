package manifest

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// heldEdits is how many bytes of edits a draft holds before it turns them into pages.
const heldEdits = 2 << 20

// Draft is the next version in the making. Set the manifest's fields before Commit.
type Draft struct {
	*stored.Manifest

	mu           sync.Mutex
	pack         pack
	edits        map[**stored.PageRef]map[string][]byte // by the root that they change
	held         int
	hasUnchecked bool
	tags         struct {
		sync.Once
		firstUntagged uint64
		err           error
	}
}

// Next starts the version after this one, or the first if it is [History.Empty]. Only the owner may call it.
func (s *Snapshot) Next(kind, message string) *Draft {
	next := &stored.Manifest{
		Version: s.Version + 1, Epoch: s.history.claim.Epoch(), JournalId: s.JournalId, Kind: kind, Message: message,
		Documents: s.Documents, Objects: s.Objects, Sessions: s.Sessions, WriteKeys: s.WriteKeys, Lines: s.Lines, OutdatedLevels: s.OutdatedLevels,
		TotalBytes: s.TotalBytes, Checkpoint: s.Checkpoint, Features: s.Features, OutdatedDocuments: s.OutdatedDocuments, Migrated: s.BeganInFormat1(),
	}
	if s.JournalId == 0 {
		next.Version, next.JournalId = 0, rand.Uint64()|1
	}
	return &Draft{Manifest: next, pack: pack{base: s}, edits: map[**stored.PageRef]map[string][]byte{}}
}

// SetEntry replaces a key's entry, old, with another. Either may be nil.
func (d *Draft) SetEntry(ctx context.Context, key string, old, entry *stored.Entry) error {
	before, after := old.GetObject(), entry.GetObject()
	if !slices.Equal(before.GetId(), after.GetId()) {
		d.mu.Lock()
		d.ChangedKeys++
		d.AddedBytes += uint64(after.GetSize())
		d.TotalBytes += uint64(after.GetSize() - before.GetSize())
		d.hasUnchecked = d.hasUnchecked || after != nil && !IsChecked(after)
		d.mu.Unlock()
	}
	if IsDocument(key) {
		return d.set(ctx, &d.Documents, key, entry)
	}
	return d.set(ctx, &d.Objects, key, entry)
}

// HasUnchecked reports whether the draft adds an object that carries no checksums.
func (d *Draft) HasUnchecked() bool { return d.hasUnchecked }

// SetSession stores a session, or forgets it if it is nil.
func (d *Draft) SetSession(ctx context.Context, id string, session *stored.Session) error {
	return d.set(ctx, &d.Sessions, id, session)
}

// SetWriteKey stores the outcome of a write that had a key.
func (d *Draft) SetWriteKey(ctx context.Context, key string, outcome *api.Outcome) error {
	return d.set(ctx, &d.WriteKeys, key, outcome)
}

func (d *Draft) set(ctx context.Context, root **stored.PageRef, key string, message proto.Message) error {
	var value []byte
	if message.ProtoReflect().IsValid() {
		var err error
		if value, err = (proto.MarshalOptions{}).MarshalAppend([]byte{}, message); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.edits[root] == nil {
		d.edits[root] = map[string][]byte{}
	}
	d.edits[root][key] = value
	if d.held += len(key) + len(value) + 64; d.held < heldEdits {
		return nil
	}
	return d.applyEdits(ctx)
}

func (d *Draft) applyEdits(ctx context.Context) error {
	for root, values := range d.edits {
		updated, err := d.pack.update(ctx, *root, values, root == &d.Sessions || root == &d.WriteKeys)
		if err != nil {
			return err
		}
		*root = updated
		delete(d.edits, root)
	}
	d.held = 0
	return nil
}

// ErrUncertain marks a failed commit whose manifest may exist all the same.
var ErrUncertain = errors.New("the version may or may not have been committed")

// Commit makes the version exist.
// After any error but [ErrUncertain], the version does not exist and its objects are garbage.
func (d *Draft) Commit(ctx context.Context) (*Snapshot, error) {
	h := d.pack.base.history
	if err := d.applyEdits(ctx); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{d.pack.flush, h.syncAndConfirm} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	// From here on, giving up would only make the outcome uncertain.
	ctx = context.WithoutCancel(ctx)
	d.Time = timestamppb.Now()
	// The first version outdates none of the shared reads that its owner goes on to use.
	if d.Version == 0 {
		ctx = storage.Afresh(ctx)
	}
	if err := h.create(ctx, d.Manifest); err != nil {
		return nil, err
	}
	// A successor that has started meanwhile may be reading the log, so its spent segments must stay.
	// The first version spends none, and cannot land in another journal, which has its own.
	if d.Version > 0 || h.store.Traits().Medium != storage.InBucket {
		if err := h.claim.Confirm(ctx); err != nil {
			return nil, errors.Join(err, ErrUncertain, h.withdrawIfForeign(ctx, d.Manifest))
		}
	}
	version := &Snapshot{Manifest: d.Manifest, history: h}
	h.noteVersion(version)
	return version, nil
}

// syncAndConfirm does both at once where the sync only waits for requests that are under way.
func (h *History) syncAndConfirm(ctx context.Context) error {
	sync, confirm := func() error { return h.store.Sync(ctx) }, func() error { return h.claim.Confirm(ctx) }
	if storage.BehindOf(ctx) != nil {
		return parallel.Together(confirm, sync)
	}
	if err := sync(); err != nil {
		return err
	}
	return confirm()
}
