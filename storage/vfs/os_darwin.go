package vfs

import "syscall"

// SyncData is a full sync, since no lesser call reaches the disk on macOS.
func (f osFile) SyncData() error { return f.Sync() }

func blockSize(disk *syscall.Statfs_t) int64 { return int64(disk.Bsize) }
