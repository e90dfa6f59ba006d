package plainview

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// Forecast has the requests that a small commit needs before and after it, so that they can be made beside its own.
// It is good for one commit and its publishing, with nothing in between.
type Forecast struct {
	// Changed is the number of keys that change.
	Changed uint64

	keeper      *Keeper
	documents   *catalog.Catalog
	keys, paths []string
	// kept has the keys of objects that have a lasting copy in the journal.
	kept sync.Map
	// deletions of objects that no version needs go on beside the publishing.
	deletions *storage.Behind
}

// Forecast returns nil if a view changes too many keys, or there are conflicts. It does not keep the view.
func (k *Keeper) Forecast(ctx context.Context, view *merge.View) (*Forecast, error) {
	if len(k.Conflicts()) > 0 {
		return nil, nil
	}
	f, batches := &Forecast{keeper: k, documents: view.Catalog}, 0
	changed, err := k.eachBatchUnder(ctx, view, func(keys, paths []string) error {
		f.keys, f.paths, batches = slices.Clone(keys), paths, batches+1
		return nil
	})
	if f.Changed = changed; err != nil || batches > 1 {
		return nil, err
	}
	return f, nil
}

// Look reports whether [Keeper.EditedUnder] would find anything.
func (f *Forecast) Look(ctx context.Context) (edited bool, _ error) {
	k := f.keeper
	err := parallel.Together(func() error {
		paths, err := k.editedBeforeCommit(ctx, f.documents, f.keys, f.paths)
		edited = len(paths) > 0
		return err
	}, func() error {
		return parallel.Each(ctx, k.medium.lookers(len(f.keys)), parallel.Over(slices.Values(f.keys)), f.noteKept)
	})
	return edited, err
}

func (f *Forecast) noteKept(ctx context.Context, key string) error {
	k := f.keeper
	entry, err := k.Published().Entry(ctx, key)
	if err != nil || entry.GetObject() == nil || manifest.IsDocument(key) {
		return err
	}
	lasting, err := k.history.LastingKey(ctx, entry.Object)
	if err != nil {
		return err
	}
	kept, err := storage.Find(ctx, k.store.Journal(), lasting)
	if err == nil && kept != nil && kept.Size == entry.Object.Size {
		f.kept.Store(manifest.ObjectKey(entry.Object), true)
	}
	return err
}

// isKept reports whether an object is known not to be borrowed. f may be nil.
func (f *Forecast) isKept(object *stored.Object) (known bool) {
	if f != nil {
		_, known = f.kept.Load(manifest.ObjectKey(object))
	}
	return known
}

// Publish is [Keeper.Publish] for the commit that was forecast. If the owner is about to leave, the record that the
// version is published goes out beside its last requests, and it must call [Keeper.AwaitRecord] after those.
func (f *Forecast) Publish(ctx context.Context, leaving bool) error {
	k := f.keeper
	_, f.deletions = storage.WorkBehind(ctx)
	version, err := k.placeAll(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED, f)
	if err = cmp.Or(err, f.deletions.Wait()); err != nil || version == nil {
		return err
	}
	if !leaving {
		return k.SetPublished(ctx, version)
	}
	if err := k.claim.CheckFence(); err != nil {
		return err
	}
	k.published.Store(version)
	record := sync.OnceValue(func() error { return k.record.Set(context.WithoutCancel(ctx), version.Version) })
	k.recording.Store(&record)
	go func() { _ = record() }() // AwaitRecord gets the error.
	return nil
}

// AwaitRecord returns once the journal says what [Keeper.Published] does.
func (k *Keeper) AwaitRecord(ctx context.Context) error {
	record := k.recording.Load()
	if record == nil {
		return nil
	}
	err := (*record)()
	if err != nil {
		err = k.record.Set(ctx, k.Published().Version)
	}
	if err == nil {
		k.recording.CompareAndSwap(record, nil)
	}
	return err
}
