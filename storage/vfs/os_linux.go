package vfs

import (
	"encoding/binary"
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
