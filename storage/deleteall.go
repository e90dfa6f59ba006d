package storage

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
)

// BulkDeleter is a [Store] that may be able to delete many keys of the journal with one request.
type BulkDeleter interface {
	// DeleteInBulk returns the keys that it has not deleted.
	DeleteInBulk(ctx context.Context, keys []string) (left []string)
}

// DeleteAll is [Store.Delete] for some keys, in no order.
func DeleteAll(ctx context.Context, store Store, keys []string) error {
	if bulk, ok := store.(BulkDeleter); ok {
		keys = bulk.DeleteInBulk(ctx, keys)
	}
	return parallel.Each(ctx, min(len(keys), store.Traits().Parallel), parallel.Over(slices.Values(keys)), store.Delete)
}
