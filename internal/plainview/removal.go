package plainview

import (
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

// removedKey records that the plain view's folder was found missing, since that leaves no other
// trace once it is made again, if nothing had been published to it.
const removedKey = "removed"

// NoteRemoval reports whether the plain view's folder is missing. If so, it records that and makes the folder again.
func (k *Keeper) NoteRemoval(ctx context.Context) (removed bool, _ error) {
	if !k.medium.isRemoved() {
		return false, nil
	}
	// If the journal is gone too, its owner must not bring either back.
	if err := manifest.CheckFormat(ctx, k.store); err != nil {
		return true, fault.Unavailable.Errorf("the store was removed with its journal: %s", err.Error())
	}
	if err := k.store.Replace(ctx, removedKey, nil, storage.Readers); err != nil {
		return true, err
	}
	return true, k.store.Init(ctx)
}

// WasRemoved reports whether a removal was noted, and has not been taken in yet.
func (k *Keeper) WasRemoved(ctx context.Context) (bool, error) {
	if !k.medium.canBeRemoved() {
		return false, nil
	}
	note, err := storage.Find(ctx, k.store.Journal(), removedKey)
	return note != nil && err == nil, err
}

func (k *Keeper) forgetRemoval(ctx context.Context) error {
	return errors.Join(k.store.Delete(ctx, removedKey), k.store.Sync(ctx))
}
