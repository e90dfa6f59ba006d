package simfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

type file struct {
	view   *FS
	link   *link
	node   *inode
	name   string
	access int
}

// OpenFile implements vfs.FS.
func (f *FS) OpenFile(name string, flag int, perm fs.FileMode) (vfs.File, error) {
	opened := &file{view: f, name: name, access: flag & syscall.O_ACCMODE}
	op := Op{Kind: Open, Path: name}
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		op.Kind = Create
	}
	err := f.run(op, func() (err error) {
		if flag&os.O_CREATE != 0 {
			if _, err := f.follow(name); err != nil || flag&os.O_EXCL != 0 {
				if err := f.add(name, f.newInode(perm.Perm())); err != nil && (flag&os.O_EXCL != 0 || !errors.Is(err, fs.ErrExist)) {
					return err
				}
			}
		}
		return opened.open(flag&os.O_TRUNC != 0)
	}, nil)
	return opened.unless(err)
}

func (f *file) open(truncate bool) (err error) {
	view := f.view
	if f.link, err = view.follow(f.name); err != nil {
		return err
	}
	if f.node = f.link.node; f.node.mode.IsDir() && f.access != os.O_RDONLY {
		return syscall.EISDIR
	}
	if truncate {
		view.write(f.node, write{truncate: true})
	}
	view.forget(f.node)
	if view.files == nil {
		view.files = map[*file]bool{}
	}
	if view.files[f] = true; view.host != nil {
		view.host.opened[f.link]++
	}
	return nil
}

// unless returns a file that was just opened, or else closes it: only the reply may have been lost.
func (f *file) unless(err error) (vfs.File, error) {
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// CloseFiles closes all that this view has open, as the end of its process would.
func (f *FS) CloseFiles() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for open := range f.files {
		f.closed(open.link)
	}
	f.files = nil
}

// Clone implements vfs.FS. Like any written data, a clone's is durable only once it is synced.
func (f *FS) Clone(from vfs.File, to string, perm fs.FileMode) (vfs.File, error) {
	source := from.(*file)
	if !f.options.Reflinks {
		return nil, &fs.PathError{Op: string(Clone), Path: source.name, Err: syscall.ENOTSUP}
	}
	clone := &file{view: f, name: to, access: os.O_WRONLY}
	err := f.run(Op{Kind: Clone, Path: source.name, To: to}, func() error {
		if f.isStale(source.node) {
			return syscall.ESTALE
		}
		node := f.newInode(perm.Perm())
		if err := f.add(to, node); err != nil {
			return err
		}
		if len(source.node.data) > 0 {
			f.write(node, write{data: bytes.Clone(source.node.data)})
		}
		if f.options.DriveCache {
			node.syncedData, node.writes = bytes.Clone(source.node.syncedData), slices.Clone(source.node.writes)
		}
		return clone.open(false)
	}, nil)
	return clone.unless(err)
}

func (f *file) run(kind Kind, perform func() error, refused func()) error {
	return f.view.run(Op{Kind: kind, Path: f.name}, func() error {
		switch {
		case !f.view.files[f]:
			return fs.ErrClosed
		case kind != Stat && f.view.isStale(f.node):
			return syscall.ESTALE
		case kind == Read && f.access == os.O_WRONLY, kind == Write && f.access == os.O_RDONLY:
			return syscall.EBADF
		case kind == Read && f.node.mode.IsDir():
			return syscall.EISDIR
		}
		return perform()
	}, refused)
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.run(Read, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = copy(p, f.node.data[min(offset, int64(len(f.node.data))):])
		return nil
	}, nil)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.run(Write, func() error {
		if offset < 0 {
			return syscall.EINVAL
		}
		room := int64(len(f.node.data)) + f.view.free() - offset
		if n = int(max(0, min(int64(len(p)), room))); n > 0 {
			f.view.write(f.node, write{offset: int(offset), data: bytes.Clone(p[:n])})
			f.view.forget(f.node)
		}
		if n < len(p) {
			return syscall.ENOSPC
		}
		return nil
	}, nil)
	return n, err
}

func (f *file) Stat() (info fs.FileInfo, err error) {
	err = f.run(Stat, func() error {
		info, err = f.view.attributesOf(f.node, path.Base(f.name))
		return err
	}, nil)
	return info, err
}

func (f *file) Sync() error     { return f.sync(true) }
func (f *file) SyncData() error { return f.sync(false) }

func (f *file) sync(withTime bool) error {
	return f.run(Sync, func() error {
		f.node.sync(withTime)
		f.view.flushDrive(true)
		return nil
	}, func() {
		f.node.writes = nil
		f.view.flushDrive(false)
	})
}

func (f *file) SyncLazily() error {
	if !f.view.options.DriveCache {
		return f.Sync()
	}
	return f.run(LazySync, func() error {
		f.view.inDriveCache = append(f.view.inDriveCache, f.node)
		return nil
	}, func() {
		f.node.writes = nil
		f.node.syncNames(false)
	})
}

func (f *file) Close() error {
	f.view.mu.Lock()
	defer f.view.mu.Unlock()
	if !f.view.files[f] {
		return &fs.PathError{Op: "close", Path: f.name, Err: fs.ErrClosed}
	}
	delete(f.view.files, f)
	f.view.closed(f.link)
	return nil
}

type fileInfo struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	stat     syscall.Stat_t
}

func (n *inode) info(name string) *fileInfo {
	info := &fileInfo{name, n.mode, n.modified, syscall.Stat_t{Ino: n.number, Gid: uint32(n.group), Size: int64(len(n.data))}}
	setCount(&info.stat.Nlink, n.names)
	return info
}

// setCount sets a field whose type differs between platforms.
func setCount[T uint16 | uint32 | uint64](field *T, count int) { *field = T(count) }

func (i *fileInfo) Name() string       { return i.name }
func (i *fileInfo) Size() int64        { return i.stat.Size }
func (i *fileInfo) Mode() fs.FileMode  { return i.mode }
func (i *fileInfo) ModTime() time.Time { return i.modified }
func (i *fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (i *fileInfo) Sys() any           { return &i.stat }
