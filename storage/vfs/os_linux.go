package vfs

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func (fsys osFS) Clone(from File, to string, perm fs.FileMode) (File, error) {
	clone, err := fsys.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, err
	}
	err = clone.(osFile).control("clone", func(target int) error {
		return from.(osFile).control("clone", func(source int) error { return unix.IoctlFileClone(target, source) })
	})
	if err == nil {
		return clone, nil
	}
	if errors.Is(err, syscall.ENOTTY) {
		err = &fs.PathError{Op: "clone", Path: to, Err: syscall.ENOTSUP}
	}
	_, _ = clone.Close(), os.Remove(to)
	return nil, err
}

func (f osFile) SyncData() error { return f.control("sync", syscall.Fdatasync) }

func (f osFile) SyncLazily() error { return f.Sync() }

func blockSize(disk *syscall.Statfs_t) int64 { return disk.Frsize }

const (
	accessACL     = "system.posix_acl_access"
	defaultACL    = "system.posix_acl_default"
	aclVersion    = 2
	aclHeaderSize = 4
	aclEntrySize  = 8
	maxACLEntries = 1024
)

func hasNoACL(err error) bool {
	return errors.Is(err, syscall.ENODATA) || errors.Is(err, errors.ErrUnsupported)
}

func (osFS) ACL(name string) (ACL, error) {
	raw, size := make([]byte, aclHeaderSize+maxACLEntries*aclEntrySize), 0
	err := uninterrupted("getxattr", name, func() (err error) {
		size, err = syscall.Getxattr(name, accessACL, raw)
		return err
	})
	if hasNoACL(err) {
		return nil, nil
	}
	if err != nil || size <= aclHeaderSize {
		return nil, err
	}
	acl := make(ACL, (size-aclHeaderSize)/aclEntrySize)
	_, err = binary.Decode(raw[aclHeaderSize:], binary.LittleEndian, acl)
	return acl, err
}

func (osFS) SetACL(name string, acl ACL, handDown bool) error {
	raw, err := binary.Append(binary.LittleEndian.AppendUint32(nil, aclVersion), binary.LittleEndian, acl)
	attributes := []string{accessACL}
	if handDown {
		attributes = append(attributes, defaultACL)
	}
	for _, attribute := range attributes {
		if err == nil { // a list without entries removes the attribute
			err = uninterrupted("setxattr", name, func() error { return syscall.Setxattr(name, attribute, raw, 0) })
		}
	}
	return err
}
