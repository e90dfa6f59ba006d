package storage

import (
	"errors"
	"io/fs"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// syncer makes folders durable. It syncs the way to a changed folder too, since whoever made that,
// another goroutine or a process that has died, may not have.
type syncer struct {
	fs      vfs.FS
	turn    sync.Mutex // a Sync must wait for the one that took its folders
	settled sync.Map   // top folders of the journal whose own entries are durable; they are never removed

	mu     sync.Mutex
	dirty  map[string]struct{}
	failed error
}

// touch notes for the next syncDirty that a name below root has changed.
func (s *syncer) touch(root, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dirty == nil {
		s.dirty = map[string]struct{}{}
	}
	for len(name) > len(root) {
		name = path.Dir(name)
		s.dirty[name] = struct{}{}
	}
}

func (s *syncer) syncDirty() error {
	s.turn.Lock()
	defer s.turn.Unlock()
	s.mu.Lock()
	dirty := s.dirty
	s.dirty = nil
	s.mu.Unlock()

	var group errgroup.Group
	group.SetLimit(folderParallel)
	for folder := range dirty {
		group.Go(func() error {
			err := s.syncNow(folder)
			if err == nil || absent(err) { // a removal is in its parent, which is dirty too
				return nil
			}
			s.touch(folder, folder+"/.")
			return err
		})
	}
	err := group.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed != nil {
		return s.failed
	}
	return err
}

// syncNow syncs one folder. The kernel reports a failed write-back once and then forgets the changes,
// so the failure is kept here. A folder that could not even be opened has lost nothing.
func (s *syncer) syncNow(folder string) error {
	err := s.fs.SyncDir(folder)
	if failure, ok := errors.AsType[*fs.PathError](err); err == nil || ok && failure.Op == "open" {
		return err
	}
	err = fault.KindOf(err).Errorf("changes to a folder may not have reached the disk; check the disk, then restart: %w", err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = err
	return err
}

// syncEntry makes a name below root durable at once.
func (s *syncer) syncEntry(root, name string) error {
	if err := s.syncNow(path.Dir(name)); err != nil {
		return err
	}
	for folder := path.Dir(name); folder != root; folder = path.Dir(folder) {
		if _, ok := s.settled.Load(folder); ok {
			break
		}
		if err := s.syncNow(path.Dir(folder)); err != nil {
			return err
		}
		if path.Dir(folder) == root {
			s.settled.Store(folder, true)
		}
	}
	return nil
}
