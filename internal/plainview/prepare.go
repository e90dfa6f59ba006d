package plainview

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Prepare readies a store to be claimed. It refuses a newer format and a folder that is not Zarr
// before it changes anything. fsys is the file system of a store in a folder.
func Prepare(ctx context.Context, store storage.Store, fsys vfs.FS) error {
	err := manifest.CheckFormat(ctx, store)
	if err == nil {
		if _, err := newKeeper(store, fsys).NoteRemoval(ctx); err != nil {
			return err
		}
		return store.Init(ctx)
	}
	if !errors.Is(err, fault.NotFound) {
		return err
	}
	if err := checkIsZarr(ctx, store, fsys); err != nil {
		return err
	}
	if err := store.Init(ctx); err != nil {
		return err
	}
	// Another process may be doing the same. Writing the file again would look like a copy of the store.
	if err := manifest.CheckFormat(ctx, store); !errors.Is(err, fault.NotFound) {
		return err
	}
	return manifest.WriteFormat(ctx, store)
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
	// Some writers leave out the root's metadata, but then each folder is a node.
	for _, name := range names {
		if strings.HasPrefix(name, ".") {
			continue
		}
		var below []string
		if folder, ok := strings.CutSuffix(name, "/"); ok && !strings.HasSuffix(folder, ".zarr") {
			if below, err = store.Plain().Children(ctx, folder); err != nil {
				return err
			}
		}
		// The first owner may have begun to publish since the format was looked for.
		if !slices.ContainsFunc(below, zarr.IsDocument) && manifest.CheckFormat(ctx, store) != nil {
			return fault.Invalid.Errorf("%s is not a Zarr store: it holds %q, and no zarr.json, .zarray or .zgroup; name a store, or a new or empty folder",
				location, name)
		}
	}
	return nil
}
