package vfs

import "syscall"

// SyncData is a full sync, since no lesser call reaches the disk on macOS.
func (f osFile) SyncData() error { return f.Sync() }

func blockSize(disk *syscall.Statfs_t) int64 { return int64(disk.Bsize) }

// ACL finds none: the lists of macOS are of another kind, which leaves the mode's meaning alone.
func (osFS) ACL(string) (ACL, error) { return nil, nil }

func (osFS) SetACL(string, ACL, bool) error { return syscall.ENOTSUP }
