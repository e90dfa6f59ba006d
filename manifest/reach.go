package manifest

import (
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Reach walks versions, visiting each page that they share once. It is not safe for concurrent use.
type Reach struct {
	pages map[pageID]bool
	// Files holds the journal keys of the files that were reached.
	Files map[string]bool
	// Holders holds the keys of those among them that derived objects need.
	Holders map[string]bool
	derived map[string]bool // by id
}

// NewReach returns a walk that has visited nothing.
func NewReach() *Reach {
	return &Reach{pages: map[pageID]bool{}, Files: map[string]bool{}, Holders: map[string]bool{}, derived: map[string]bool{}}
}

// AddVersion adds a version's tables and objects to Files. Only the owner may call it.
func (r *Reach) AddVersion(ctx context.Context, history *History, number uint64) error {
	version, err := history.Load(ctx, number)
	if err != nil {
		return err
	}
	err = r.Walk(ctx, version, func(_ string, entry *stored.Entry) error { return r.addObject(ctx, version, entry.Object) })
	if version.Collected && errors.Is(err, fault.NotFound) {
		return nil // a replaced owner tagged it too late, and its caller was told so
	}
	return err
}

// addObject adds an object's file or, if it is derived, those that it is put together from.
func (r *Reach) addObject(ctx context.Context, s *Snapshot, object *stored.Object) error {
	if object == nil || r.derived[string(object.Id)] {
		return nil
	}
	file, err := s.derive(ctx, s.newestKnown(), object)
	if file == nil {
		r.Files[ObjectKey(object)] = true
		return err
	}
	r.derived[string(object.Id)] = true
	for _, part := range file.spans {
		if part.source == laterObject {
			r.Files[ObjectKey(file.holder)], r.Holders[ObjectKey(file.holder)] = true, true
		} else {
			file.versions = append(file.versions, part.source)
		}
	}
	for _, version := range file.versions {
		root, err := s.history.differencesOf(ctx, version)
		if err == nil {
			err = r.walk(ctx, s, root, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Walk calls visit for the entries of a version in pages not yet visited. It reads past the cache.
func (r *Reach) Walk(ctx context.Context, s *Snapshot, visit func(key string, entry *stored.Entry) error) error {
	for _, root := range []*stored.PageRef{s.Documents, s.Objects} {
		if err := r.walk(ctx, s, root, visit); err != nil {
			return err
		}
	}
	for _, root := range []*stored.PageRef{s.Sessions, s.WriteKeys, s.Lines} {
		if err := r.walk(ctx, s, root, nil); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reach) walk(ctx context.Context, s *Snapshot, ref *stored.PageRef, visit func(string, *stored.Entry) error) error {
	if ref == nil || r.pages[idOf(ref)] {
		return ctx.Err()
	}
	r.pages[idOf(ref)], r.Files[tableKey(ref.File)] = true, true
	page, err := s.readPage(ctx, ref)
	for slot := 0; err == nil && slot < len(page.Keys); slot++ {
		switch it := itemAt(page, slot); {
		case it.child != nil:
			err = r.walk(ctx, s, it.child, visit)
		case visit != nil:
			var entry *stored.Entry
			if entry, err = decode[*stored.Entry](it); err == nil {
				err = visit(string(it.key), entry)
			}
		}
	}
	return err
}
