package manifest

import (
	"context"

	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Reach walks versions, visiting each page that they share once. It is not safe for concurrent use.
type Reach struct {
	pages map[pageID]bool
	// Files holds the journal keys of the files of pages that were reached.
	Files map[string]bool
}

// NewReach returns a walk that has visited nothing.
func NewReach() *Reach { return &Reach{pages: map[pageID]bool{}, Files: map[string]bool{}} }

// Walk calls visit for the entries of a version in pages not yet visited. It reads past the cache.
func (r *Reach) Walk(ctx context.Context, s *Snapshot, visit func(key string, entry *stored.Entry) error) error {
	for _, root := range []*stored.PageRef{s.Documents, s.Objects} {
		if err := r.walk(ctx, s, root, visit); err != nil {
			return err
		}
	}
	for _, root := range []*stored.PageRef{s.Sessions, s.WriteKeys, s.Checksums} {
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
