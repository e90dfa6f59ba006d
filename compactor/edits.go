package compactor

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Notice takes in other tools' edits to some keys, and to all below some paths. It costs a stat for
// each key that has none. It fails for a node that was replaced while writes were waiting for it.
func (c *Compactor) Notice(ctx context.Context, keys, paths []string) error {
	suspects, err := c.suspects(ctx, keys)
	if err == nil && len(suspects)+len(paths) > 0 {
		err = c.noticeBelow(ctx, suspects, paths)
	}
	if err != nil {
		return err
	}
	return c.conflicts.refuse(keys)
}

// beforeWrite is Notice for keys that data is about to be logged for.
func (c *Compactor) beforeWrite(ctx context.Context, keys, paths []string) error {
	guarded := map[string]bool{}
	for _, key := range keys {
		if folder := scopeOf(c.journal.Catalog(), key); !guarded[folder] {
			if err := storage.Guard(c.store, folder); err != nil {
				return err
			}
			guarded[folder] = true
		}
	}
	return c.Notice(ctx, keys, paths)
}

func (c *Compactor) noticeBelow(ctx context.Context, suspects, paths []string) error {
	var scopes []string
	for _, key := range suspects {
		scopes = append(scopes, scopeOf(c.journal.Catalog(), key))
	}
	// Look before waiting for the turn, which a long compaction may have.
	edited, err := editedPaths(ctx, c.head.Load(), outermost(paths))
	if scopes = append(scopes, edited...); err != nil || len(scopes) == 0 {
		return err
	}
	return c.takeInTurn(ctx, scopes...)
}

// takeInTurn is takeIn for a caller that does not have the turn.
func (c *Compactor) takeInTurn(ctx context.Context, paths ...string) error {
	return c.inTurn(ctx, func() error {
		_, err := c.takeIn(ctx, paths...)
		return err
	})
}

// NoticeNode is Notice for the metadata at a path.
func (c *Compactor) NoticeNode(ctx context.Context, path string) error {
	if path == "" {
		if removed, err := noteRemoval(ctx, c.store, c.options.Journal.FS); err != nil {
			return err
		} else if removed {
			return c.takeInTurn(ctx, "")
		}
	}
	var keys []string
	for _, name := range []string{zarr.V3Document, zarr.V2Array, zarr.V2Group, zarr.V2Attributes} {
		keys = append(keys, catalog.Prefix(path)+name)
	}
	return c.Notice(ctx, keys, nil)
}

// NoticeChildren is Notice for the nodes directly in a group: those that have come or gone.
func (c *Compactor) NoticeChildren(ctx context.Context, path string, known []string) error {
	names, err := c.store.Plain().Children(ctx, path)
	if err != nil {
		return err
	}
	counts := map[string]int{}
	for _, name := range slices.Concat(names, known) {
		counts[name]++
	}
	var keys, paths []string
	for name, count := range counts {
		if child, isFolder := strings.CutSuffix(catalog.Prefix(path)+name, "/"); count == 1 && isFolder {
			paths = append(paths, child)
		} else if count == 1 {
			keys = append(keys, child)
		}
	}
	return c.Notice(ctx, keys, paths)
}

// suspects returns the keys whose plain files are not as the journal left them, and not known conflicts.
func (c *Compactor) suspects(ctx context.Context, keys []string) (suspects []string, _ error) {
	workers := 1 // a local stat is quicker than handing it over
	if traits := c.store.Traits(); traits.Medium == storage.InBucket || len(keys) > 256 {
		workers = min(traits.Parallel, len(keys))
	}
	// While a version is being published, a key is as the one before has it, or as this one does.
	published := c.published.Load()
	look, err := c.lookAt(ctx, keys)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = parallel.Each(ctx, workers, parallel.Over(slices.Values(keys)), func(ctx context.Context, key string) error {
		suspect, err := c.isSuspect(ctx, key, published, look)
		if suspect {
			mu.Lock()
			defer mu.Unlock()
			suspects = append(suspects, key)
		}
		return err
	})
	return suspects, err
}

func (c *Compactor) isSuspect(ctx context.Context, key string, published *manifest.Snapshot, look look) (bool, error) {
	now, err := look(ctx, key)
	if err != nil {
		return false, err
	}
	for _, version := range slices.Compact([]*manifest.Snapshot{published, c.head.Load()}) {
		if entry, err := version.Entry(ctx, key); err != nil || stamped(entry, now) {
			return false, err
		}
	}
	return !c.conflicts.knows(key, now), nil
}

// takeIn makes a version of the edits below some paths that meet no waiting write, and returns the
// others. The caller has the turn.
func (c *Compactor) takeIn(ctx context.Context, paths ...string) (*verdict, error) {
	stamp, err := c.history.JournalStamp(ctx)
	if err != nil {
		return nil, err
	}
	_, err = c.store.Journal().Stat(ctx, removedKey)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	v := &verdict{copied: stamp != c.head.Load().JournalStamp, removed: err == nil}
	if v.copied || v.removed {
		paths = []string{""}
	}
	edits, err := c.scan(ctx, v.copied, paths)
	if err == nil {
		edits, err = c.repairStale(ctx, edits)
	}
	if err != nil {
		return nil, err
	}
	if len(edits) > 0 || v.removed {
		err = c.whilePaused(func() error {
			if err := c.judge(ctx, v, edits); err != nil {
				return err
			}
			return c.commitEdits(ctx, v.clean, v.replaced, stamp)
		})
	}
	if err != nil {
		return nil, err
	}
	c.conflicts.replace(paths, v)
	if len(v.nodes) > 0 {
		c.journal.NoticeAgain()
	} else if v.removed {
		err = c.forgetRemoval(ctx)
	}
	return v, err
}

func (c *Compactor) forgetRemoval(ctx context.Context) error {
	return errors.Join(c.store.Delete(ctx, removedKey), c.store.Sync(ctx))
}

func (c *Compactor) commitEdits(ctx context.Context, edits []*edit, replaced map[string]bool, stamp string) error {
	if len(edits) == 0 {
		return nil
	}
	draft := c.head.Load().Next(c.claim.Epoch(), "edits", "")
	draft.JournalStamp = stamp
	if err := c.record(ctx, draft, parallel.Over(slices.Values(edits)), replaced); err != nil {
		return err
	}
	return c.swapUnseen(ctx, draft)
}
