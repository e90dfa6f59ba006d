package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// Format is the version of the journal's layout that this code reads and writes.
	Format = 1

	formatKey  = "format"
	formatText = "zarrjournal format %d\n"
)

// CheckFormat returns fault.NotFound for a store without a journal, and refuses a newer format.
func CheckFormat(ctx context.Context, store storage.Store) error {
	data, err := store.Journal().ReadAll(ctx, formatKey)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Because(fault.NoJournal, nil, fault.NotFound.Errorf("%s has no journal, and so no versions", store.Location()))
	}
	if err != nil {
		return err
	}
	name := store.Journal().Name(formatKey)
	var format int
	if _, err := fmt.Sscanf(string(data), formatText, &format); err != nil || format < 1 {
		return fault.Damaged.Errorf("%s names no format that this zarrjournal knows; it should read %q", name, fmt.Sprintf(formatText, Format))
	}
	if format > Format {
		return fault.Unsupported.Errorf("%s says format %d, which is newer than format %d of this zarrjournal: upgrade it", name, format, Format)
	}
	return nil
}

// WriteFormat gives a new journal its format file.
func WriteFormat(ctx context.Context, store storage.Store) error {
	return store.Replace(ctx, formatKey, fmt.Appendf(nil, formatText, Format), storage.Readers)
}

// JournalStamp returns what Manifest.JournalStamp is to be compared with.
func (h *History) JournalStamp(ctx context.Context) (string, error) {
	info, err := h.store.Journal().Stat(ctx, formatKey)
	return info.Stamp, err
}
