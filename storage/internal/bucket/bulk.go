package bucket

import (
	"context"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// BulkRemover is a [Driver] whose service deletes up to 1,000 keys with one request.
type BulkRemover interface {
	// RemoveAll fails unless all the keys are gone.
	RemoveAll(ctx context.Context, keys []string) error
}

// DeleteInBulk leaves the keys of a request that fails, whose own requests then show the cause.
func (s *store) DeleteInBulk(ctx context.Context, keys []string) (left []string) {
	driver, ok := s.Driver.(BulkRemover)
	if !ok || len(keys) <= Parallel || slices.ContainsFunc(keys, func(key string) bool { return storage.CheckKey(key) != nil }) {
		return keys
	}
	defer storage.OutdateReads(ctx)
	var mu sync.Mutex
	err := parallel.Each(ctx, Parallel, parallel.Over(slices.Chunk(keys, keysInPage)), func(ctx context.Context, batch []string) error {
		whole := make([]string, len(batch))
		for i, key := range batch {
			whole[i] = s.journal.prefix + key
		}
		if s.try(ctx, whole[0], 0, func(ctx context.Context) error { return driver.RemoveAll(ctx, whole) }) != nil {
			mu.Lock()
			defer mu.Unlock()
			left = append(left, batch...)
		}
		return nil
	})
	if err != nil {
		return keys
	}
	return left
}
