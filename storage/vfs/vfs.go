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
	// OpenFile takes the flags of os.OpenFile. A file that it creates gets exactly perm, whatever the umask.
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	// Mkdir gives the folder exactly perm, whatever the umask.
	Mkdir(name string, perm fs.FileMode) error
	// Stat follows symbolic links.
	Stat(name string) (fs.FileInfo, error)
	ReadDir(name string) ([]fs.DirEntry, error)
	// Rename is rename(2): it replaces a file or an empty folder, and no other.
	Rename(from, to string) error
	Link(from, to string) error
	// Remove removes a file or an empty folder.
	Remove(name string) error
	SetModTime(name string, modified time.Time) error
	// SyncDir makes a folder's entries durable.
	SyncDir(name string) error
	// Free returns the bytes that the caller can still write to the disk that holds name.
	Free(name string) (int64, error)
}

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
}
