package vfs

import (
	"io"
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

// SyncLazily is fsync, which on macOS does not wait for the drive's cache.
func (f osFile) SyncLazily() error { return f.control("sync", syscall.Fsync) }

// Uncached returns the file as it is. Only Linux has a way around the cache here.
func Uncached(file File) io.WriterAt { return file }

func (osFS) Refresh(name string) error { return refreshByOpening(name) }

func (osFS) Traits(name string) Traits {
	var kind []byte
	for _, letter := range statfsNearest(name).Fstypename {
		kind = append(kind, byte(letter))
	}
	system := unix.ByteSliceToString(kind)
	return Traits{Local: system == "apfs", CachesNames: system == "nfs", SlowFlush: true}
}

func openDescriptor(name string, flag int, perm uint32) (int, error) {
	return syscall.Open(name, flag, perm)
}

// inheritsNFS4ACL finds none, since macOS leaves an access list alone when the mode changes.
func inheritsNFS4ACL(string) bool { return false }

func (osFS) AdmitNFS4Writers(string, string) error { return syscall.ENOTSUP }

func blockSize(disk *syscall.Statfs_t) int64 { return int64(disk.Bsize) }

// ACL finds none: the lists of macOS are of another kind, which leaves the mode's meaning alone.
func (osFS) ACL(string) (ACL, error) { return nil, nil }

func (osFS) SetACL(string, ACL, bool) error { return syscall.ENOTSUP }
