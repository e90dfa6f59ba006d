package manifest

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// CheckEarly reads an object that a write has stored, and that no version has yet. It returns the file's stamp,
// which differs from the object's if the store was copied since.
func (h *History) CheckEarly(ctx context.Context, object *stored.Object) (stamp string, _ error) {
	key := ObjectKey(object)
	read, err := ReadChecksums(ctx, h.store.Journal(), key)
	if err == nil && (read.GetSize() != object.Size || !slices.Equal(read.GetChecksums(), object.Checksums)) {
		err = fault.Because(fault.LogDamaged, nil,
			fault.Damaged.Errorf("%s, which holds a chunk of a waiting write, is damaged or missing", h.store.Journal().Name(key)))
	}
	return read.GetStamp(), err
}

// AdoptEarly returns such an object as the next version is to have it. It reads the file only if its stamp has changed.
func (s *Snapshot) AdoptEarly(ctx context.Context, object *stored.Object) (*stored.Object, error) {
	adopted := &stored.Object{Id: object.Id, Size: object.Size, Checksums: object.Checksums, Stamp: object.Stamp, FirstVersion: s.Version + 1}
	file, err := storage.Find(ctx, s.history.store.Journal(), ObjectKey(object))
	if err == nil && !Stamped(object, file) {
		adopted.Stamp, err = s.history.CheckEarly(ctx, object)
	}
	return adopted, err
}
