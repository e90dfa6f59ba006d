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
