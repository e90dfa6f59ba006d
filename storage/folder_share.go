package storage

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// The journal and the plain view hold the same bytes in the first of these ways that the file system allows:
//
//	a clone (reflink)  takes no space, and a write to one file leaves the other alone
//	a hard link        takes no space, but a tool that writes in place changes both
//	a copy             takes space

// ability remembers whether a file system can do something, once an attempt has shown it.
type ability struct {
	first          sync.Once // the others wait for the first attempt, which usually has the answer
	known, missing atomic.Bool
}

// try runs attempt, unless the ability is known to be missing. attempt is told whether that is still in doubt.
func (a *ability) try(attempt func(unproven bool) error) (err error) {
	run := func() error {
		if a.missing.Load() {
			return errors.ErrUnsupported
		}
		unproven := !a.known.Load()
		err := attempt(unproven)
		if unproven && err == nil {
			a.known.Store(true)
		} else if unproven && errors.Is(err, errors.ErrUnsupported) {
			a.missing.Store(true)
		}
		return err
	}
	wasFirst := false
	if a.first.Do(func() { wasFirst, err = true, run() }); wasFirst {
		return err
	}
	return run()
}

func linkRefused(err error) bool {
	return errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.EMLINK) ||
		errors.Is(err, errors.ErrUnsupported)
}

var errNoClone = errors.New("the file cannot be cloned")

// hardLink gives a file a second name.
func (s *folderStore) hardLink(source, name string) error {
	return s.links.try(func(unproven bool) error {
		if unproven {
			if err := s.checkLinksAreHard(source); err != nil {
				return err
			}
		}
		return s.fs.Link(source, name)
	})
}

// PublishesCopies reports whether a published object takes its space a second time on the journal's disk.
func PublishesCopies(store Store) bool {
	s, ok := store.(*folderStore)
	if !ok {
		return false
	}
	source, link := tempName(s.journal.root), tempName(s.journal.root)
	defer func() { _, _ = s.fs.Remove(source), s.fs.Remove(link) }()
	// A file system with reflinks has hard links too.
	return s.writeSmall(source, nil, Readers, true) != nil || s.hardLink(source, link) != nil
}

// checkLinksAreHard finds out whether link makes a symbolic link, as BeeGFS can be set to do.
func (s *folderStore) checkLinksAreHard(source string) error {
	probe := tempName(s.journal.root)
	err := s.fs.Link(source, probe)
	if linkRefused(err) {
		return err
	}
	defer func() { _ = s.fs.Remove(probe) }()
	if err != nil && !errors.Is(err, fs.ErrExist) { // only a resent request finds the name taken
		return err
	}
	_, err = s.fs.Readlink(probe)
	switch {
	case err == nil:
		return errors.ErrUnsupported
	case errors.Is(err, syscall.EINVAL):
		return nil
	}
	return err
}

// duplicator makes name a new, synced file with the contents and the stamp of source, or else leaves none.
type duplicator func(source *folderFile, name string, perm fs.FileMode) error

func (s *folderStore) copyFile(source *folderFile, name string, perm fs.FileMode) error {
	_, err := s.writeFile(name, newFile{source: source, perm: perm, modified: source.opened.ModTime()})
	return err
}

func (s *folderStore) cloneFile(source *folderFile, name string, perm fs.FileMode) error {
	var clone vfs.File
	err := s.clones.try(func(bool) (err error) {
		clone, err = s.fs.Clone(source.handle(), name, perm)
		return err
	})
	// Btrfs refuses a file that is not copied on write, and ZFS one that was just written.
	if linkRefused(err) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EAGAIN) {
		return errNoClone
	}
	if err == nil {
		if err = source.checkUnchanged(); err == nil {
			err = s.fs.SetModTime(name, source.opened.ModTime())
		}
		if err == nil {
			err = clone.SyncLazily() // where that differs from Sync, a clone is as durable as its source
		}
		err = errors.Join(err, clone.Close())
	}
	if err != nil {
		_ = s.fs.Remove(name)
	}
	return err
}

// permOfDuplicate is the mode of a new file that has the contents of source.
func (s *folderStore) permOfDuplicate(source *folderFile) fs.FileMode {
	perms := s.permissions()
	return noMoreOpen(perms.file(Readers), perms.group, source.opened)
}

// duplicateInJournal gives a name of the journal a duplicate. Neither a reader nor a crash finds a part of it there.
// It closes source once the duplicate is made.
func (s *folderStore) duplicateInJournal(duplicate duplicator, source *folderFile, name string) error {
	temp := tempName(s.journal.root)
	if err := s.inFolder(temp, func() error { return duplicate(source, temp, s.permOfDuplicate(source)) }); err != nil {
		return err
	}
	_ = source.Close() // NFS would set aside a file that is replaced while it is open
	made, err := s.fs.Stat(temp)
	if err == nil {
		err = s.inFolder(name, func() error {
			err := s.fs.Rename(temp, name)
			if absent(err) {
				if now, statErr := s.fs.Stat(name); statErr == nil && vfs.SameFile(made, now) { // only the reply was lost
					return nil
				}
			}
			return err
		})
	}
	if err != nil {
		_ = s.fs.Remove(temp)
		return err
	}
	s.syncer.touch(s.journal.root, name)
	return nil
}

func (s *folderStore) Unshare(ctx context.Context, key string) (copied int64, err error) {
	name, err := s.journal.pathOf(ctx, key)
	if err != nil {
		return 0, err
	}
	info, err := s.journal.statNow(ctx, name)
	if err != nil {
		return 0, err
	}
	if vfs.Links(info) <= 1 {
		// A predecessor may have died between its rename and its sync.
		s.syncer.touch(s.journal.root, name)
		return 0, nil
	}
	source, err := s.journal.open(ctx, key)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	if err := s.duplicateInJournal(s.cloneFile, source, source.name); !errors.Is(err, errNoClone) {
		return 0, err
	}
	if err := s.duplicateInJournal(s.copyFile, source, source.name); err != nil {
		return 0, err
	}
	return source.opened.Size(), nil
}
