package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	// folderAttempts bounds the race between making a folder and removing it for being empty.
	folderAttempts = 50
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

// newFile describes a file that is about to be written.
type newFile struct {
	// Its contents are those of source, if that is given, or else data.
	source *folderFile
	data   io.WriterTo
	perm   fs.FileMode
	// modified is its time. The zero value keeps the time of writing.
	modified time.Time
	// lazy says that the file need be durable only after the next sync of a folder.
	lazy bool
}

// writeFile makes a new, synced file, or else leaves none.
func (s *folderStore) writeFile(name string, wanted newFile) (info fs.FileInfo, err error) {
	unused := os.O_EXCL
	if s.traits.CachesNames { // an exclusive create takes NFS a second request, and nobody else has this name
		unused = os.O_TRUNC
	}
	file, err := s.fs.OpenFile(name, os.O_WRONLY|os.O_CREATE|unused, wanted.perm)
	if errors.Is(err, fs.ErrExist) || absent(err) {
		return nil, err
	}
	if err == nil {
		info, err = s.fill(file, name, wanted)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		_ = s.fs.Remove(name)
	}
	return info, err
}

func (s *folderStore) fill(file vfs.File, name string, wanted newFile) (fs.FileInfo, error) {
	var err error
	if source := wanted.source; source != nil {
		err = cmp.Or(vfs.CopyFile(file, source.handle(), source.opened.Size()), source.checkUnchanged())
	} else {
		var target io.WriterAt = file
		if s.traits.Local {
			target = vfs.Uncached(file)
		}
		_, err = wanted.data.WriteTo(io.NewOffsetWriter(target, 0))
	}
	if err != nil {
		return nil, sourceError{err}
	}
	if !wanted.modified.IsZero() {
		if err := s.fs.SetModTime(name, wanted.modified); err != nil {
			return nil, sourceError{err}
		}
	}
	sync := file.Sync
	if wanted.lazy {
		sync = file.SyncLazily
	}
	if err := sync(); err != nil {
		return nil, err
	}
	return file.Stat()
}

// sourceError marks a failure after the data was consumed, which no second attempt can mend.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

// writeInJournal is writeFile that makes the folders on the way.
func (s *folderStore) writeInJournal(name string, wanted newFile) (info fs.FileInfo, err error) {
	folderErr := s.inFolder(name, func() error {
		info, err = s.writeFile(name, wanted)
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
	info, err := s.writeInJournal(name, newFile{data: data, perm: s.permissions().file(Readers), modified: s.stamps.next(), lazy: true})
	if err != nil {
		return Info{}, err
	}
	s.stamps.note(info.ModTime())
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
		if err = s.renameUnlessTaken(ctx, temp, folder); err != nil {
			err = s.outcomeOfCreate(context.WithoutCancel(ctx), key, data, err)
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
	if err := s.writeSmall(temp+"/"+base, data, access, true); err != nil {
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

func (s *folderStore) writeSmall(name string, data []byte, access Access, lazy bool) error {
	perm := s.permissions().file(access)
	if access == Writers {
		perm = privateFile // or a reader named in an inherited access list could open it
	}
	_, err := s.writeInJournal(name, newFile{data: bytes.NewReader(data), perm: perm, lazy: lazy})
	if err == nil && access == Writers {
		err = s.admitWriters(name)
	}
	return err
}

// outcomeOfCreate finds out what a failed rename did. NFS resends one whose reply was lost, and then reports a failure.
func (s *folderStore) outcomeOfCreate(ctx context.Context, key string, data []byte, renameErr error) error {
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
	if err := s.writeSmall(temp, data, access, false); err != nil {
		_ = s.fs.Remove(temp)
		return err
	}
	if err := s.moveOnto(ctx, temp, key, data); err != nil {
		_ = s.fs.Remove(temp)
		return err
	}
	return s.syncer.syncEntry(s.journal.root, name)
}

// moveOnto renames a file with some data onto a key. It succeeds also if only the reply was lost.
func (s *folderStore) moveOnto(ctx context.Context, temp, key string, data []byte) error {
	name := s.journal.Name(key)
	err := s.inTurn(ctx, name, func() error { return s.fs.Rename(temp, name) })
	if err != nil {
		if stored, readErr := s.journal.ReadAll(ctx, key); readErr == nil && bytes.Equal(stored, data) {
			_ = s.fs.Remove(temp)
			return nil
		}
	}
	return err
}

func (s *folderStore) Delete(ctx context.Context, key string) error {
	name, err := s.journal.pathOf(ctx, key)
	if err != nil {
		return err
	}
	if _, err := lookUp(s.journal, name, func(name string) (struct{}, error) { return struct{}{}, s.fs.Remove(name) }); err != nil && !absent(err) {
		return err
	}
	s.syncer.touch(s.journal.root, name)
	// The top folders stay, since others write into them directly.
	for folder := path.Dir(name); len(path.Dir(folder)) > len(s.journal.root) && s.fs.Remove(folder) == nil; {
		folder = path.Dir(folder)
	}
	return nil
}
