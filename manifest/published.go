package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/storage"
)

// publishedKey holds a version's number and its journal's id, which format 1 left out.
const publishedKey = "published"

func (h *History) readPublished(ctx context.Context) (version, journal uint64, _ error) {
	data, err := h.readSealed(ctx, publishedKey)
	if err != nil {
		return 0, 0, err
	}
	if count, _ := fmt.Sscan(string(data), &version, &journal); count == 0 {
		return 0, 0, h.damaged(publishedKey, "holds no version number")
	}
	return version, journal, nil
}

// Published returns the newest version that the plain view is known to hold in full.
func (h *History) Published(ctx context.Context) (uint64, error) {
	version, journal, err := h.readPublished(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil // The first version is the plain view as it was found.
	}
	if head := h.firstHead.Load(); head != nil && journal != 0 && journal != head.JournalId {
		return 0, h.damaged(publishedKey, "was written by the owner of an earlier journal")
	}
	return version, err
}

// SetPublished records that the plain view durably holds a version of this one's journal.
func (s *Snapshot) SetPublished(ctx context.Context, version uint64) error {
	return s.history.store.Replace(ctx, publishedKey, checksum.Seal(fmt.Appendln(nil, version, s.JournalId)), storage.Readers)
}
