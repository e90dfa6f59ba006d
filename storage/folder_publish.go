package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Every change to the plain view is a rename from or into the publisher's stage, so taking the stage
// away stops even a publisher that is paused just before the call.
//
// A rename cannot leave its file system. For a key on another, the stage has an annex beside the key
// for the length of one change, and a note that tells Fence where that is.
const (
	annexPrefix = tempPrefix + "stage-"
	draftFolder = annexPrefix + "folder"
	notePrefix  = "annex-"
	fencedMark  = "fenced-"
)

type folderPublisher struct {
	*folderStore
	stage string
	count atomic.Uint64
	// making is held while a draft folder exists.
	making sync.Mutex
}

func (s *folderStore) stagePath(ctx context.Context, name string) (string, error) {
	key, err := StageKey(name)
	if err != nil {
		return "", err
	}
	return s.journal.pathOf(ctx, key)
}

func (s *folderStore) Stage(ctx context.Context, name string) (Publisher, error) {
	stage, err := s.stagePath(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := s.mkdirUnused(stage); err != nil {
		return nil, err
	}
	return &folderPublisher{folderStore: s, stage: stage}, nil
}

func (s *folderStore) Stages(ctx context.Context) ([]string, error) {
	children, err := s.journal.Children(ctx, StageFolder)
	var names []string
	for _, child := range children {
		if name, ok := strings.CutSuffix(child, "/"); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func (s *folderStore) Fence(ctx context.Context, name string) error {
	stage, err := s.stagePath(ctx, name)
	if err != nil {
		return err
	}
	stages := path.Dir(stage)
	_, err = lookUp(s.journal, stage, func(stage string) (struct{}, error) {
		return struct{}{}, s.fs.Rename(stage, stages+"/"+tempPrefix+fencedMark+rand.Text())
	})
	if err != nil && !absent(err) {
		return err
	}
	// This also finishes for a fencer that died halfway.
	return errors.Join(s.eachNamed(stages, tempPrefix+fencedMark, s.dismantle), s.touchTopFolders())
}

// eachNamed calls do with the path of each entry of folder whose name has a prefix.
func (s *folderStore) eachNamed(folder, prefix string, do func(name string) error) error {
	entries, err := s.fs.ReadDir(folder)
	for _, entry := range entries {
		if err == nil && strings.HasPrefix(entry.Name(), prefix) {
			if err = do(folder + "/" + entry.Name()); absent(err) {
				err = nil
			}
		}
	}
	if absent(err) {
		return nil
	}
	return err
}

// dismantle removes a stage that was renamed away, and first its annexes.
func (s *folderStore) dismantle(stage string) error {
	err := s.eachNamed(stage, notePrefix, func(note string) error {
		key, err := vfs.ReadFile(s.fs, note)
		if err != nil || CheckKey(string(key)) != nil || !strings.HasPrefix(path.Base(string(key)), annexPrefix) {
			return err
		}
		return vfs.RemoveAll(s.fs, s.plain.Name(string(key)))
	})
	if err != nil {
		return err
	}
	return vfs.RemoveAll(s.fs, stage)
}

// touchTopFolders makes the next Sync cover a Create or Replace that a predecessor died in the middle of.
func (s *folderStore) touchTopFolders() error {
	tops, err := s.journal.children("")
	for _, top := range tops {
		s.syncer.touch(s.journal.root, s.journal.Name(top.name)+".")
	}
	return err
}

func (p *folderPublisher) unusedName(folder, prefix string) string {
	return folder + "/" + prefix + strconv.FormatUint(p.count.Add(1), 10)
}

// checkStage fails if the publisher is fenced.
func (p *folderPublisher) checkStage() error {
	stage, err := p.journal.openPath(p.stage) // unlike a stat, an open asks the NFS server
	if absent(err) || errors.Is(err, syscall.ESTALE) {
		return Fenced(p.plain.root)
	}
	if err != nil {
		return err
	}
	return stage.Close()
}

// change runs one change to a plain file through the stage, or else through an annex.
func (p *folderPublisher) change(target string, through func(stage string) error) error {
	err := through(p.stage)
	if errors.Is(err, syscall.EXDEV) {
		err = p.withAnnex(path.Dir(target), through)
	}
	if err != nil {
		if fenced := p.checkStage(); errors.Is(fenced, fault.Unavailable) {
			return fenced
		}
		return err
	}
	p.syncer.touch(p.plain.root, target)
	return nil
}

func (p *folderPublisher) withAnnex(folder string, through func(stage string) error) error {
	annex, note := folder+"/"+annexPrefix+rand.Text(), p.unusedName(p.stage, notePrefix)
	key, perms := strings.TrimPrefix(annex, p.plain.root+"/"), p.permissions()
	if _, err := p.writeFile(note, bytes.NewReader([]byte(key)), perms.file(Readers), time.Time{}); err != nil {
		return err
	}
	err := p.inPlainFolder(folder, func() error { return p.mkdirLike(annex, p.journal.root) })
	if err == nil {
		err = p.checkStage() // from here on, a fencer finds both the note and the annex
	}
	if err == nil {
		err = through(annex)
	}
	if err = errors.Join(err, vfs.RemoveAll(p.fs, annex)); err != nil {
		return err
	}
	return vfs.RemoveAll(p.fs, note)
}

func (p *folderPublisher) Publish(ctx context.Context, journalKey, plainKey string, _ *Info) error {
	if _, err := p.journal.pathOf(ctx, journalKey); err != nil {
		return err
	}
	target, err := p.plain.pathOf(ctx, plainKey)
	if err != nil {
		return err
	}
	return p.change(target, func(stage string) error {
		staged := p.unusedName(stage, "")
		moved, err := p.publishAs(ctx, staged, journalKey, target)
		if !moved {
			_ = p.fs.Remove(staged)
		}
		return err
	})
}

func (p *folderPublisher) publishAs(ctx context.Context, staged, journalKey, target string) (moved bool, err error) {
	source := p.journal.Name(journalKey)
	old, err := p.fs.Stat(target)
	switch {
	case absent(err):
		old = nil
	case err != nil:
		return false, err
	case old.IsDir():
		if p.checkStage() != nil || p.fs.Remove(target+"/") != nil {
			return false, fault.Conflict.Errorf("cannot write the file %s, since a folder is in its place: move that away", target)
		}
		old = nil
	}
	if old != nil {
		info, err := lookUp(p.journal, source, p.fs.Stat)
		if err != nil {
			return false, err
		}
		if vfs.SameFile(info, old) { // a rename between two links of one file would do nothing
			return false, p.checkStage()
		}
		perm := info.Mode().Perm()
		if noMoreOpen(perm, vfs.Group(info), old) != perm && p.restrict(source, perm, old) != nil { // another user's file
			return p.publishCopy(ctx, staged, journalKey, target, old)
		}
	}
	_, err = lookUp(p.journal, source, func(source string) (struct{}, error) { return struct{}{}, p.fs.Link(source, staged) })
	if linkRefused(err) {
		return p.publishCopy(ctx, staged, journalKey, target, old)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) { // the name is new, so only a resent request finds it
		return false, err
	}
	return p.moveOut(staged, target)
}

func (p *folderPublisher) publishCopy(ctx context.Context, staged, journalKey, target string, old fs.FileInfo) (moved bool, err error) {
	source, err := p.journal.open(ctx, journalKey)
	if err != nil {
		return false, err
	}
	defer source.Close()
	perms := p.permissions()
	perm := noMoreOpen(perms.file(Readers), perms.group, source.opened)
	if _, err := p.writeFile(staged, source, perm, source.opened.ModTime()); err != nil {
		return false, err
	}
	if old != nil {
		// The copy is ours, so only a file system with fixed modes refuses.
		if err := p.restrict(staged, perms.file(Readers)&source.opened.Mode(), old); err != nil && !chmodRefused(err) {
			return false, err
		}
	}
	return p.moveOut(staged, target)
}

// moveOut renames a staged file onto its plain key.
func (p *folderPublisher) moveOut(staged, target string) (moved bool, err error) {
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
	for attempt := 0; absent(err) && attempt < folderAttempts; attempt++ {
		p.making.Lock()
		err = p.makePlainFolder(folder)
		p.making.Unlock()
		if err == nil || absent(err) {
			err = create()
		}
	}
	return err
}

func (p *folderPublisher) makePlainFolder(folder string) error {
	if folder == p.plain.root {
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
	// The draft's name is fixed, so that whoever finishes for a killed publisher clears it away.
	draft := path.Dir(folder) + "/" + draftFolder
	if err := vfs.RemoveAll(p.fs, draft); err != nil {
		return err
	}
	return p.placeFolder(folder, path.Dir(folder), draft)
}

func (p *folderPublisher) Unpublish(ctx context.Context, plainKey string, _ *Info) error {
	target, err := p.plain.pathOf(ctx, plainKey)
	if err != nil {
		return err
	}
	err = p.change(target, func(stage string) error {
		// A folder is not this key: it holds others.
		if _, err := p.plain.Stat(ctx, plainKey); absent(err) {
			return p.checkStage()
		} else if err != nil {
			return err
		}
		staged := p.unusedName(stage, "")
		if err := p.fs.Rename(target, staged); absent(err) {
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
	})
	if err == nil {
		p.prune(path.Dir(target))
	}
	return err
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
