package client

import (
	"context"

	"github.com/zarrjournal/zarrjournal/proto/api"
)

// TagOption adjusts [Store.Tag].
type TagOption func(*tagging)

type tagging struct {
	noCopy   bool
	progress func(done, total uint64)
}

// NoCopy leaves the version's files shared with the plain view. A tool that overwrites a plain file in
// place then destroys that chunk in the tag.
func NoCopy() TagOption { return func(t *tagging) { t.noCopy = true } }

// CopyProgress has report called as bytes are copied, on the caller's goroutine.
func CopyProgress(report func(done, total uint64)) TagOption {
	return func(t *tagging) { t.progress = report }
}

// Tag names a version, keeps it from collection, and returns its number. An empty version means a new
// one with every acknowledged write. The version gets its own copy of the chunks that it shares with the plain view.
func (s *Store) Tag(ctx context.Context, name, version string, options ...TagOption) (uint64, error) {
	how := tagging{progress: func(_, _ uint64) {}}
	for _, option := range options {
		option(&how)
	}
	return s.tag(ctx, &api.TagRequest{Name: name, Version: version, NoCopy: how.noCopy}, how.progress)
}

// Untag removes a tag.
func (s *Store) Untag(ctx context.Context, name string) error {
	_, err := s.tag(ctx, &api.TagRequest{Name: name, Delete: true}, nil)
	return err
}

func (s *Store) tag(ctx context.Context, request *api.TagRequest, progress func(done, total uint64)) (uint64, error) {
	if err := checkText("tag", request.Name, request.Version); err != nil {
		return 0, err
	}
	return gather(ctx, s.link, request, api.JournalServiceClient.Tag, func(version *uint64, part *api.TagResponse) error {
		if *version = part.GetVersion(); part.Version == nil && progress != nil {
			progress(part.DoneBytes, part.TotalBytes)
		}
		return nil
	})
}
