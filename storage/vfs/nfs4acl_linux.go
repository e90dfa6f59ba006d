package vfs

import (
	"encoding/binary"
	"path"
	"slices"
	"syscall"
)

// RFC 7530 encodes an access list as a count, and for each entry a type, flags, a mask and a padded name.
const (
	nfs4Attribute = "system.nfs4_acl"
	nfs4Word      = 4

	nfs4Allow = 0

	nfs4Inherited   = 0b0011 // by files, and by folders
	nfs4InheritOnly = 0b1000
	nfs4Inheritance = 0b1111

	nfs4Write = 0b10
)

type nfs4Entry struct {
	kind, flags, mask uint32
	name              []byte // with its length and its padding
}

func readNFS4ACL(name string) (entries []nfs4Entry, _ error) {
	const maxSize, fixedSize = 64 << 10, 4 * nfs4Word
	raw, size := make([]byte, maxSize), 0
	err := uninterrupted("getxattr", name, func() (err error) {
		size, err = syscall.Getxattr(name, nfs4Attribute, raw)
		return err
	})
	if err != nil {
		return nil, err
	}
	for raw = raw[min(nfs4Word, size):size]; len(raw) >= fixedSize; {
		word := func(i int) uint32 { return binary.BigEndian.Uint32(raw[i*nfs4Word:]) }
		end := min(len(raw), fixedSize+(int(word(3))+nfs4Word-1)/nfs4Word*nfs4Word)
		entries, raw = append(entries, nfs4Entry{word(0), word(1), word(2), raw[3*nfs4Word : end]}), raw[end:]
	}
	return entries, nil
}

// inheritsNFS4ACL reports whether a name's folder hands entries down to what is made in it.
func inheritsNFS4ACL(name string) bool {
	if !seenOnNFS.cover(name) {
		return false
	}
	entries, _ := readNFS4ACL(path.Dir(name))
	return slices.ContainsFunc(entries, func(entry nfs4Entry) bool { return entry.flags&nfs4Inherited != 0 })
}

func (osFS) AdmitNFS4Writers(name, folder string) error {
	entries, err := readNFS4ACL(folder)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry nfs4Entry) bool {
		return entry.flags&nfs4InheritOnly != 0 || entry.kind == nfs4Allow && entry.mask&nfs4Write == 0
	})
	raw := binary.BigEndian.AppendUint32(nil, uint32(len(entries)))
	for _, entry := range entries {
		for _, word := range []uint32{entry.kind, entry.flags &^ nfs4Inheritance, entry.mask} {
			raw = binary.BigEndian.AppendUint32(raw, word)
		}
		raw = append(raw, entry.name...)
	}
	return uninterrupted("setxattr", name, func() error { return syscall.Setxattr(name, nfs4Attribute, raw, 0) })
}
