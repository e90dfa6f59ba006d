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
}

// NewReach returns a walk that has visited nothing.
func NewReach() *Reach { return &Reach{pages: map[pageID]bool{}, Files: map[string]bool{}} }

// AddVersion adds a version's tables and objects to Files.
func (r *Reach) AddVersion(ctx context.Context, history *History, number uint64) error {
	version, err := history.Load(ctx, number)
	if err != nil {
		return err
	}
	err = r.Walk(ctx, version, func(_ string, entry *stored.Entry) error {
		if entry.Object != nil {
			r.Files[ObjectKey(entry.Object)] = true
		}
		return nil
	})
	if version.Collected && errors.Is(err, fault.NotFound) {
		return nil // a replaced owner tagged it too late, and its caller was told so
	}
	return err
}

// Walk calls visit for the entries of a version in pages not yet visited. It reads past the cache.
func (r *Reach) Walk(ctx context.Context, s *Snapshot, visit func(key string, entry *stored.Entry) error) error {
	for _, root := range []*stored.PageRef{s.Documents, s.Objects} {
		if err := r.walk(ctx, s, root, visit); err != nil {
			return err
		}
	}
	for _, root := range []*stored.PageRef{s.Sessions, s.WriteKeys} {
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
