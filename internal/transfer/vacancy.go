package transfer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
)

// CheckDestination fails unless a store lies apart from the source at some location, and is empty or holds an unfinished copy.
func CheckDestination(ctx context.Context, source string, store storage.Store) error {
	liesIn := func(inner, outer string) bool {
		return strings.HasPrefix(inner+"/", outer+"/") || strings.HasPrefix(inner+"/", outer+storage.JournalSuffix+"/")
	}
	switch {
	case liesIn(store.Location(), source):
		return fault.Invalid.Errorf("%s lies in the store itself: copy to another place", store.Location())
	case liesIn(source, store.Location()):
		return fault.Invalid.Errorf("%s holds the store itself: copy to another place", store.Location())
	}
	_, err := readNote(ctx, store)
	return err
}

func occupied(area storage.Area) error {
	return fault.Exists.Errorf("%s is not empty, and holds no unfinished copy to go on with: copy to a new or empty place", area.Name(""))
}

// checkScratchOnly fails if a store's journal folder holds anything that a copy has not put there.
func checkScratchOnly(ctx context.Context, store storage.Store) error {
	const probePrefix = "probe-" // what a bucket's Init leaves if it is killed
	ours := []string{scratchFolder + "/", storage.StageFolder + "/" + stagePrefix, probePrefix}
	for info, err := range store.Journal().List(ctx, "") {
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(ours, func(prefix string) bool { return strings.HasPrefix(info.Key, prefix) }) {
			return occupied(store.Journal())
		}
	}
	return nil
}

// checkEmpty fails if a store that has no note holds any key.
func checkEmpty(ctx context.Context, store storage.Store) error {
	for _, err := range store.Plain().List(ctx, "") {
		if err != nil {
			return err
		}
		// Another run may have begun meanwhile. Its note came before this key.
		if found, err := storage.Find(ctx, store.Plain(), noteKey); found != nil || err != nil {
			return err
		}
		return errors.Join(occupied(store.Plain()), removeLeftovers(ctx, store))
	}
	return nil
}

// removeLeftovers finishes for a run that was killed after it had removed its note.
func removeLeftovers(ctx context.Context, store storage.Store) error {
	names, err := store.Journal().Children(ctx, "")
	if err != nil || len(names) == 0 {
		return err
	}
	stages, err := store.Stages(ctx)
	if err != nil || !slices.Contains(names, scratchFolder+"/") && !slices.ContainsFunc(stages, isOurStage) {
		return err
	}
	stage := newStageName()
	if _, err := store.Stage(ctx, stage); err != nil {
		return err
	}
	return removeScratch(ctx, store, stage)
}

// removeScratch removes the journal folder, unless a run's stage was fenced or the folder has become a real journal.
func removeScratch(ctx context.Context, store storage.Store, stage string) error {
	err := store.RemoveJournal(ctx, storage.Removal{
		Stage: stage, Kept: []string{storage.StageFolder + "/" + stage},
		Confirm: func(ctx context.Context) error {
			stages, err := store.Stages(ctx)
			if err == nil && (!slices.Contains(stages, stage) || !errors.Is(manifest.CheckFormat(ctx, store), fault.NotFound)) {
				return storage.Fenced(store.Location())
			}
			return err
		},
	})
	if err != nil {
		return err
	}
	return store.Fence(ctx, stage)
}

// checkSpellings fails if a store that ignores case would take two nodes for one.
func checkSpellings(store storage.Store, documents map[string][]byte) error {
	if !store.Traits().IgnoresCase {
		return nil
	}
	spellings := map[string]string{}
	for key := range documents {
		folded := storage.FoldCase(key)
		if other, taken := spellings[folded]; taken {
			return fault.Exists.Errorf("%s ignores case, and would take %s and %s for one file: copy to another disk", store.Location(), key, other)
		}
		spellings[folded] = key
	}
	return nil
}
