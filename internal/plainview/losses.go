package plainview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// losses are the versions that edits have taken chunks from, until a compaction has reported them.
type losses struct {
	mu       sync.Mutex
	versions []uint64
}

// TakeLosses returns the versions that have lost a chunk to an edit since the last call, oldest first.
func (k *Keeper) TakeLosses() []uint64 {
	k.losses.mu.Lock()
	defer k.losses.mu.Unlock()
	versions := slices.Compact(slices.Sorted(slices.Values(k.losses.versions)))
	k.losses.versions = nil
	return versions
}

// noteLosses finds the edits that destroyed the only copy of a chunk, and names the versions that had it in a draft's message.
func (k *Keeper) noteLosses(ctx context.Context, draft *manifest.Draft, edits []*edit) error {
	var mu sync.Mutex
	head, lost := k.head(), map[string]string{} // keys by line
	err := parallel.Each(ctx, k.store.Traits().Parallel, parallel.Over(slices.Values(edits)), func(ctx context.Context, e *edit) error {
		if manifest.IsDocument(e.key) {
			return nil
		}
		if err := head.CheckKept(ctx, e.key, e.entry.GetObject()); !errors.Is(err, fault.Damaged) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		lost[manifest.LineOf(e.entry.Object)] = e.key
		return nil
	})
	if err != nil || len(lost) == 0 {
		return err
	}
	versions, err := k.versionsWith(ctx, lost)
	if err != nil && !errors.Is(err, fault.Damaged) { // damage in an old version must not keep the edit out
		return err
	}
	first := slices.Min(slices.Collect(maps.Values(lost)))
	loss := fmt.Sprintf("another tool destroyed the only copy of %s (%s in all), in %s %s",
		first, english.Plural(len(lost), "chunk", ""), english.PluralWord(len(versions), "version", ""), manifest.SpellVersions(versions))
	draft.Message = strings.TrimPrefix(draft.Message+"; "+loss, "; ")
	k.losses.mu.Lock()
	defer k.losses.mu.Unlock()
	k.losses.versions = append(k.losses.versions, versions...)
	return nil
}

// versionsWith returns the versions that need any of some objects of the newest, at the cost of what they changed.
// It is given the objects' keys by their lines.
func (k *Keeper) versionsWith(ctx context.Context, lines map[string]string) (versions []uint64, _ error) {
	count := func(entry *stored.Entry) (int, error) {
		if _, found := lines[manifest.LineOf(entry.GetObject())]; !found {
			return 0, nil
		}
		if holder, err := k.head().HolderOf(ctx, entry.Object); holder == nil {
			return 1, err
		}
		if holder, err := k.head().NeedsHolder(ctx, entry.Object); holder == nil {
			return 0, err
		}
		return 1, nil
	}
	later, held := k.head(), len(lines)
	for number := later.Version + 1; number > 0; number-- {
		version, err := k.history.Load(ctx, number-1)
		if errors.Is(err, fault.NotFound) {
			continue
		} else if err != nil {
			return versions, err
		}
		for ch, err := range later.ObjectTable().Diff(ctx, version.ObjectTable()) {
			if err != nil {
				return versions, err
			}
			gained, err := count(ch.New)
			dropped, droppedErr := count(ch.Old)
			if err := cmp.Or(err, droppedErr); err != nil {
				return versions, err
			}
			held += gained - dropped
		}
		if later = version; held > 0 {
			versions = append(versions, version.Version)
		}
	}
	return versions, nil
}
