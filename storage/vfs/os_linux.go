package vfs

import (
	"errors"
	"syscall"
)

func (f osFile) SyncData() error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		err = uninterrupted("sync", f.Name(), func() error { return syscall.Fdatasync(int(fd)) })
	})
	return errors.Join(closed, err)
}

func blockSize(disk *syscall.Statfs_t) int64 { return disk.Frsize }
