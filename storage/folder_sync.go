package storage

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// syncer makes folders durable. It syncs the way to a changed folder too, since whoever made that,
// another goroutine or a process that has died, may not have.
type syncer struct {
	fs        vfs.FS
	slowFlush bool
	turn      sync.Mutex // a Sync must wait for the one that took its folders
	anchored  sync.Map   // top folders of the journal whose own entries are durable; they are never removed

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

	var drives sync.Map // a folder on each that has yet to be flushed
	var group errgroup.Group
	group.SetLimit(folderParallel)
	for folder := range dirty {
		group.Go(func() error {
			err := s.syncLazily(folder, &drives)
			if err == nil || absent(err) { // a removal is in its parent, which is dirty too
				return nil
			}
			s.touch(folder, folder+"/.")
			return err
		})
	}
	err := group.Wait()
	for _, folder := range drives.Range {
		err = errors.Join(err, s.flushDrive(folder.(string)))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed != nil {
		return s.failed
	}
	return err
}

// syncLazily syncs a folder, but where a flush is slow it only notes which drive needs one.
func (s *syncer) syncLazily(folder string, drives *sync.Map) error {
	if !s.slowFlush {
		return s.syncNow(folder)
	}
	opened, err := s.fs.OpenFile(folder, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	drives.Store(vfs.Device(info), folder)
	return s.remember(opened.SyncLazily())
}

// flushDrive makes all that was synced lazily on a folder's drive durable.
func (s *syncer) flushDrive(folder string) error {
	err := s.syncNow(folder)
	for absent(err) && folder != "/" { // it was removed meanwhile
		folder = path.Dir(folder)
		err = s.syncNow(folder)
	}
	if err != nil {
		s.touch(folder, folder+"/.")
	}
	return err
}

func (s *syncer) syncNow(folder string) error { return s.remember(s.fs.SyncDir(folder)) }

// remember keeps the failure of a folder's sync, since the kernel reports a failed write-back once and
// then forgets the changes. A folder that could not even be opened has lost nothing.
func (s *syncer) remember(err error) error {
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
		if _, ok := s.anchored.Load(folder); ok {
			break
		}
		if err := s.syncNow(path.Dir(folder)); err != nil {
			return err
		}
		if path.Dir(folder) == root {
			s.anchored.Store(folder, true)
		}
	}
	return nil
}
