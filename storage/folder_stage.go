package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Every change to the plain view is a rename from or into the publisher's stage, so taking the stage
// away stops even a publisher that is paused just before the call.
//
// A rename cannot leave its file system. For a key on another, the stage has an annex beside the key
// for the length of one change, and a note that tells Fence where that is.
const (
	annexPrefix     = tempPrefix + "stage-"
	newFolderPrefix = annexPrefix + "folder-"
	notePrefix      = "annex-"
	fencedPrefix    = "fenced-"
)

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
	if err := s.stopRemoval(name); err != nil {
		return err
	}
	stages := path.Dir(stage)
	_, err = lookUp(s.journal, stage, func(stage string) (struct{}, error) {
		return struct{}{}, s.fs.Rename(stage, stages+"/"+tempPrefix+fencedPrefix+rand.Text())
	})
	if err != nil && !absent(err) {
		return err
	}
	// This also finishes for a fencer that died halfway.
	return errors.Join(s.eachNamed(stages, tempPrefix+fencedPrefix, s.dismantle), s.touchTopFolders())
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
	tops, _, err := s.journal.children("")
	for _, top := range tops {
		s.syncer.touch(s.journal.root, s.journal.Name(top)+".")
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
	if _, err := p.writeFile(note, newFile{data: strings.NewReader(key), perm: perms.file(Readers)}); err != nil {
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
