package manifest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// KeyedEntry is a key of the store with its entry.
type KeyedEntry = Row[*stored.Entry]

// EntryChange is a key whose entry differs between two versions.
type EntryChange = Change[*stored.Entry]

// SameObject reports whether two entries refer to one object, or both to none.
func SameObject(a, b *stored.Entry) bool {
	return bytes.Equal(a.GetObject().GetId(), b.GetObject().GetId())
}

// Stamped reports whether a file has an object's size and stamp. Nil stands for no file, and for no object.
func Stamped(object *stored.Object, file *storage.Info) bool {
	if object == nil || file == nil {
		return object == nil && file == nil
	}
	return file.Matches(object.Size, object.Stamp)
}

// Entries yields, in order, the entries whose keys start with prefix.
func (s *Snapshot) Entries(ctx context.Context, prefix string) iter.Seq2[KeyedEntry, error] {
	key := func(row KeyedEntry) string { return row.Key }
	return func(yield func(KeyedEntry, error) bool) {
		for pair, err := range sorted.Join(s.ObjectTable().Scan(ctx, prefix, ""), key, s.DocumentTable().Scan(ctx, prefix, ""), key) {
			if pair.InB {
				pair.A = pair.B
			}
			if !yield(pair.A, err) {
				return
			}
		}
	}
}

// UseObject gives use the checked contents of the object that the version holds under a key.
func (s *Snapshot) UseObject(ctx context.Context, key string, object *stored.Object, use func(io.WriterTo) error) error {
	reader, err := s.OpenObject(ctx, key, object)
	if err == nil {
		defer reader.Close()
		err = use(reader)
	}
	if err != nil {
		return fmt.Errorf("%s of version %d: %w", key, s.Version, err)
	}
	return nil
}

// CheckObject reads all of an object, and returns it with its checksums. If it had none and learn is set,
// they are recorded, which only the owner may ask for.
func (s *Snapshot) CheckObject(ctx context.Context, key string, object *stored.Object, learn bool) (read *stored.Object, _ error) {
	err := s.UseObject(ctx, key, object, func(contents io.WriterTo) (err error) {
		read, err = Checksums(contents)
		return err
	})
	if err != nil {
		return nil, err
	}
	if read.Id, read.Stamp = object.Id, object.Stamp; !learn || IsChecked(object) {
		return read, nil
	}
	// Opening it again shows, by its stamp, that it did not change while it was read.
	if err := s.UseObject(ctx, key, object, func(io.WriterTo) error { return nil }); err != nil {
		return nil, err
	}
	return read, s.history.Learn(ctx, object, read)
}

// CheckKept fails unless an object that is not derived is in the journal, fit to be published again.
func (s *Snapshot) CheckKept(ctx context.Context, key string, object *stored.Object) error {
	if object == nil {
		return nil
	}
	kept, err := s.history.FindKept(ctx, object)
	if err != nil {
		return err
	}
	if kept == nil {
		return fault.Damaged.Errorf("%s of version %d is gone: another tool replaced its only copy", key, s.Version)
	}
	// Where nothing can write to the journal's files, a new stamp only means that the file is a copy.
	if Stamped(object, kept) || kept.Size == object.Size && !s.history.store.Traits().SharesFiles {
		return nil
	}
	_, err = s.CheckObject(ctx, key, object, false)
	return err
}

// ReadChecksums reads a file, and returns it as an object without an id, or nil if it is absent.
func ReadChecksums(ctx context.Context, area storage.Area, key string) (*stored.Object, error) {
	file, err := area.Open(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	object, err := Checksums(Contents{File: file, Size: file.Info().Size})
	if err == nil {
		object.Stamp = file.Info().Stamp
	}
	return object, err
}
