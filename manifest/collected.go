package manifest

import (
	"context"
	"fmt"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// A manifest is never changed or deleted, or a paused committer could take its name. A collected version gets
// a tombstone instead. Its key names the journal, since a paused owner may wake after the store was made afresh.
const tombstonesFolder = "collected"

func tombstoneKey(record *stored.Manifest) string {
	return fmt.Sprintf("%s/%016x-%d", tombstonesFolder, record.JournalId, record.Version)
}

// MarkCollected gives a version its tombstone.
func (h *History) MarkCollected(ctx context.Context, record *stored.Manifest) error {
	return h.store.Replace(ctx, tombstoneKey(record), nil, storage.Readers)
}

func (h *History) isCollected(ctx context.Context, record *stored.Manifest) (bool, error) {
	if record.Collected { // Format 1 said so in the manifest.
		return true, nil
	}
	tombstone, err := storage.Find(ctx, h.store.Journal(), tombstoneKey(record))
	return tombstone != nil && err == nil, err
}

// tombstones returns the keys of all of them.
func (h *History) tombstones(ctx context.Context) (map[string]bool, error) {
	names, err := h.store.Journal().Children(ctx, tombstonesFolder)
	if err != nil {
		return nil, err
	}
	keys := map[string]bool{}
	for _, name := range names {
		keys[tombstonesFolder+"/"+name] = true
	}
	return keys, nil
}

func collectedError(version uint64) error {
	return fault.Because(fault.VersionCollected, nil, fault.NotFound.Errorf("version %d was collected", version))
}
