package spool

import (
	"context"
	"path"

	"github.com/zarrjournal/zarrjournal/storage"
)

// HasFrames reports whether the inbox holds any frame, and so perhaps a write that no version has. It only reads.
func HasFrames(ctx context.Context, store storage.Store) (bool, error) {
	for info, err := range store.Journal().List(ctx, inboxFolder) {
		if err != nil || path.Base(path.Dir(info.Key)) == framesFolder {
			return err == nil, err
		}
	}
	return false, nil
}
