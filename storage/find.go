package storage

import (
	"context"
	"errors"
	"io/fs"
)

// Find is [Area.Stat] that returns nil for an absent key.
func Find(ctx context.Context, area Area, key string) (*Info, error) {
	info, err := area.Stat(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &info, err
}

// HasFiles reports whether any key lies below a folder. Folders alone do not count, since other tools and
// replaced owners leave empty ones behind.
func HasFiles(ctx context.Context, area Area, folder string) (bool, error) {
	for _, err := range area.List(ctx, folder) {
		return err == nil, err
	}
	return false, nil
}
