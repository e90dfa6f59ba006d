package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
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

// PublishedRecord is the owner's way to change what [History.Published] returns. If a replaced owner could set the
// number back, the next owner would publish again, and undo or contest the edits that other tools have made since.
// Its methods must not overlap.
type PublishedRecord struct {
	head      *Snapshot
	publisher storage.Publisher
	// seen is the file as this owner last found or wrote it.
	seen *storage.Info
}

// PublishedRecord returns the record of this version's journal, to be written through the owner's publisher.
func (s *Snapshot) PublishedRecord(publisher storage.Publisher) *PublishedRecord {
	return &PublishedRecord{head: s, publisher: publisher}
}

// Read is [History.Published]. The owner must check its claim between this and [PublishedRecord.Set].
func (r *PublishedRecord) Read(ctx context.Context) (version uint64, err error) {
	h := r.head.history
	err = parallel.Together(
		func() (err error) { r.seen, err = storage.Find(ctx, h.store.Journal(), publishedKey); return err },
		func() (err error) { version, err = h.Published(ctx); return err })
	return version, err
}

// Set records that the plain view durably holds a version.
func (r *PublishedRecord) Set(ctx context.Context, version uint64) error {
	seen, err := r.publisher.Record(ctx, publishedKey, checksum.Seal(fmt.Appendln(nil, version, r.head.JournalId)), r.seen)
	if err == nil {
		r.seen = seen
	}
	return err
}
