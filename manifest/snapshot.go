package manifest

import (
	"context"
	"iter"
	"path"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Snapshot is one version.
type Snapshot struct {
	*stored.Manifest
	history *History
}

// History returns the history that the version belongs to.
func (s *Snapshot) History() *History { return s.history }

// BeganInFormat1 reports whether the journal has ever had format 1.
func (s *Snapshot) BeganInFormat1() bool { return s.Migrated || s.JournalStamp != "" }

// DocumentTable holds the metadata keys.
func (s *Snapshot) DocumentTable() Table[*stored.Entry] { return Table[*stored.Entry]{s, s.Documents} }

// ObjectTable holds all other keys.
func (s *Snapshot) ObjectTable() Table[*stored.Entry] { return Table[*stored.Entry]{s, s.Objects} }

// SessionTable holds the clients' sessions.
func (s *Snapshot) SessionTable() Table[*stored.Session] {
	return Table[*stored.Session]{s, s.Sessions}
}

// WriteKeyTable holds the outcomes of writes that had a key.
func (s *Snapshot) WriteKeyTable() Table[*api.Outcome] { return Table[*api.Outcome]{s, s.WriteKeys} }

// IsDocument reports whether a key holds Zarr metadata.
func IsDocument(key string) bool { return zarr.IsDocument(path.Base(key)) }

// Entry returns what the version holds under a key, or nil.
func (s *Snapshot) Entry(ctx context.Context, key string) (*stored.Entry, error) {
	if IsDocument(key) {
		return s.DocumentTable().Get(ctx, key)
	}
	return s.ObjectTable().Get(ctx, key)
}

// Changes yields the keys whose entries differ between two versions: chunks and other objects
// first, so that metadata never announces what is not there yet.
func Changes(ctx context.Context, from, to *Snapshot) iter.Seq2[Change[*stored.Entry], error] {
	return func(yield func(Change[*stored.Entry], error) bool) {
		for _, table := range []func(*Snapshot) Table[*stored.Entry]{(*Snapshot).ObjectTable, (*Snapshot).DocumentTable} {
			for change, err := range table(from).Diff(ctx, table(to)) {
				if !yield(change, err) {
					return
				}
			}
		}
	}
}

// missing explains a file that is gone: the version may have been collected since it was loaded.
func (s *Snapshot) missing(ctx context.Context, damage error) error {
	if collected, _ := s.history.isCollected(ctx, s.Manifest); collected {
		return collectedError(s.Version)
	}
	return damage
}
