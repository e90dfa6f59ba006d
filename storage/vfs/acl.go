package vfs

import (
	"io/fs"
	"slices"
)

// ACL is a POSIX access control list. Where a file has one, the group bits of its mode are only a mask:
// copying them alone would give its group what was meant for a few named users.
type ACL []ACLEntry

// ACLEntry is laid out as Linux stores it.
type ACLEntry struct {
	Tag, Perm uint16
	ID        uint32
}

// The tags of entries.
const (
	ACLOwner      = 0x01
	ACLUser       = 0x02
	ACLOwnerGroup = 0x04
	ACLMask       = 0x10
	ACLOther      = 0x20
)

// WithMode returns the list as a chmod to perm would leave it.
func (a ACL) WithMode(perm fs.FileMode) ACL {
	a = slices.Clone(a)
	for i, entry := range a {
		if shift, ok := map[uint16]int{ACLOwner: 6, ACLMask: 3, ACLOther: 0}[entry.Tag]; ok {
			a[i].Perm = uint16(perm >> shift & 7)
		}
	}
	return a
}

// WritersOnly returns the list for a file that only those who may write here can open.
func (a ACL) WritersOnly() ACL {
	const write, readWrite = 2, 6
	a = slices.Clone(a)
	for i, entry := range a {
		if a[i].Perm = 0; entry.Perm&write != 0 {
			a[i].Perm = readWrite
		}
	}
	return a
}
