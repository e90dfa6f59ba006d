package bucket

import (
	"context"
	"fmt"
	"strings"

	"github.com/zarrjournal/zarrjournal/storage"
)

// tablesFolder has files that are stored before anything refers to them, and never change.
const tablesFolder = "tables/"

// share makes a read of a key or a prefix as [storage.ShareReads] allows, and after any put of that key that is
// under way. kind tells it from the other reads of that key.
func share[T any](ctx context.Context, s *service, kind any, key string, send func(context.Context) (T, error)) (T, error) {
	if storage.BehindOf(ctx).Await(key); !storage.SharesReads(ctx) {
		return send(ctx)
	}
	inner, inJournal := strings.CutPrefix(key, s.journalPrefix)
	answer, err := storage.Share(ctx, storage.Read{
		Name: fmt.Sprint(kind, " ", key), Lasting: !inJournal || strings.HasPrefix(inner, tablesFolder),
		Send: func(ctx context.Context) (any, error) { return send(ctx) },
	})
	return answer.(T), err
}
