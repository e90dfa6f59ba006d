package plainview

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Contents are identity, and a stamp only says where to look. A plain file with a new stamp is read, and
// if it has the same bytes, the new stamp is learned so that it is not read again.

// holds reports whether a plain file has an object's contents. Nil stands for no file, and for no object.
func (k *Keeper) holds(ctx context.Context, object *stored.Object, now *storage.Info) (bool, error) {
	same, restamped, err := k.compare(ctx, object, now)
	if restamped != nil {
		err = k.history.Learn(ctx, object, restamped)
	}
	return same, err
}

// isEdit reports whether another tool has changed what a key means.
func (k *Keeper) isEdit(ctx context.Context, e *edit) (bool, error) {
	same, restamped, err := k.compare(ctx, e.entry.GetObject(), e.now)
	if restamped == nil {
		return !same && err == nil, err
	}
	// A script that makes an array afresh writes the same metadata as before.
	if path, name := catalog.Split(e.key); isNodeDocument(name) {
		if e.rewritten, err = k.hasLostAllData(ctx, path); e.rewritten || err != nil {
			return e.rewritten, err
		}
	}
	return false, k.history.Learn(ctx, e.entry.Object, restamped)
}

func isNodeDocument(name string) bool {
	return name == zarr.V3Document || name == zarr.V2Array || name == zarr.V2Group
}

// hasLostAllData reports whether data was published below a path, and none of it is still there.
func (k *Keeper) hasLostAllData(ctx context.Context, path string) (lost bool, _ error) {
	for row, err := range k.Published().ObjectTable().Scan(ctx, catalog.Prefix(path), "") {
		if err != nil {
			return false, err
		}
		if row.Value.Object == nil {
			continue
		}
		now, err := k.findPlain(ctx, row.Key)
		if err != nil {
			return false, err
		}
		if kept, err := k.holds(ctx, row.Value.Object, now); kept || err != nil {
			return false, err
		}
		lost = true
	}
	return lost, nil
}

// compare reports whether a plain file has an object's contents. If it has had to read the file to tell
// that it does, it also returns the file's stamp and checksums.
func (k *Keeper) compare(ctx context.Context, object *stored.Object, now *storage.Info) (same bool, restamped *stored.Object, err error) {
	if same, err = k.history.IsStamped(ctx, object, now); same || err != nil || object == nil || now == nil || object.Size != now.Size {
		return same, nil, err
	}
	if same, err = k.medium.hidesStamp(ctx, object, *now); same || err != nil {
		return same, nil, err
	}
	known, err := k.checksumsOf(ctx, object)
	if known == nil {
		return false, nil, err
	}
	read, err := manifest.ReadChecksums(ctx, k.store.Plain(), now.Key)
	if err != nil || read == nil || read.Size != known.Size || !slices.Equal(read.Checksums, known.Checksums) {
		return false, nil, err
	}
	return true, read, nil
}

// checksumsOf returns an object with its checksums, or nil if no untouched file is left to take them from.
func (k *Keeper) checksumsOf(ctx context.Context, object *stored.Object) (*stored.Object, error) {
	known, err := k.history.WithChecksums(ctx, object)
	if err != nil {
		return nil, err
	}
	if manifest.IsChecked(known) {
		return known, nil
	}
	kept, err := k.history.FindKept(ctx, object)
	if err != nil || !manifest.Stamped(object, kept) {
		return nil, err
	}
	return manifest.ReadChecksums(ctx, k.store.Journal(), kept.Key)
}
