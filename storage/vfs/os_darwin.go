package vfs

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func (osFS) Clone(from File, to string, perm fs.FileMode) (File, error) {
	err := from.(osFile).control("clone", func(source int) error { return unix.Fclonefileat(source, unix.AT_FDCWD, to, 0) })
	if err != nil {
		return nil, err
	}
	var clone File
	if err = os.Chmod(to, perm); err == nil {
		clone, err = open(to, os.O_WRONLY, 0)
	}
	if err != nil {
		_ = os.Remove(to)
	}
	return clone, err
}

// SyncData is a full sync, since no lesser call reaches the disk on macOS.
func (f osFile) SyncData() error { return f.Sync() }

func blockSize(disk *syscall.Statfs_t) int64 { return int64(disk.Bsize) }

// ACL finds none: the lists of macOS are of another kind, which leaves the mode's meaning alone.
func (osFS) ACL(string) (ACL, error) { return nil, nil }

func (osFS) SetACL(string, ACL, bool) error { return syscall.ENOTSUP }
