package plainview

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Prepare readies a store to be claimed. It refuses a newer format and a folder that is not Zarr
// before it changes anything. fsys is the file system of a store in a folder.
func Prepare(ctx context.Context, store storage.Store, fsys vfs.FS) error {
	newJournal, err := Inspect(ctx, store, fsys)
	if err == nil {
		err = store.Init(ctx)
	}
	if err != nil || newJournal == nil {
		return err
	}
	return newJournal(ctx)
}

// Inspect is [Prepare] that leaves a bucket as it is, since a claim can do the rest beside its own requests.
// newJournal is nil unless the journal is still to be begun.
func Inspect(ctx context.Context, store storage.Store, fsys vfs.FS) (newJournal func(context.Context) error, _ error) {
	err := manifest.CheckFormat(ctx, store)
	isNew := errors.Is(err, fault.NotFound)
	if isNew {
		err = checkIsZarr(ctx, store, fsys)
	} else if err == nil {
		_, err = newKeeper(store, fsys).NoteRemoval(ctx)
	}
	switch {
	case err != nil:
		return nil, err
	case store.Traits().Medium == storage.InBucket && isNew:
		return func(ctx context.Context) error { return manifest.WriteFormat(ctx, store) }, nil
	case store.Traits().Medium == storage.InBucket:
		return nil, nil
	}
	if err := store.Init(ctx); err != nil || !isNew {
		return nil, err
	}
	// Another process may be doing the same. Writing the file again would look like a copy of the store.
	if err := manifest.CheckFormat(ctx, store); !errors.Is(err, fault.NotFound) {
		return nil, err
	}
	return nil, manifest.WriteFormat(ctx, store)
}

// ReadAhead begins the reads of [Inspect] and [Adopt]. It gives up on those for a new journal once it finds one.
func ReadAhead(ctx context.Context, store storage.Store) {
	storage.ReadAhead(ctx, func(ctx context.Context) {
		ifNew, needless := context.WithCancel(ctx)
		defer needless()
		_ = parallel.Together(
			func() error { _, err := store.Enclosing(ifNew); return err },
			func() error { _, err := store.Plain().Children(ifNew, ""); return err },
			func() error {
				if !errors.Is(manifest.CheckFormat(ctx, store), fault.NotFound) {
					needless()
					return nil
				}
				for range store.Plain().List(ctx, "") {
					break
				}
				return nil
			})
	})
}

func checkIsZarr(ctx context.Context, store storage.Store, fsys vfs.FS) error {
	location := store.Location()
	if newKeeper(store, fsys).medium.isFile() {
		return fault.Invalid.Errorf("%s is a file, not the folder of a Zarr store", location)
	}
	if err := storage.CheckOutermost(ctx, store); err != nil {
		return err
	}
	names, err := store.Plain().Children(ctx, "")
	if err != nil || slices.ContainsFunc(names, zarr.IsDocument) {
		return err
	}
	if err := storage.CheckFinished(location, names); err != nil {
		return err
	}
	// Some writers leave out the root's metadata, but then each folder is a node.
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			continue
		}
		var below []string
		if folder, ok := strings.CutSuffix(name, "/"); ok && !strings.HasSuffix(folder, ".zarr") {
			if used, err := storage.HasFiles(ctx, store.Plain(), folder); err != nil {
				return err
			} else if !used {
				continue
			}
			if below, err = store.Plain().Children(ctx, folder); err != nil {
				return err
			}
		}
		// The first owner may have begun to publish since the format was looked for.
		if !slices.ContainsFunc(below, zarr.IsDocument) && manifest.CheckFormat(storage.Afresh(ctx), store) != nil {
			return fault.Invalid.Errorf("%s is not a Zarr store: it holds %q, and no zarr.json, .zarray or .zgroup; name a store, or a new or empty folder",
				location, name)
		}
	}
	return nil
}
