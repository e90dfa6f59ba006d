package spool

import (
	"context"
	"strings"

	"github.com/zarrjournal/zarrjournal/storage"
)

// HasFrames reports whether the inbox holds any frame, and so perhaps a write that no version has. It only reads.
func HasFrames(ctx context.Context, store storage.Store) (bool, error) {
	for info, err := range store.Journal().List(ctx, inboxFolder) {
		if err != nil || strings.Contains(info.Key, "/"+framesFolder+"/") {
			return err == nil, err
		}
	}
	return false, nil
}

// frameFiles returns the names of all frames, as covers give them, in order.
func (s site) frameFiles(ctx context.Context) (files []string, _ error) {
	for file, err := range s.store.Journal().List(ctx, s.key(framesFolder)) {
		if err != nil {
			return nil, err
		}
		files = append(files, strings.TrimPrefix(file.Key, s.key(framesFolder, "")))
	}
	return files, nil
}
