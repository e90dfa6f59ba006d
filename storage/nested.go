package storage

import (
	"path/filepath"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// CheckOutermost refuses a folder that is a node of another store, whose journal it would know nothing of.
func CheckOutermost(fsys vfs.FS, store Store) error {
	if store.Traits().Medium != InFolder {
		return nil
	}
	location := store.Location()
	outer := location
	for outer != filepath.Dir(outer) && isNode(fsys, filepath.Dir(outer)) {
		outer = filepath.Dir(outer)
	}
	if outer == location {
		return nil
	}
	path, _ := filepath.Rel(outer, location)
	return fault.Invalid.Errorf("%s lies inside the Zarr store %s: open that one, and name %q as the path in it", location, outer, path)
}

func isNode(fsys vfs.FS, folder string) bool {
	for _, name := range []string{zarr.V3Document, zarr.V2Group, zarr.V2Array} {
		if _, err := fsys.Stat(filepath.Join(folder, name)); err == nil {
			return true
		}
	}
	return false
}
