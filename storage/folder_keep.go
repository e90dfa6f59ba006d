package storage

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

func (s *folderStore) Link(ctx context.Context, plain Info, key string) (bool, error) {
	name, err := s.journal.pathOf(ctx, key)
	if err != nil {
		return false, err
	}
	source, info, err := s.admit(ctx, plain)
	if err != nil {
		return false, err
	}
	if !s.clones.missing.Load() {
		if err := s.duplicatePlain(ctx, s.cloneFile, plain, name); !errors.Is(err, errNoClone) {
			return err == nil, err
		}
	}
	linkErr := s.inFolder(name, func() error {
		err := s.hardLink(source, name)
		if absent(err) {
			if _, statErr := s.fs.Stat(source); absent(statErr) {
				return s.changed(plain)
			}
		}
		return err
	})
	if linkRefused(linkErr) {
		return false, nil
	}
	linked, err := s.fs.Stat(name)
	if linkErr != nil && (err != nil || !vfs.SameFile(info, linked)) { // or else only the reply was lost
		return false, linkErr
	}
	if err == nil && infoOf(plain.Key, linked) != plain {
		err = s.changed(plain)
	}
	if err != nil {
		_ = s.fs.Remove(name)
		return false, err
	}
	s.syncer.touch(s.journal.root, name)
	return true, nil
}

// admit checks that a plain file is as described and may enter the journal, and returns its true path.
func (s *folderStore) admit(ctx context.Context, plain Info) (string, fs.FileInfo, error) {
	name, err := s.plain.pathOf(ctx, plain.Key)
	if err != nil {
		return "", nil, err
	}
	info, err := s.plain.statNow(ctx, name)
	if absent(err) || err == nil && infoOf(plain.Key, info) != plain {
		return "", nil, s.changed(plain)
	}
	if err != nil {
		return "", nil, err
	}
	if _, err = s.fs.Readlink(name); err == nil {
		name, err = vfs.Resolve(s.fs, name)
	}
	if err != nil && !errors.Is(err, syscall.EINVAL) {
		return "", nil, err
	}
	return name, info, s.guardFile(name, info)
}

func (s *folderStore) changed(plain Info) error {
	return fault.Conflict.Errorf("another program changed or removed %s", s.plain.Name(plain.Key))
}

func (s *folderStore) Keep(ctx context.Context, plain Info, key string) error {
	if linked, err := s.Link(ctx, plain, key); linked || err != nil {
		return err
	}
	return s.duplicatePlain(ctx, s.copyFile, plain, s.journal.Name(key))
}

func (s *folderStore) duplicatePlain(ctx context.Context, duplicate duplicator, plain Info, name string) error {
	source, err := s.plain.open(ctx, plain.Key)
	if absent(err) {
		return s.changed(plain)
	}
	if err != nil {
		return err
	}
	defer source.Close()
	if source.Info() != plain {
		return s.changed(plain)
	}
	return s.duplicateInJournal(duplicate, source, name)
}
