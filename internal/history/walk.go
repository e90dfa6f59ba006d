package history

import (
	"context"
	"errors"
	"iter"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// walk visits each object of some versions once.
type walk struct {
	reach *manifest.Reach
	seen  *manifest.IDSet
}

func newWalk() walk { return walk{manifest.NewReach(), new(manifest.IDSet)} }

// unseen yields the entries of a version whose objects no version before it in the walk has had.
func (w walk) unseen(ctx context.Context, version *manifest.Snapshot) iter.Seq2[manifest.KeyedEntry, error] {
	return func(yield func(manifest.KeyedEntry, error) bool) {
		stopped := errors.New("stopped")
		err := w.reach.Walk(ctx, version, func(key string, entry *stored.Entry) error {
			if id := entry.GetObject().GetId(); len(id) > 0 && w.seen.Add(id) && !yield(manifest.KeyedEntry{Key: key, Value: entry}, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(manifest.KeyedEntry{}, err)
		}
	}
}

// keptVersions yields the versions that are not collected, newest first. It goes on after a damaged one.
func keptVersions(ctx context.Context, history *manifest.History) iter.Seq2[*manifest.Snapshot, error] {
	return func(yield func(*manifest.Snapshot, error) bool) {
		for record, err := range history.Log(ctx) {
			var version *manifest.Snapshot
			if err == nil && !record.Collected {
				version, err = history.Load(ctx, record.Version)
			}
			// A version that is collected meanwhile is not damaged.
			if (version != nil || err != nil && !errors.Is(err, fault.NotFound)) && !yield(version, err) {
				return
			}
		}
	}
}
