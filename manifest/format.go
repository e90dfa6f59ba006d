package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// Format is the version of the journal's layout that this code writes. It reads all earlier ones too.
	Format = 2

	formatKey  = storage.FormatKey
	formatText = "zarrjournal format %d\n"
)

// knownFeatures are the required features of a version that this code understands.
var knownFeatures = []string{rekeyedObjects}

// CheckFormat returns fault.NotFound for a store without a journal, and refuses a newer format.
func CheckFormat(ctx context.Context, store storage.Store) error {
	_, err := ReadFormat(ctx, store)
	return err
}

// ReadFormat is [CheckFormat] that returns the journal's format.
func ReadFormat(ctx context.Context, store storage.Store) (format int, _ error) {
	data, err := store.Journal().ReadAll(ctx, formatKey)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, fault.Because(fault.NoJournal, nil, fault.NotFound.Errorf("%s has no journal, and so no versions", store.Location()))
	}
	if err != nil {
		return 0, err
	}
	name := store.Journal().Name(formatKey)
	if _, err := fmt.Sscanf(string(data), formatText, &format); err != nil || format < 1 {
		return 0, fault.Damaged.Errorf("%s names no format that this zarrjournal knows; it should read %q", name, fmt.Sprintf(formatText, Format))
	}
	if format > Format {
		return 0, fault.Unsupported.Errorf("%s says format %d, which is newer than format %d of this zarrjournal: upgrade it", name, format, Format)
	}
	return format, nil
}

// WriteFormat gives a journal the present format. Earlier releases refuse it from then on.
func WriteFormat(ctx context.Context, store storage.Store) error {
	return store.Replace(ctx, formatKey, fmt.Appendf(nil, formatText, Format), storage.Readers)
}

// Format returns the journal's format when the history was opened.
func (h *History) Format() int { return h.format }

// JournalStamp returns a value that changes when the journal is copied or touched.
func (h *History) JournalStamp(ctx context.Context) (string, error) {
	info, err := h.store.Journal().Stat(ctx, formatKey)
	return info.Stamp, err
}

func checkFeatures(record *stored.Manifest) error {
	for _, feature := range record.Features {
		if !slices.Contains(knownFeatures, feature) {
			return fault.Unsupported.Errorf("version %d needs the feature %q, which this zarrjournal lacks: upgrade it", record.Version, feature)
		}
	}
	return nil
}
