package history

import (
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
)

// Learning says how to read the adopted objects that have no checksums yet.
type Learning struct {
	// Copied says that the whole journal was copied or touched, so that a new stamp is no sign of an overwrite.
	Copied  bool
	Workers int
	// Yield, if set, is called before each object is read, and may wait for a better time.
	Yield func(context.Context) error
}

// LearnChecksums reads every object that lacks checksums, and records them. Only the owner may call it.
// It passes over what is damaged or collected, which is for verification to report.
func LearnChecksums(ctx context.Context, history *manifest.History, how Learning) error {
	w := newWalk()
	for version, err := range keptVersions(ctx, history) {
		if err == nil {
			err = parallel.Each(ctx, how.Workers, w.unseen(ctx, version), func(ctx context.Context, row manifest.KeyedEntry) error {
				return ignoreLost(learnObject(ctx, version, row, how))
			})
		}
		if ignoreLost(err) != nil {
			return err
		}
	}
	return nil
}

func ignoreLost(err error) error {
	if errors.Is(err, fault.Damaged) || errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

func learnObject(ctx context.Context, version *manifest.Snapshot, row manifest.KeyedEntry, how Learning) error {
	history := version.History()
	object, err := history.WithChecksums(ctx, row.Value.Object)
	if err != nil || manifest.IsChecked(object) {
		return err
	}
	if how.Yield != nil {
		if err := how.Yield(ctx); err != nil {
			return err
		}
	}
	if !how.Copied {
		_, err := version.CheckObject(ctx, row.Key, object, true)
		return err
	}
	read, err := manifest.ReadChecksums(ctx, history.Store().Journal(), manifest.ObjectKey(object))
	if err != nil || read.GetSize() != object.Size {
		return err
	}
	return history.Learn(ctx, object, read)
}
