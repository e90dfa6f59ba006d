// Package vfs is the part of a POSIX file system that zarrjournal uses, so that tests can put one
// in its place that crashes and fails. Names are absolute paths; errors are those of package os.
package vfs

import (
	"io"
	"io/fs"
	"time"
)

// FS is a file system. It has no lock call, since cluster file systems cannot be trusted with them.
type FS interface {
	// OpenFile takes the flags of os.OpenFile. With O_CREATE, a file that it makes or truncates gets
	// exactly perm, whatever the umask, unless it inherits an NFSv4 access list.
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	// Mkdir gives the folder exactly perm, whatever the umask, unless perm is [DefaultPerm].
	Mkdir(name string, perm fs.FileMode) error
	// Stat follows symbolic links. The result's Sys is a *syscall.Stat_t.
	Stat(name string) (fs.FileInfo, error)
	// Refresh makes an NFS client ask its server about a file, or about a folder and so the names in it.
	Refresh(name string) error
	// ReadDir returns a folder's entries, sorted by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	// Readlink fails with EINVAL where name is not a symbolic link.
	Readlink(name string) (string, error)
	// Rename is rename(2): it replaces a file or an empty folder, and no other.
	Rename(from, to string) error
	Link(from, to string) error
	// Clone makes a new file that shares the blocks of an open one until either is written: a reflink.
	// Where the file system has none, it leaves no file, and the error matches [errors.ErrUnsupported].
	Clone(from File, to string, perm fs.FileMode) (File, error)
	// Remove removes a file or an empty folder.
	Remove(name string) error
	SetModTime(name string, modified time.Time) error
	Chmod(name string, perm fs.FileMode) error
	SetGroup(name string, group int) error
	// ACL returns nil for a file that has only its mode.
	ACL(name string) (ACL, error)
	// SetACL sets or, given nil, removes a list. With handDown, all that is made in the folder gets it too.
	SetACL(name string, acl ACL, handDown bool) error
	// AdmitNFS4Writers opens a file to exactly those whom the NFSv4 access list of a folder lets write there.
	AdmitNFS4Writers(name, folder string) error
	// SyncDir makes a folder's entries durable.
	SyncDir(name string) error
	// Free returns the bytes that the caller can still write to the disk that holds name.
	Free(name string) (int64, error)
	// Traits describes the file system that holds a name, or would hold it.
	Traits(name string) Traits
}

// Traits are where a file system differs from others. The zero value is safe for an unknown one.
type Traits struct {
	// Local says that no other host changes it, so that a name which seems absent is absent.
	Local bool
	// CachesNames says that it may show names and attributes that another host changed up to a minute ago, as NFS does.
	CachesNames bool
	// InheritsNFS4ACL says that the name's folder hands down an NFSv4 access list, which a chmod can discard.
	InheritsNFS4ACL bool
	// RacyRenames says that two renames to one name must not overlap, as on GlusterFS with several bricks.
	RacyRenames bool
	// SlowFlush says that [File.SyncLazily] is far quicker than [File.Sync], as on macOS.
	SlowFlush bool
}

// DefaultPerm asks Mkdir for the permissions that any other program's new folder would get.
const DefaultPerm fs.FileMode = 0

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	// Sync makes the contents, the size and the modification time durable.
	Sync() error
	// SyncData makes the contents and the size durable.
	SyncData() error
	// SyncLazily hands a file, or a folder's entries, to the drive. They are durable after the next other
	// sync of anything on that drive.
	SyncLazily() error
}
