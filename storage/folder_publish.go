package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/singleflight"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

type folderPublisher struct {
	*folderStore
	stage string
	count atomic.Uint64
	// making lets one goroutine at a time use a folder's temporary name.
	making singleflight.Group
}

func (p *folderPublisher) Publish(ctx context.Context, journalKey, plainKey string, _ *Info) error {
	return p.publish(ctx, journalKey, plainKey, true)
}

func (p *folderPublisher) PublishUnshared(ctx context.Context, journalKey, plainKey string, _ *Info) error {
	return p.publish(ctx, journalKey, plainKey, false)
}

func (p *folderPublisher) publish(ctx context.Context, journalKey, plainKey string, mayLink bool) error {
	if _, err := p.journal.pathOf(ctx, journalKey); err != nil {
		return err
	}
	target, err := p.plain.pathOf(ctx, plainKey)
	if err != nil {
		return err
	}
	if foreign, err := InJournal(ctx, p.plain, plainKey); foreign || err != nil {
		return err
	}
	return p.change(target, func(stage string) error {
		staged := p.unusedName(stage, "")
		moved, err := p.publishAs(ctx, staged, journalKey, target, mayLink)
		if !moved {
			_ = p.fs.Remove(staged)
		}
		return err
	})
}

// removeEmptyFolders removes a folder that holds only folders, as other tools leave when they delete chunks.
func (p *folderPublisher) removeEmptyFolders(folder string) error {
	entries, err := p.fs.ReadDir(folder)
	for _, entry := range entries {
		if err == nil && entry.IsDir() {
			err = p.removeEmptyFolders(folder + "/" + entry.Name())
		}
	}
	if err != nil {
		return err
	}
	return p.fs.Remove(folder + "/") // The slash keeps it from removing a file.
}

func (p *folderPublisher) publishAs(ctx context.Context, staged, journalKey, target string, mayLink bool) (moved bool, err error) {
	source := p.journal.Name(journalKey)
	old, err := p.fs.Stat(target)
	switch {
	case absent(err):
		old = nil
	case err != nil:
		return false, err
	case old.IsDir():
		if p.checkStage() != nil || p.removeEmptyFolders(target) != nil {
			return false, fault.Conflict.Errorf("cannot write the file %s, since a folder is in its place: move that away", target)
		}
		old = nil
	}
	if old != nil {
		info, err := lookUp(p.journal, source, p.fs.Stat)
		if err != nil {
			return false, err
		}
		if mayLink && vfs.SameFile(info, old) { // a rename between two links of one file would do nothing
			if now, err := p.plain.statNow(ctx, target); err == nil && vfs.SameFile(info, now) {
				return false, p.checkStage()
			} else if err != nil && !absent(err) {
				return false, err
			}
		}
		perm := info.Mode().Perm()
		if noMoreOpen(perm, vfs.Group(info), old) != perm && p.restrict(source, perm, old) != nil { // another user's file
			return p.publishDuplicate(ctx, p.copyFile, staged, journalKey, target, old)
		}
	}
	if !p.clones.missing.Load() {
		if moved, err := p.publishDuplicate(ctx, p.cloneFile, staged, journalKey, target, old); !errors.Is(err, errNoClone) {
			return moved, err
		}
	}
	if !mayLink {
		return p.publishDuplicate(ctx, p.copyFile, staged, journalKey, target, old)
	}
	_, err = lookUp(p.journal, source, func(source string) (struct{}, error) { return struct{}{}, p.hardLink(source, staged) })
	if linkRefused(err) {
		return p.publishDuplicate(ctx, p.copyFile, staged, journalKey, target, old)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) { // the name is new, so only a resent request finds it
		return false, err
	}
	return p.moveOut(staged, target)
}

func (p *folderPublisher) publishDuplicate(ctx context.Context, duplicate duplicator, staged, journalKey, target string, old fs.FileInfo) (moved bool, err error) {
	source, err := p.journal.open(ctx, journalKey)
	if err != nil {
		return false, err
	}
	defer source.Close()
	if err := duplicate(source, staged, p.permOfDuplicate(source)); err != nil {
		return false, err
	}
	if old != nil {
		// The duplicate is ours, so only a file system with fixed modes refuses.
		if err := p.restrict(staged, p.permissions().file(Readers)&source.opened.Mode(), old); err != nil && !chmodRefused(err) {
			return false, err
		}
	}
	return p.moveOut(staged, target)
}

// moveOut renames a staged file onto its plain key.
func (p *folderPublisher) moveOut(staged, target string) (moved bool, err error) {
	p.awaitLaterTime(path.Dir(staged))
	err = p.inPlainFolder(path.Dir(target), func() error {
		err := p.fs.Rename(staged, target)
		if !absent(err) {
			return err
		}
		if _, statErr := p.fs.Stat(staged); absent(statErr) {
			// Unless the stage is gone, only the reply was lost.
			if err = p.checkStage(); err == nil {
				_, err = p.fs.Stat(target)
			}
		}
		return err
	})
	return err == nil, err
}

// inPlainFolder runs create, which adds to a plain folder, and makes that folder if it is missing.
func (p *folderPublisher) inPlainFolder(folder string, create func() error) error {
	err := create()
	if !absent(err) {
		return err
	}
	for attempt := 0; absent(err) && attempt < folderAttempts; attempt++ {
		if err = p.makePlainFolder(folder); err == nil || absent(err) {
			err = create()
		}
	}
	if err != nil { // No fence keeps a publisher from making a folder.
		p.prune(folder)
	}
	return err
}

func (p *folderPublisher) makePlainFolder(folder string) error {
	_, err, _ := p.making.Do(folder, func() (any, error) { return nil, p.makeThroughTemp(folder) })
	return err
}

func (p *folderPublisher) makeThroughTemp(folder string) error {
	if folder == p.plain.root {
		// A store that was removed with its journal must not come back.
		if err := p.checkStage(); err != nil {
			return err
		}
		return p.makePlainRoot()
	}
	switch info, err := p.fs.Stat(folder); {
	case err == nil && !info.IsDir():
		return fault.Conflict.Errorf("cannot make the folder %s, since a file is in its place: move that away", folder)
	case !absent(err):
		return err
	}
	if err := p.makePlainFolder(path.Dir(folder)); err != nil {
		return err
	}
	// The temporary name follows from the folder's, so that whoever finishes for a killed publisher clears it away.
	temp := fmt.Sprintf("%s/%s%016x", path.Dir(folder), newFolderPrefix, xxhash.Sum64String(path.Base(folder)))
	if err := vfs.RemoveAll(p.fs, temp); err != nil {
		return err
	}
	return p.placeFolder(folder, path.Dir(folder), temp)
}

func (p *folderPublisher) Unpublish(ctx context.Context, plainKey string, _ *Info) error {
	target, err := p.plain.pathOf(ctx, plainKey)
	if err != nil {
		return err
	}
	if foreign, err := InJournal(ctx, p.plain, plainKey); foreign || err != nil {
		return err
	}
	err = p.change(target, func(stage string) error {
		// A folder is not this key: it holds others.
		if _, err := p.plain.Stat(ctx, plainKey); absent(err) {
			return p.checkStage()
		} else if err != nil {
			return err
		}
		return p.takeAway(target, stage)
	})
	if err == nil {
		p.prune(path.Dir(target))
	}
	return err
}

// takeAway removes a file by way of a stage.
func (p *folderPublisher) takeAway(name, stage string) error {
	staged := p.unusedName(stage, "")
	if err := p.fs.Rename(name, staged); absent(err) {
		if err := p.checkStage(); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	if err := p.fs.Remove(staged); !absent(err) {
		return err
	}
	return nil
}

// prune removes the empty folders at the end of a path. One that stays does no harm.
func (p *folderPublisher) prune(folder string) {
	for ; folder != p.plain.root; folder = path.Dir(folder) {
		if _, err := p.fs.Readlink(folder); err == nil {
			return
		}
		// With "/" appended, the name cannot match a file that has taken the folder's place.
		if err := p.fs.Remove(folder + "/"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}
