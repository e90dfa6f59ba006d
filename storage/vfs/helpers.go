package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// MkdirAll makes a folder and its missing parents, and syncs each folder that it adds to.
func MkdirAll(fsys FS, name string, perm fs.FileMode) error {
	if info, err := fsys.Stat(name); err == nil {
		if !info.IsDir() {
			return &fs.PathError{Op: "mkdir", Path: name, Err: syscall.ENOTDIR}
		}
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := path.Dir(name)
	if parent != name {
		if err := MkdirAll(fsys, parent, perm); err != nil {
			return err
		}
	}
	if err := fsys.Mkdir(name, perm); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(parent)
}

// RemoveAll removes a file, or a folder with all in it. It follows no symbolic link and syncs nothing.
// An absent name is not an error. NFS keeps a file that is open on this host: then all else is removed,
// and the error matches EBUSY.
func RemoveAll(fsys FS, name string) error {
	// A folder may fill again, with a file that NFS keeps or with the last work of a process on another host.
	const passes = 4
	err := fsys.Remove(name)
	for pass := 0; errors.Is(err, fs.ErrExist) && pass < passes; pass++ { // the folder is not empty
		if err = removeEntries(fsys, name); err == nil {
			err = fsys.Remove(name)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func removeEntries(fsys FS, folder string) error {
	entries, busy := fsys.ReadDir(folder)
	for _, entry := range entries {
		if err := RemoveAll(fsys, path.Join(folder, entry.Name())); errors.Is(err, syscall.EBUSY) {
			busy = err
		} else if err != nil {
			return err
		}
	}
	return busy
}

// ReadFile returns a file's contents.
func ReadFile(fsys FS, name string) ([]byte, error) {
	file, err := fsys.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	n, err := file.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// CopyFile copies the first size bytes of a file to the start of a new one. On NFSv4.2 the server does that by itself.
func CopyFile(to, from File, size int64) error {
	target, isOS := to.(osFile)
	source, bothOS := from.(osFile)
	if !isOS || !bothOS {
		const buffer = 1 << 20
		_, err := io.CopyBuffer(io.NewOffsetWriter(to, 0), io.NewSectionReader(from, 0, size), make([]byte, min(size+1, buffer)))
		return err
	}
	_, err := source.Seek(0, io.SeekStart)
	if err == nil {
		_, err = target.ReadFrom(io.LimitReader(source.File, size))
	}
	return err
}

const maxSymlinks = 40

// Resolve returns the absolute path, free of symbolic links, of a name that need not exist.
// A relative name starts at the working directory.
func Resolve(fsys FS, name string) (string, error) {
	if !path.IsAbs(name) {
		start, err := os.Getwd()
		if err != nil {
			return "", err
		}
		name = start + "/" + name // not cleaned: ".." after a link leaves the link's target
	}
	resolved, rest := "/", name
	for links := 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		if len(next) <= len(resolved) {
			resolved = next
			continue
		}
		target, err := fsys.Readlink(next)
		switch {
		case errors.Is(err, syscall.EINVAL), errors.Is(err, fs.ErrNotExist):
			resolved = next
		case err != nil:
			return "", err
		case links == maxSymlinks:
			return "", &fs.PathError{Op: "resolve", Path: name, Err: syscall.ELOOP}
		default:
			links++
			rest = target + "/" + rest
			if path.IsAbs(target) {
				resolved = "/"
			}
		}
	}
	return resolved, nil
}

// Group returns the id of a file's group.
func Group(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Gid) }

// Links returns how many names a file has.
func Links(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }

// Device returns the id of the file system that holds a file.
func Device(info fs.FileInfo) uint64 { return uint64(info.Sys().(*syscall.Stat_t).Dev) } //nolint:unconvert // its type differs between platforms

// SameFile reports whether two names lead to one file.
func SameFile(a, b fs.FileInfo) bool {
	x, y := a.Sys().(*syscall.Stat_t), b.Sys().(*syscall.Stat_t)
	return x.Dev == y.Dev && x.Ino == y.Ino
}
