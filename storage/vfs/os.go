package vfs

import (
	"errors"
	"io/fs"
	"os"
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
	file, err := open(name, flag|os.O_EXCL, perm)
	if errors.Is(err, fs.ErrExist) && flag&os.O_EXCL == 0 {
		return open(name, flag, perm)
	}
	if err != nil {
		return nil, err
	}
	if err := file.(osFile).Chmod(perm); err != nil && !hasFixedModes(err) {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// open avoids os.OpenFile, which spends several system calls on offering each file to the poller.
func open(name string, flag int, perm fs.FileMode) (File, error) {
	var fd int
	err := uninterrupted("open", name, func() (err error) {
		fd, err = syscall.Open(name, flag|syscall.O_CLOEXEC, uint32(perm.Perm()))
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
	if err := os.Chmod(name, perm); err != nil && !hasFixedModes(err) {
		return err
	}
	return nil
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
