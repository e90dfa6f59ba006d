package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"syscall"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// removedSuffix turns the name of a journal into that of its bin: the folder in which it is taken apart.
const removedSuffix = ".removed"

func (s *folderStore) bin() string { return s.journal.root + removedSuffix }

// RemoveJournal renames the journal away first, so that a crash leaves all of it or none in use. It goes into
// a folder of the bin that has the stage's name, so taking that away stops even a caller that is paused just before.
func (s *folderStore) RemoveJournal(ctx context.Context, how Removal) error {
	bin, mode := s.bin(), s.permissions().folder
	own := bin + "/" + cmp.Or(how.Stage, rand.Text())
	err := errors.Join(ctx.Err(), s.journal.refreshFolder(ctx, path.Dir(bin)))
	for _, folder := range []string{bin, own} {
		if err != nil {
			return err
		}
		if err = s.fs.Mkdir(folder, mode); errors.Is(err, fs.ErrExist) || absent(err) {
			err = nil
		}
	}
	if err == nil && how.Confirm != nil {
		err = how.Confirm(ctx)
	}
	if err == nil {
		err = s.fs.Rename(s.journal.root, own+"/journal")
	}
	if absent(err) || errors.Is(err, syscall.ESTALE) {
		if err = nil; how.Confirm != nil {
			err = Fenced(s.plain.root)
		}
	}
	if err != nil {
		_, _ = s.fs.Remove(own), s.fs.Remove(bin)
		return err
	}
	s.syncer.anchored.Clear()
	if err := s.syncer.syncNow(path.Dir(bin)); err != nil && !absent(err) {
		return err
	}
	return s.clearBin(bin)
}

// clearBin removes the bin, or a folder in it. NFS keeps a file that some process has open, under another name,
// and the next journal or removal clears that.
func (s *folderStore) clearBin(folder string) error {
	_, err := lookUp(s.journal, folder, s.fs.Stat)
	if err == nil {
		err = vfs.RemoveAll(s.fs, folder)
	}
	if absent(err) || errors.Is(err, syscall.EBUSY) {
		return nil
	}
	return err
}

// stopRemoval keeps a publisher from removing the journal.
func (s *folderStore) stopRemoval(stage string) error {
	if _, err := lookUp(s.journal, s.bin(), s.fs.Stat); absent(err) {
		return nil
	}
	err := s.clearBin(s.bin() + "/" + stage)
	if err == nil {
		_ = s.fs.Remove(s.bin())
	}
	return err
}
