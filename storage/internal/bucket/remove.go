package bucket

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// removalBatch is how many keys are listed before the removal is confirmed, and they are deleted.
const removalBatch = 1000

// RemoveJournal takes the manifests first, so that a crash leaves no version whose chunks are gone.
func (s *store) RemoveJournal(ctx context.Context, how storage.Removal) error {
	var listed []Object
	flush := func() error {
		defer func() { listed = nil }()
		if how.Confirm != nil {
			if err := how.Confirm(ctx); err != nil {
				return err
			}
		}
		return parallel.Each(ctx, Parallel, parallel.Over(slices.Values(listed)), s.removeListed)
	}
	for _, folder := range []string{"manifests/", ""} {
		err := s.journal.walk(ctx, s.journal.prefix+folder, func(found Object) error {
			if !slices.Contains(how.Kept, s.journal.infoOf(found).Key) {
				listed = append(listed, found)
			}
			if len(listed) < removalBatch {
				return nil
			}
			return flush()
		})
		if err == nil {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeListed leaves a key alone that has been stored again since, as a new journal does with some.
func (s *store) removeListed(ctx context.Context, listed Object) error {
	var err error
	if s.can().guardsDeletes && listed.Version != "" {
		err = s.remove(ctx, listed.Key, listed.Version)
	} else {
		// Nothing will hold this request back, so the key is looked at as late as it can be.
		var now Object
		if now, err = s.stat(ctx, listed.Key); err == nil && (listed.Version == "" || now.Version == listed.Version) {
			err = s.remove(ctx, listed.Key, "")
		}
	}
	if changed(err) {
		return nil
	}
	return err
}
