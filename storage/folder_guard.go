package storage

import (
	"io/fs"
	"path"
	"sync"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// rootGuard is what guardFile remembers between files.
type rootGuard struct {
	mu      sync.Mutex
	root    fs.FileInfo // the journal's
	cleared string      // the last folder whose path was checked
}

// guardFile closes the journal's root to whoever cannot reach and read a file that is about to enter it.
func (s *folderStore) guardFile(name string, file fs.FileInfo) error {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	if err := s.requireOfReaders(file, readBits); err != nil || path.Dir(name) == s.guard.cleared {
		return err
	}
	return s.guardFolder(path.Dir(name))
}

// Guard closes the journal to whoever may not enter a folder of the plain view, before data that is
// meant for that folder enters the journal.
func Guard(store Store, folder string) error {
	s, ok := store.(*folderStore)
	if !ok || folder == "" {
		return nil
	}
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	return s.guardFolder(s.plain.Name(folder))
}

func (s *folderStore) guardFolder(name string) error {
	folder, err := vfs.Resolve(s.fs, name)
	for absent(err) { // a file is where the folder will be
		name = path.Dir(name)
		folder, err = vfs.Resolve(s.fs, name)
	}
	if err != nil {
		return err
	}
	for ; !within(s.journal.root, folder); folder = path.Dir(folder) {
		info, err := s.fs.Stat(folder)
		if err == nil {
			err = s.requireOfReaders(info, enterBits)
		}
		if err != nil && !absent(err) {
			return err
		}
	}
	s.guard.cleared = name
	return nil
}

// requireOfReaders shuts out of the journal each class that lacks a permission on a file or folder.
func (s *folderStore) requireOfReaders(info fs.FileInfo, needed fs.FileMode) error {
	for fresh := false; ; fresh = true {
		if root := s.guard.root; root != nil {
			granted, perm := noMoreOpen(needed, vfs.Group(root), info), root.Mode().Perm()
			for _, class := range []fs.FileMode{groupBits, otherBits} {
				if granted&class == 0 {
					perm &^= class
				}
			}
			if perm == root.Mode().Perm() {
				return nil
			}
			if fresh {
				s.guard.root = nil
				return s.setRootMode(root, perm)
			}
		}
		var err error
		if s.guard.root, err = s.fs.Stat(s.journal.root); err != nil {
			return err
		}
	}
}
