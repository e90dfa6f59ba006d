package compactor

import (
	"context"
	"path"
	"strings"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// An object store is listed for at least so many keys, unless their folder has far more.
	fewestListed = 16
	listedPerKey = 8
	listingPage  = 1000
)

// look tells what a plain key holds, or nil if it is absent.
type look func(ctx context.Context, key string) (*storage.Info, error)

// lookAt returns a look for some keys. One listing can save an object store a request for each.
func (c *Compactor) lookAt(ctx context.Context, keys []string) (look, error) {
	single := func(ctx context.Context, key string) (*storage.Info, error) { return stat(ctx, c.store.Plain(), key) }
	if c.store.Traits().Medium == storage.InFolder || len(keys) < fewestListed {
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
	for _, err := range entries(ctx, c.published.Load(), folder) {
		if spare--; err != nil || spare == 0 {
			return single, err
		}
	}
	found := map[string]*storage.Info{}
	for info, err := range c.store.Plain().List(ctx, folder) {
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
