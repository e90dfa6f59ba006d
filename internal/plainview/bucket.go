package plainview

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

const (
	// An object store is listed for at least so many keys, unless their folder has far more.
	fewestListed = 16
	listedPerKey = 8
	listingPage  = 1000
)

// bucket is the [medium] of an object store.
type bucket struct{ *Keeper }

func (bucket) canBeRemoved() bool { return false }
func (bucket) isRemoved() bool    { return false }
func (bucket) isFile() bool       { return false }

// hidesStamp learns what the listing shows in the stamp's place, which saves the next look its request.
func (b bucket) hidesStamp(ctx context.Context, object *stored.Object, listed storage.Info) (bool, error) {
	now, err := storage.Confirm(ctx, b.store.Plain(), listed, object.Size, object.Stamp)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil || !manifest.Stamped(object, &now) || !now.Matches(listed.Size, listed.Stamp) {
		return false, err
	}
	return true, b.history.Learn(ctx, object, &stored.Object{Size: object.Size, Stamp: listed.Stamp})
}

func (bucket) begin(ctx context.Context, p *publication, resumed bool) error {
	if p.blind = !resumed; resumed {
		return p.rememberInterrupted(ctx)
	}
	return nil
}

// makeDurable has nothing to do, since an object is durable once it is visible.
func (bucket) makeDurable(context.Context, *publication, change, *storage.Info) error { return nil }

// lendable leaves out the keys that were edited, and those that a late request could still change.
func (b bucket) lendable(ctx context.Context) (map[string]bool, error) {
	unfit, lendable := map[string]bool{}, map[string]bool{}
	edits, err := b.findEdits(ctx, []string{""})
	for _, e := range edits {
		unfit[e.key] = true
	}
	if err = cmp.Or(err, b.addExposed(ctx, b.head(), unfit)); err != nil {
		return nil, err
	}
	for row, err := range b.untagged(ctx) {
		if err != nil {
			return nil, err
		}
		lendable[manifest.ObjectKey(row.Value.Object)] = !unfit[row.Key]
	}
	return lendable, nil
}

// publishers are many where the service copies by itself, since that takes no memory or bandwidth here.
func (b bucket) publishers() int {
	traits := b.store.Traits()
	if traits.WeakConditions {
		return traits.Parallel
	}
	return 4 * traits.Parallel
}

func (b bucket) lookers(keys int) int { return min(b.store.Traits().Parallel, keys) }

// lookAt lists the keys' common folder where that saves a request for each.
func (b bucket) lookAt(ctx context.Context, keys []string) (look, error) {
	single := b.findPlain
	if len(keys) < fewestListed {
		return single, nil
	}
	folder := "."
	for _, key := range keys {
		if manifest.IsDocument(key) {
			continue
		}
		if folder == "." {
			folder = key
		}
		for folder != "" && !strings.HasPrefix(key, folder+"/") {
			folder, _ = path.Split(folder)
			folder = strings.TrimSuffix(folder, "/")
		}
	}
	if folder == "." {
		return single, nil
	}
	spare := max(listingPage, listedPerKey*len(keys))
	for _, err := range b.Published().Entries(ctx, catalog.Prefix(folder)) {
		if spare--; err != nil || spare == 0 {
			return single, err
		}
	}
	found := map[string]*storage.Info{}
	for info, err := range b.store.Plain().List(ctx, folder) {
		if err != nil {
			return nil, err
		}
		found[info.Key] = &info
	}
	return func(ctx context.Context, key string) (*storage.Info, error) {
		if manifest.IsDocument(key) {
			return single(ctx, key)
		}
		return found[key], nil
	}, nil
}
