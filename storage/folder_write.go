package storage

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	// backdate makes any later overwrite change a file's stamp, even where times are whole seconds.
	backdate = 2 * time.Second
	// folderAttempts bounds the race between making a folder and removing it for being empty.
	folderAttempts = 50
	copyBuffer     = 1 << 20
)

// inFolder runs create, which adds name to the journal, and makes name's folder if that is missing.
func (s *folderStore) inFolder(name string, create func() error) error {
	err := create()
	for attempt := 0; errors.Is(err, fs.ErrNotExist) && attempt < folderAttempts; attempt++ {
		folder := path.Dir(name)
		if folder == s.journal.root {
			// Only Init makes the root, so that a straggler cannot bring a removed journal back.
			return fault.Unavailable.Errorf("the journal %s was removed or moved", folder)
		}
		err = s.inFolder(folder, func() error { return s.fs.Mkdir(folder, s.permissions().folder) })
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		err = create()
	}
	return err
}

// writeFile makes a new, synced file, or else leaves none. A zero time keeps the time of writing.
func (s *folderStore) writeFile(name string, data io.WriterTo, perm fs.FileMode, modified time.Time) (info fs.FileInfo, err error) {
	file, err := s.fs.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if errors.Is(err, fs.ErrExist) || absent(err) {
		return nil, err
	}
	if err == nil {
		info, err = s.fill(file, name, data, modified)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		_ = s.fs.Remove(name)
	}
	return info, err
}

func (s *folderStore) fill(file vfs.File, name string, data io.WriterTo, modified time.Time) (fs.FileInfo, error) {
	if _, err := data.WriteTo(io.NewOffsetWriter(file, 0)); err != nil {
		return nil, sourceError{err}
	}
	if !modified.IsZero() {
		if err := s.fs.SetModTime(name, modified); err != nil {
			return nil, sourceError{err}
		}
	}
	if err := file.Sync(); err != nil {
		return nil, err
	}
	return file.Stat()
}

// sourceError marks a failure after the data was consumed, which no second attempt can mend.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// writeInJournal is writeFile that makes the folders on the way.
func (s *folderStore) writeInJournal(name string, data io.WriterTo, perm fs.FileMode, modified time.Time) (info fs.FileInfo, err error) {
	folderErr := s.inFolder(name, func() error {
		info, err = s.writeFile(name, data, perm, modified)
		if _, consumed := errors.AsType[sourceError](err); consumed {
			return nil
		}
		return err
	})
	if folderErr != nil {
		return nil, folderErr
	}
	return info, err
}

func (s *folderStore) Put(ctx context.Context, key string, data io.WriterTo) (Info, error) {
	name, err := s.journal.pathOf(ctx, key)
	if err != nil {
		return Info{}, err
	}
	info, err := s.writeInJournal(name, data, s.permissions().file(Readers), time.Now().Add(-backdate))
	if err != nil {
		return Info{}, err
	}
	s.syncer.touch(s.journal.root, name)
	return infoOf(key, info), nil
}

// Create renames a finished folder into place. That refuses to replace a folder with a file in it, on
// every file system, so it needs neither a hard link nor a lock.
func (s *folderStore) Create(ctx context.Context, key string, data []byte, access Access) error {
	name, err := s.journal.pathOf(ctx, key)
	if err == nil {
		err = CheckCreateKey(key)
	}
	if err != nil {
		return err
	}
	folder := path.Dir(name)
	temp := tempName(path.Dir(folder))
	if err = s.prepareFolder(temp, path.Base(name), data, access); err == nil {
		if err = s.fs.Rename(temp, folder); err != nil {
			err = s.settleCreate(context.WithoutCancel(ctx), key, data, err)
			_ = vfs.RemoveAll(s.fs, temp)
		}
	} else {
		_ = vfs.RemoveAll(s.fs, temp)
	}
	if err != nil {
		return err
	}
	if err := s.syncer.syncEntry(s.journal.root, folder); err != nil {
		return fault.OutcomeUnknown.Errorf("%s was created, but may not survive a crash: %w", name, err)
	}
	return nil
}

func (s *folderStore) prepareFolder(temp, base string, data []byte, access Access) error {
	if err := s.mkdirUnused(temp); err != nil {
		return err
	}
	if err := s.writeSmall(temp+"/"+base, data, access); err != nil {
		return err
	}
	return s.fs.SyncDir(temp)
}

// mkdirUnused makes a folder of the journal under a name that only a resent request can find taken.
func (s *folderStore) mkdirUnused(name string) error {
	if err := s.inFolder(name, func() error { return s.fs.Mkdir(name, s.permissions().folder) }); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (s *folderStore) writeSmall(name string, data []byte, access Access) error {
	perm := s.permissions().file(access)
	if access == Writers {
		perm = privateFile // or a reader named in an inherited access list could open it
	}
	_, err := s.writeInJournal(name, bytes.NewReader(data), perm, time.Time{})
	if err == nil && access == Writers {
		err = s.admitWriters(name)
	}
	return err
}

// settleCreate finds out what a failed rename did. NFS resends one whose reply was lost, and then reports a failure.
func (s *folderStore) settleCreate(ctx context.Context, key string, data []byte, renameErr error) error {
	stored, err := s.journal.ReadAll(ctx, key)
	switch {
	case err == nil && bytes.Equal(stored, data):
		return nil
	case err == nil, errors.Is(renameErr, fs.ErrExist) && (absent(err) || errors.Is(err, fs.ErrPermission)):
		return fault.Exists.Errorf("%s: %w", s.journal.Name(key), fs.ErrExist)
	case absent(err):
		return renameErr
	}
	return fault.OutcomeUnknown.Errorf("cannot tell whether %s was created (%s): %w", s.journal.Name(key), renameErr.Error(), err)
}

func (s *folderStore) Replace(ctx context.Context, key string, data []byte, access Access) error {
	name, err := s.journal.pathOf(ctx, key)
	if err != nil {
		return err
	}
	temp := tempName(path.Dir(name))
	if err := s.writeSmall(temp, data, access); err != nil {
		_ = s.fs.Remove(temp)
		return err
	}
	if err := s.fs.Rename(temp, name); err != nil {
		_ = s.fs.Remove(temp)
		if stored, readErr := s.journal.ReadAll(ctx, key); readErr != nil || !bytes.Equal(stored, data) {
			return err
		}
	}
	return s.syncer.syncEntry(s.journal.root, name)
}

func (s *folderStore) Delete(ctx context.Context, key string) error {
	name, err := s.journal.pathOf(ctx, key)
	if err != nil {
		return err
	}
	if err := s.fs.Remove(name); err != nil && !absent(err) {
		return err
	}
	s.syncer.touch(s.journal.root, name)
	// The top folders stay, since others write into them directly.
	for folder := path.Dir(name); len(path.Dir(folder)) > len(s.journal.root) && s.fs.Remove(folder) == nil; {
		folder = path.Dir(folder)
	}
	return nil
}

func (s *folderStore) Link(ctx context.Context, plain Info, key string) (bool, error) {
	name, err := s.journal.pathOf(ctx, key)
	if err != nil {
		return false, err
	}
	source, info, err := s.admit(ctx, plain)
	if err != nil {
		return false, err
	}
	linkErr := s.inFolder(name, func() error {
		err := s.fs.Link(source, name)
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
	info, err := lookUp(s.plain, name, s.fs.Stat)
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

func linkRefused(err error) bool {
	return errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EXDEV) || errors.Is(err, syscall.EMLINK) ||
		errors.Is(err, errors.ErrUnsupported)
}

func (s *folderStore) Keep(ctx context.Context, plain Info, key string) error {
	if linked, err := s.Link(ctx, plain, key); linked || err != nil {
		return err
	}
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
	name, perms := s.journal.Name(key), s.permissions()
	perm := noMoreOpen(perms.file(Readers), perms.group, source.opened)
	if _, err := s.writeInJournal(name, source, perm, source.opened.ModTime()); err != nil {
		return err
	}
	s.syncer.touch(s.journal.root, name)
	return nil
}

// WriteTo copies the whole file.
func (f *folderFile) WriteTo(w io.Writer) (int64, error) {
	size := f.opened.Size()
	return io.CopyBuffer(w, io.NewSectionReader(f, 0, size), make([]byte, min(size+1, copyBuffer)))
}
