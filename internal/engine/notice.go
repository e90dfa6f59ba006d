package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Notice takes in other tools' edits to some keys, and to all below some paths. It costs a stat for
// each key that has none. It fails for a node that was replaced while writes were waiting for it.
func (e *Engine) Notice(ctx context.Context, keys, paths []string) error {
	documents := e.journal.Catalog()
	keys, paths, _ = e.plain.SplitUnpublished(ctx, documents, keys, paths)
	return e.noticeEvery(ctx, documents, keys, paths)
}

// noticeEvery is Notice that also looks in unpublished nodes.
func (e *Engine) noticeEvery(ctx context.Context, documents *catalog.Catalog, keys, paths []string) error {
	// It looks before it waits for the turn, which a long compaction may have.
	edited, err := e.plain.EditedPaths(ctx, documents, keys, paths)
	if err == nil && len(edited) > 0 {
		err = e.takeInTurn(ctx, edited...)
	}
	if err != nil {
		return err
	}
	return e.plain.RefuseContested(keys)
}

// NoticeAll is Notice for the whole store, which it lists.
func (e *Engine) NoticeAll(ctx context.Context) error {
	removed, err := e.plain.NoteRemoval(ctx)
	if err != nil {
		return err
	}
	// A conflict ends if the other tool has undone its edit.
	if removed || len(e.plain.Conflicts()) > 0 {
		return e.takeInTurn(ctx, "")
	}
	if err := e.noticeEvery(ctx, e.journal.Catalog(), nil, []string{""}); err != nil {
		return err
	}
	// New stamps are worth keeping, or the next owner would read all those files again. A full disk may refuse them.
	if err := e.history.SaveLearned(ctx); err != nil && fault.KindOf(err) != fault.NoSpace {
		return err
	}
	return nil
}

// noticeLateRequests is Notice for the keys that a replaced owner may have changed since, which undoes those changes.
func (e *Engine) noticeLateRequests(ctx context.Context) error {
	if e.claim.FollowsOrderly() {
		return nil
	}
	keys, err := e.plain.ExposedKeys(ctx)
	if err != nil || len(keys) == 0 {
		return err
	}
	// A conflict is for the compaction to report or resolve.
	if err := e.Notice(ctx, keys, nil); !errors.Is(err, fault.Conflict) {
		return err
	}
	return nil
}

// NoticeNode is Notice for the metadata at a path.
func (e *Engine) NoticeNode(ctx context.Context, path string) error {
	if path == "" {
		if removed, err := e.plain.NoteRemoval(ctx); err != nil {
			return err
		} else if removed {
			return e.takeInTurn(ctx, "")
		}
	}
	var keys []string
	for _, name := range []string{zarr.V3Document, zarr.V2Array, zarr.V2Group, zarr.V2Attributes} {
		keys = append(keys, catalog.Prefix(path)+name)
	}
	return e.Notice(ctx, keys, nil)
}

// NoticeChildren is Notice for the nodes directly in a group: those that have come or gone.
func (e *Engine) NoticeChildren(ctx context.Context, path string, known []string) error {
	if _, visible, _ := e.plain.SplitUnpublished(ctx, e.journal.Catalog(), nil, []string{path}); len(visible) == 0 {
		return nil
	}
	keys, paths, err := e.plain.ComeOrGone(ctx, path, known)
	if err != nil {
		return err
	}
	return e.Notice(ctx, keys, paths)
}

// noticeTouched is Notice for what writes are about to change, so that earlier edits come first in the order.
func (e *Engine) noticeTouched(ctx context.Context, touched journal.Touched) error {
	e.countTouched(touched.Keys)
	if err := e.guard(touched.Keys); err != nil {
		return err
	}
	keys, paths := e.plain.WidenToNewNodes(ctx, touched.Keys, touched.Paths)
	for _, wide := range touched.Arrays {
		if array, _ := e.journal.Catalog().ArrayAt(wide.Path); array != nil {
			e.touchedBytes.Add(wide.Chunks * merge.ChunkBytes(array))
		}
		paths = append(paths, wide.Path)
	}
	if e.history.WouldPreload(len(keys)) {
		var preloading sync.WaitGroup
		defer preloading.Wait()
		for _, key := range keys {
			preloading.Go(func() { e.Head().Preload(ctx, key) })
		}
	}
	return cmp.Or(e.Notice(ctx, keys, paths), e.plain.RefuseContested(touched.Keys))
}

func (e *Engine) countTouched(keys []string) {
	var last *catalog.Array
	var size int64
	for _, key := range keys {
		if array := e.journal.Catalog().ArrayAbove(key); array != nil && array.Chunks != nil && !manifest.IsDocument(key) {
			if array != last {
				last, size = array, merge.ChunkBytes(array)
			}
			e.touchedBytes.Add(size)
		}
	}
}

// guard closes the journal to whoever may not read the folders that data is about to be logged for.
func (e *Engine) guard(keys []string) error {
	guarded := map[string]bool{}
	for _, key := range keys {
		if folder := plainview.ScopeOf(e.journal.Catalog(), key); !guarded[folder] {
			if err := storage.Guard(e.store, folder); err != nil {
				return err
			}
			guarded[folder] = true
		}
	}
	return nil
}

// takeInTurn is takeIn for a caller that does not have the turn.
func (e *Engine) takeInTurn(ctx context.Context, paths ...string) error {
	return e.inTurn(ctx, func() error {
		_, err := e.takeIn(ctx, paths...)
		return err
	})
}

// takeIn makes a version of the edits below some paths that meet no waiting write, and remembers the
// others as conflicts. The caller has the turn.
func (e *Engine) takeIn(ctx context.Context, paths ...string) (*plainview.Findings, error) {
	found, err := e.plain.Find(ctx, paths...)
	if err == nil && !found.IsEmpty() {
		err = e.whilePaused(func() error {
			if err := e.judge(ctx, found); err != nil {
				return err
			}
			return e.commitEdits(ctx, found)
		})
	}
	if err != nil {
		return nil, err
	}
	err = found.Conclude(ctx)
	if found.HasContestedNodes() {
		e.journal.TouchAgain() // so that every write to those nodes is refused
	}
	return found, err
}

func (e *Engine) judge(ctx context.Context, found *plainview.Findings) error {
	view, err := e.journal.View()
	if err != nil {
		return err
	}
	defer view.Close()
	return found.Judge(ctx, &view.View, len(e.journal.KeptJobs()) > 0)
}

func (e *Engine) commitEdits(ctx context.Context, found *plainview.Findings) error {
	if !found.HasClean() {
		return nil
	}
	draft := e.Head().Next("edits", "")
	if err := found.RecordClean(ctx, draft); err != nil {
		return err
	}
	// The plain view holds the new version as far as it held the last.
	current := e.plain.IsCurrent()
	err := e.compactor.CommitEdits(ctx, draft)
	if err == nil && current {
		err = e.plain.SetPublished(ctx, e.Head())
	}
	if err != nil {
		return err
	}
	return e.oweChecksums(ctx, draft)
}
