package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"
)

// OS is the operating system's file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	if flag&os.O_CREATE == 0 {
		return open(name, flag, 0)
	}
	// Only an exclusive open tells whether the file is new, and so whether its mode is ours to set.
	exclusive := os.O_EXCL
	if flag&os.O_TRUNC != 0 {
		exclusive = 0
	}
	file, err := open(name, flag|exclusive, perm)
	if errors.Is(err, fs.ErrExist) && flag&os.O_EXCL == 0 {
		return open(name, flag, perm)
	}
	if err != nil {
		return nil, err
	}
	if err := undoUmask(name, perm, file.Stat, file.(osFile).Chmod); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// undoUmask gives something new the mode that it was made with. It leaves alone what has inherited an
// NFSv4 access list, since that decides in the mode's place, and a chmod can discard it.
func undoUmask(name string, perm fs.FileMode, stat func() (fs.FileInfo, error), chmod func(fs.FileMode) error) error {
	info, err := stat()
	if err != nil {
		return err
	}
	have := info.Mode() & (fs.ModePerm | fs.ModeSetgid)
	// A file that must be private is made so at any price.
	if have == perm || (perm&0o077 != 0 || have&0o077 == 0) && inheritsNFS4ACL(name) {
		return nil
	}
	if err := chmod(perm); err != nil && !hasFixedModes(err) {
		return err
	}
	return nil
}

// open avoids os.OpenFile, which spends several system calls on offering each file to the poller.
func open(name string, flag int, perm fs.FileMode) (File, error) {
	var fd int
	err := uninterrupted("open", name, func() (err error) {
		fd, err = openDescriptor(name, flag|syscall.O_CLOEXEC, uint32(perm.Perm()))
		return err
	})
	if err != nil {
		return nil, err
	}
	return osFile{os.NewFile(uintptr(fd), name)}, nil
}

func (osFS) Mkdir(name string, perm fs.FileMode) error {
	if perm == DefaultPerm {
		return os.Mkdir(name, fs.ModePerm)
	}
	if err := os.Mkdir(name, perm.Perm()); err != nil {
		return err
	}
	return undoUmask(name, perm, func() (fs.FileInfo, error) { return os.Stat(name) }, func(perm fs.FileMode) error { return os.Chmod(name, perm) })
}

// refreshByOpening rests on the promise of NFS that an open shows all that came before a close.
func refreshByOpening(name string) error {
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// statfsNearest describes the file system of a name, or of the nearest folder above it that exists.
func statfsNearest(name string) (disk syscall.Statfs_t) {
	for uninterrupted("statfs", name, func() error { return syscall.Statfs(name, &disk) }) != nil && name != path.Dir(name) {
		name = path.Dir(name)
	}
	return disk
}

// hasFixedModes recognises a file system, such as exFAT or SMB, that refuses even a file's creator a chmod.
func hasFixedModes(err error) bool {
	return errors.Is(err, syscall.EPERM) || errors.Is(err, errors.ErrUnsupported)
}

// Rename avoids os.Rename, which refuses to replace an empty folder.
func (osFS) Rename(from, to string) error {
	for {
		switch err := syscall.Rename(from, to); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
		}
	}
}

func (osFS) Stat(name string) (fs.FileInfo, error)      { return os.Stat(name) }
func (osFS) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }
func (osFS) Readlink(name string) (string, error)       { return os.Readlink(name) }
func (osFS) Link(from, to string) error                 { return os.Link(from, to) }
func (osFS) Remove(name string) error                   { return os.Remove(name) }
func (osFS) Chmod(name string, perm fs.FileMode) error  { return os.Chmod(name, perm) }
func (osFS) SetGroup(name string, group int) error      { return os.Chown(name, -1, group) }

func (osFS) SetModTime(name string, modified time.Time) error {
	return os.Chtimes(name, time.Time{}, modified)
}

func (osFS) SyncDir(name string) error {
	folder, err := open(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (osFS) Free(name string) (int64, error) {
	var disk syscall.Statfs_t
	err := uninterrupted("statfs", name, func() error { return syscall.Statfs(name, &disk) })
	return int64(disk.Bavail) * blockSize(&disk), err
}

type osFile struct{ *os.File }

// control makes a system call on the file's descriptor.
func (f osFile) control(op string, call func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		err = uninterrupted(op, f.Name(), func() error { return call(int(fd)) })
	})
	return errors.Join(closed, err)
}

func uninterrupted(op, name string, call func() error) error {
	for {
		switch err := call(); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &fs.PathError{Op: op, Path: name, Err: err}
		}
	}
}
