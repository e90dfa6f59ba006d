package compactor

import (
	"context"
	"hash/maphash"
	"path"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// listings tells whether the objects that parts have stored are still there. In a bucket it lists each of their folders
// once, which takes a request for a thousand objects, and keeps eight bytes for each. The zero value is ready.
type listings struct {
	folders sync.Map // of func() ([]uint64, error), which returns sorted fingerprints
}

var fingerprintSeed = maphash.MakeSeed()

func fingerprint(key string, size int64, stamp string) uint64 {
	return maphash.Comparable(fingerprintSeed, storage.Info{Key: key, Size: size, Stamp: stamp})
}

func (l *listings) has(ctx context.Context, store storage.Store, object *stored.Object) (bool, error) {
	key := manifest.ObjectKey(object)
	if store.Traits().Medium == storage.InBucket {
		list, _ := l.folders.LoadOrStore(path.Dir(key), sync.OnceValues(func() (found []uint64, _ error) {
			for file, err := range store.Journal().List(ctx, path.Dir(key)) {
				if err != nil {
					return nil, err
				}
				found = append(found, fingerprint(file.Key, file.Size, file.Stamp))
			}
			slices.Sort(found)
			return found, nil
		}))
		listed, err := list.(func() ([]uint64, error))()
		if _, found := slices.BinarySearch(listed, fingerprint(key, object.Size, object.Stamp)); found || err != nil {
			return found, err
		}
	}
	// A listing may not show the stamp.
	kept, err := storage.Find(ctx, store.Journal(), key)
	return manifest.Stamped(object, kept), err
}
