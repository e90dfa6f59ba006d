package simfs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

type file struct {
	view   *FS
	node   *inode
	name   string
	access int
	closed bool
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
			if err := f.add(name, f.newInode(perm.Perm())); err != nil && (flag&os.O_EXCL != 0 || !errors.Is(err, fs.ErrExist)) {
				return err
			}
		}
		if opened.node, err = f.find(name); err != nil {
			return err
		}
		if opened.node.mode.IsDir() && opened.access != os.O_RDONLY {
			return syscall.EISDIR
		}
		delete(f.misses, opened.node)
		if flag&os.O_TRUNC != 0 {
			f.write(opened.node, write{truncate: true})
		}
		return nil
	}, nil)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

// Clone implements vfs.FS. Like any written data, a clone's is durable only once it is synced.
func (f *FS) Clone(from vfs.File, to string, perm fs.FileMode) (vfs.File, error) {
	source := from.(*file)
	if !f.options.Reflinks {
		return nil, &fs.PathError{Op: string(Clone), Path: source.name, Err: syscall.ENOTSUP}
	}
	clone := &file{view: f, name: to, access: os.O_WRONLY}
	err := f.run(Op{Kind: Clone, Path: source.name, To: to}, func() error {
		clone.node = f.newInode(perm.Perm())
		err := f.add(to, clone.node)
		if err == nil && len(source.node.data) > 0 {
			f.write(clone.node, write{data: bytes.Clone(source.node.data)})
		}
		return err
	}, nil)
	if err != nil {
		return nil, err
	}
	return clone, nil
}

func (f *file) run(kind Kind, perform func() error, refused func()) error {
	return f.view.run(Op{Kind: kind, Path: f.name}, func() error {
		switch {
		case f.closed:
			return fs.ErrClosed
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
		info = f.node.info(path.Base(f.name))
		return nil
	}, nil)
	return info, err
}

func (f *file) Sync() error     { return f.sync(true) }
func (f *file) SyncData() error { return f.sync(false) }

func (f *file) sync(withTime bool) error {
	node := f.node
	return f.run(Sync, func() error {
		for _, w := range node.writes {
			node.syncedData = w.applyTo(node.syncedData)
		}
		node.writes = nil
		node.settleNames(true)
		if withTime {
			node.syncedTime = node.modified
		}
		return nil
	}, func() { node.writes = nil })
}

func (f *file) Close() error {
	f.view.mu.Lock()
	defer f.view.mu.Unlock()
	if f.closed {
		return &fs.PathError{Op: "close", Path: f.name, Err: fs.ErrClosed}
	}
	f.closed = true
	return nil
}

type fileInfo struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	stat     syscall.Stat_t
}

func (n *inode) info(name string) fs.FileInfo {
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
