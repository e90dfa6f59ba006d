package plainview

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

type change = manifest.EntryChange

// phase orders the changes. Removals go first, since a file may take a folder's place. Metadata goes
// before the chunks that it describes, and comes after them.
type phase int

const (
	removeDocuments phase = iota
	removeObjects
	placeObjects
	placeDocuments
	phases
)

func phaseOf(ch change) phase {
	switch removal, document := ch.New.GetObject() == nil, manifest.IsDocument(ch.Key); {
	case removal && document:
		return removeDocuments
	case removal:
		return removeObjects
	case document:
		return placeDocuments
	}
	return placeObjects
}

// publication brings the plain view from one version to another.
type publication struct {
	*Keeper
	from, to *manifest.Snapshot
	keep     api.CompactRequest_Resolution
	// blind says to try each change without a look first, since the storage checks what it replaces.
	blind bool
	// tagged is nil if the version has only new objects, which no tag can hold yet.
	tagged taggedVersions
	// oldFilesAreDead says that letOldFileDie has run for every key.
	oldFilesAreDead bool
	// forecast may be nil.
	forecast *Forecast

	mu        sync.Mutex
	contested []string
	// removedArrays is filled in the first phase, and only where other hosts cache names.
	removedArrays map[string]bool
}

// Publish makes the plain view hold the newest version. keep says what to do with a key that was
// edited since that version was made.
func (k *Keeper) Publish(ctx context.Context, keep api.CompactRequest_Resolution) error {
	version, err := k.placeAll(ctx, keep, nil)
	if err != nil || version == nil {
		return err
	}
	return k.SetPublished(ctx, version)
}

// placeAll is Publish without the record. It returns nil if the plain view was current. forecast may be nil.
func (k *Keeper) placeAll(ctx context.Context, keep api.CompactRequest_Resolution, forecast *Forecast) (*manifest.Snapshot, error) {
	p := &publication{Keeper: k, from: k.Published(), to: k.head(), keep: keep, removedArrays: map[string]bool{}}
	if err := k.AwaitRecord(ctx); err != nil || p.from == p.to {
		return nil, err
	}
	p.forecast = forecast
	return p.to, p.run(ctx)
}

func (p *publication) run(ctx context.Context) error {
	k := p.Keeper
	resumed := k.attempted.Swap(p.to) == p.to
	if resumed || p.to.Kind != "compact" || p.to.Rekeyed > 0 || p.to.Version != p.from.Version+1 {
		p.tagged = k.taggedVersions(ctx)
	}
	if err := k.medium.begin(ctx, p, resumed); err != nil {
		return err
	}
	var needed [phases]bool
	replaced := func(ch change) bool {
		needed[phaseOf(ch)] = true
		return ch.Old.GetObject() != nil
	}
	if err := p.each(ctx, replaced, p.leave); err != nil {
		return err
	}
	if err := k.store.Sync(ctx); err != nil {
		return err
	}
	if err := p.letOldFilesDie(ctx); err != nil {
		return err
	}
	// Each phase walks the changes again, since they may not fit in memory.
	for now := range phases {
		if !needed[now] {
			continue
		}
		// Late deletes of both a node's metadata and its chunks would look like another tool's removal of it.
		if now == removeObjects && needed[removeDocuments] {
			if err := k.claim.Confirm(storage.Afresh(ctx)); err != nil {
				return err
			}
		}
		inPhase := func(ch change) bool { return phaseOf(ch) == now }
		if err := p.each(ctx, inPhase, p.publishKey); err != nil {
			return err
		}
	}
	if err := k.store.Sync(ctx); err != nil {
		return err
	}
	slices.Sort(p.contested)
	if k.conflicts.setUnpublished(p.contested); len(p.contested) > 0 {
		return conflictError(p.contested)
	}
	return nil
}

// SetPublished records that the plain view holds a version.
func (k *Keeper) SetPublished(ctx context.Context, version *manifest.Snapshot) error {
	if err := k.claim.CheckFence(); err != nil {
		return err
	}
	if err := k.AwaitRecord(ctx); err != nil {
		return err
	}
	if err := k.record.Set(ctx, version.Version); err != nil {
		return err
	}
	k.published.Store(version)
	return nil
}

// each runs do on the wanted keys whose objects differ.
func (p *publication) each(ctx context.Context, wanted func(change) bool, do func(context.Context, change) error) error {
	return parallel.Each(storage.AsOfNow(ctx), p.medium.publishers(), func(yield func(change, error) bool) {
		for ch, err := range manifest.Changes(ctx, p.from, p.to) {
			if (err != nil || !manifest.SameObject(ch.Old, ch.New) && wanted(ch)) && !yield(ch, err) {
				return
			}
		}
	}, do)
}

func (p *publication) publishKey(ctx context.Context, ch change) error {
	if err := p.letOldFileDie(ctx, ch); err != nil {
		return err
	}
	if p.blind {
		var expected *storage.Info
		if old := ch.Old.GetObject(); old != nil {
			expected = &storage.Info{Key: ch.Key, Size: old.Size, Stamp: old.Stamp}
		}
		if !manifest.Stamped(ch.New.GetObject(), expected) && p.place(ctx, ch.Key, ch.New, expected, p.tagged) == nil {
			return nil
		}
	}
	now, err := storage.Find(ctx, p.store.Plain(), ch.Key)
	if err != nil {
		return err
	}
	if manifest.Stamped(ch.Old.GetObject(), now) && !manifest.Stamped(ch.New.GetObject(), now) {
		return p.place(ctx, ch.Key, ch.New, now, p.tagged)
	}
	if done, err := p.holds(ctx, ch.New.GetObject(), now); err != nil || done {
		return errors.Join(err, p.medium.makeDurable(ctx, p, ch, now))
	}
	ours, err := p.wasOurs(ctx, ch, now)
	switch {
	case err != nil:
		return err
	case ours || p.keep == api.CompactRequest_RESOLUTION_KEEP_WRITES:
		return p.place(ctx, ch.Key, ch.New, now, p.tagged)
	case p.keep != api.CompactRequest_RESOLUTION_KEEP_EDITS:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.contested = append(p.contested, ch.Key)
	}
	return nil
}

// letOldFileDie gives the journal its own copy of a plain file that is about to be replaced or removed.
// An NFS client that has read the file goes on reading it for up to a minute, unless it has no name left.
// The chunks of a removed array are spared the copy, since a reader finds the array's metadata gone.
func (p *publication) letOldFileDie(ctx context.Context, ch change) error {
	if ch.Old.GetObject() == nil || !p.store.Traits().CachesNames || p.oldFilesAreDead {
		return nil
	}
	if phase := phaseOf(ch); phase == removeDocuments && ch.Old.Generation != 0 {
		path, _ := catalog.Split(ch.Key)
		p.mu.Lock()
		p.removedArrays[path] = true
		p.mu.Unlock()
	} else if phase == removeObjects {
		if _, removed := pathAbove(p.removedArrays, ch.Key); removed {
			return nil
		}
	}
	_, err := p.store.Unshare(ctx, manifest.ObjectKey(ch.Old.Object))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fault.Conflict) { // the look that follows finds any edit
		return nil
	}
	return err
}

// wasOurs reports whether a plain key is as the published version has it, or any unpublished one.
func (p *publication) wasOurs(ctx context.Context, ch change, now *storage.Info) (bool, error) {
	ours, err := p.holds(ctx, ch.Old.GetObject(), now)
	for number := p.from.Version + 1; number < p.to.Version && !ours && err == nil; number++ {
		version, loadErr := p.history.Load(ctx, number)
		if errors.Is(loadErr, fault.NotFound) {
			continue
		} else if loadErr != nil {
			return false, loadErr
		}
		var entry *stored.Entry
		if entry, err = version.Entry(ctx, ch.Key); err == nil {
			ours, err = p.holds(ctx, entry.GetObject(), now)
		}
	}
	return ours, err
}

// place makes a plain key hold an entry. The file shares nothing with the versions that tagged returns.
func (k *Keeper) place(ctx context.Context, key string, entry *stored.Entry, now *storage.Info, tagged taggedVersions) error {
	publisher := k.claim.Publisher()
	if entry.GetObject() == nil {
		return publisher.Unpublish(ctx, key, now)
	}
	publish := publisher.Publish
	if tagged.hold(key, entry) {
		publish = publisher.PublishUnshared
	}
	err := publish(ctx, manifest.ObjectKey(entry.Object), key, now)
	if errors.Is(err, fs.ErrNotExist) {
		if spare, _ := k.history.FindKept(ctx, entry.Object); spare != nil {
			return publish(ctx, spare.Key, key, now)
		}
	}
	return err
}
