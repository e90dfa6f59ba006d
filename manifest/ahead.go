package manifest

import (
	"context"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// ReadAhead begins the reads of an owner that opens the history. It calls next with the newest version, which is
// empty if there is none, and is good only for reading further ahead.
func ReadAhead(ctx context.Context, store storage.Store, next func(context.Context, *Snapshot)) {
	storage.ReadAhead(ctx, func(ctx context.Context) { _, _ = store.Journal().Stat(ctx, publishedKey) })
	storage.ReadAhead(ctx, func(ctx context.Context) {
		h, err := historyIn(store, Format)
		if err != nil {
			return
		}
		head, _ := h.Head(ctx)
		if head == nil {
			head = h.Empty()
		}
		storage.ReadAhead(ctx, func(ctx context.Context) { _ = h.LoadLendings(ctx) })
		for _, root := range []*stored.PageRef{head.Documents, head.Objects, head.Sessions, head.Lines} {
			if root != nil {
				storage.ReadAhead(ctx, func(ctx context.Context) { _, _ = head.page(ctx, root) })
			}
		}
		next(ctx, head)
	})
}

// LoadRoots reads the first pages of the tables that a commit changes ahead of their use, which would report any failure.
func (s *Snapshot) LoadRoots(ctx context.Context) {
	for _, root := range []*stored.PageRef{s.Objects, s.Lines} {
		if root != nil {
			_, _ = s.page(ctx, root)
		}
	}
}
