package plainview

import (
	"context"
	"iter"
	"path"
	"strings"

	"github.com/zarrjournal/zarrjournal/manifest"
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

// isRemoved is never true, since a prefix has no existence apart from its keys.
func (bucket) isRemoved() bool { return false }

func (bucket) isFile() bool { return false }

func (bucket) begin(ctx context.Context, p *publication, resumed bool) error {
	if p.blind = !resumed; resumed {
		return p.rememberInterrupted(ctx)
	}
	return nil
}

// makeDurable has nothing to do, since an object is durable once it is visible.
func (bucket) makeDurable(context.Context, change, *storage.Info) error { return nil }

// lendable leaves out the keys that were edited, and those that a late request could still change.
func (b bucket) lendable(ctx context.Context, version *manifest.Snapshot) iter.Seq2[manifest.KeyedEntry, error] {
	return func(yield func(manifest.KeyedEntry, error) bool) {
		unfit := map[string]bool{}
		for e, err := range differences(ctx, version, "") {
			if err != nil {
				yield(manifest.KeyedEntry{}, err)
				return
			}
			unfit[e.key] = true
		}
		if err := b.markExposed(ctx, version, unfit); err != nil {
			yield(manifest.KeyedEntry{}, err)
			return
		}
		for row, err := range version.Entries(ctx, "") {
			if (err != nil || row.Value.Object != nil && !unfit[row.Key]) && !yield(row, err) {
				return
			}
		}
	}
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
