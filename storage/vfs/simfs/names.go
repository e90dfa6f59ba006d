package simfs

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// child looks up a name in a folder, through the view's cache of misses.
func (f *FS) child(folder *inode, name string) (*inode, error) {
	if !folder.mode.IsDir() {
		return nil, syscall.ENOTDIR
	}
	if link := folder.links[name]; link != nil && !f.misses[folder][name] {
		return link.node, nil
	}
	if f.misses != nil {
		if f.misses[folder] == nil {
			f.misses[folder] = map[string]bool{}
		}
		f.misses[folder][name] = true
	}
	return nil, syscall.ENOENT
}

func (f *FS) find(name string) (node *inode, err error) {
	if !path.IsAbs(name) {
		return nil, syscall.EINVAL
	}
	node = f.root
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if part != "" {
			if node, err = f.child(node, part); err != nil {
				return nil, err
			}
		}
	}
	if strings.HasSuffix(name, "/") && !node.mode.IsDir() {
		return nil, syscall.ENOTDIR
	}
	return node, nil
}

func (f *FS) findFolder(name string) (*inode, error) { return f.find(name + "/") }

// slot is a name in a folder.
type slot struct {
	folder *inode
	name   string
}

func (s slot) link() *link { return s.folder.links[s.name] }

// slotOf is for changes, which reach the server and so refresh the folder.
func (f *FS) slotOf(name string) (slot, error) {
	name = path.Clean(name)
	folder, err := f.findFolder(path.Dir(name))
	if err == nil && name == "/" {
		err = syscall.EEXIST
	}
	delete(f.misses, folder)
	return slot{folder, path.Base(name)}, err
}

func (f *FS) existingSlot(name string) (slot, error) {
	if _, err := f.find(name); err != nil {
		return slot{}, err
	}
	return f.slotOf(name)
}

// add gives an inode a new name.
func (f *FS) add(name string, node *inode) error {
	to, err := f.slotOf(name)
	if err != nil {
		return err
	}
	if to.link() != nil {
		return syscall.EEXIST
	}
	if node.names == 0 && to.folder.mode&fs.ModeSetgid != 0 {
		node.group = to.folder.group
	}
	node.names++
	f.move(&link{node: node}, slot{}, to)
	return nil
}

// withNode runs an operation on an existing file or folder.
func (f *FS) withNode(kind Kind, name string, do func(*inode) error) error {
	return f.run(Op{Kind: kind, Path: name}, func() error {
		node, err := f.find(name)
		if err != nil {
			return err
		}
		return do(node)
	}, nil)
}

// Mkdir implements vfs.FS.
func (f *FS) Mkdir(name string, perm fs.FileMode) error {
	if perm == 0 {
		perm = 0o755
	}
	return f.run(Op{Kind: Mkdir, Path: name}, func() error { return f.add(name, f.newInode(fs.ModeDir|perm)) }, nil)
}

// Stat implements vfs.FS.
func (f *FS) Stat(name string) (info fs.FileInfo, err error) {
	err = f.withNode(Stat, name, func(node *inode) error {
		info = node.info(path.Base(name))
		return nil
	})
	return info, err
}

// ReadDir implements vfs.FS.
func (f *FS) ReadDir(name string) (entries []fs.DirEntry, err error) {
	err = f.withNode(ReadDir, name, func(folder *inode) error {
		if !folder.mode.IsDir() {
			return syscall.ENOTDIR
		}
		delete(f.misses, folder)
		for _, name := range slices.Sorted(maps.Keys(folder.links)) {
			entries = append(entries, fs.FileInfoToDirEntry(folder.links[name].node.info(name)))
		}
		return nil
	})
	return entries, err
}

// Readlink implements vfs.FS.
func (f *FS) Readlink(name string) (string, error) {
	return "", f.withNode(Stat, name, func(*inode) error { return syscall.EINVAL })
}

// Rename implements vfs.FS.
func (f *FS) Rename(from, to string) error {
	return f.run(Op{Kind: Rename, Path: from, To: to}, func() error {
		source, err := f.existingSlot(from)
		if err != nil {
			return err
		}
		target, err := f.slotOf(to)
		if err != nil {
			return err
		}
		moving := source.link()
		switch old := target.link(); {
		case strings.HasPrefix(path.Clean(to), path.Clean(from)+"/"):
			return syscall.EINVAL
		case old == nil:
		case old.node == moving.node:
			return nil
		case moving.node.mode.IsDir() && !old.node.mode.IsDir():
			return syscall.ENOTDIR
		case !moving.node.mode.IsDir() && old.node.mode.IsDir():
			return syscall.EISDIR
		default:
			if err := f.release(old.node); err != nil {
				return err
			}
		}
		f.move(moving, source, target)
		return nil
	}, nil)
}

// Link implements vfs.FS.
func (f *FS) Link(from, to string) error {
	return f.run(Op{Kind: Link, Path: from, To: to}, func() error {
		node, err := f.find(from)
		if err != nil {
			return err
		}
		if f.options.NoHardLinks || node.mode.IsDir() {
			return syscall.EPERM
		}
		return f.add(to, node)
	}, nil)
}

// Remove implements vfs.FS.
func (f *FS) Remove(name string) error {
	return f.run(Op{Kind: Remove, Path: name}, func() error {
		from, err := f.existingSlot(name)
		if err == nil {
			err = f.release(from.link().node)
		}
		if err == nil {
			f.move(from.link(), from, slot{})
		}
		return err
	}, nil)
}

// release takes one of an inode's names away.
func (d *disk) release(node *inode) error {
	if len(node.links) > 0 {
		return syscall.ENOTEMPTY
	}
	if node.names--; node.names == 0 {
		d.used -= int64(len(node.data))
	}
	return nil
}

// SetModTime implements vfs.FS.
func (f *FS) SetModTime(name string, modified time.Time) error {
	return f.withNode(SetAttr, name, func(node *inode) error {
		node.modified = modified.Truncate(f.options.TimeStep)
		return nil
	})
}

// Chmod implements vfs.FS. Modes and groups are durable at once.
func (f *FS) Chmod(name string, perm fs.FileMode) error {
	return f.withNode(SetAttr, name, func(node *inode) error {
		node.mode = node.mode.Type() | perm&^fs.ModeType
		return nil
	})
}

// SetGroup implements vfs.FS.
func (f *FS) SetGroup(name string, group int) error {
	return f.withNode(SetAttr, name, func(node *inode) error {
		node.group = group
		return nil
	})
}

// SyncDir implements vfs.FS.
func (f *FS) SyncDir(name string) error {
	settle := func(keep bool) error {
		folder, err := f.findFolder(name)
		if err == nil {
			folder.settleNames(keep)
		}
		return err
	}
	err := f.run(Op{Kind: SyncDir, Path: name}, func() error { return settle(true) }, func() { _ = settle(false) })
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) {
		return &fs.PathError{Op: string(Open), Path: name, Err: errors.Unwrap(err)}
	}
	return err
}

// Free implements vfs.FS.
func (f *FS) Free(name string) (free int64, err error) {
	err = f.withNode(Stat, name, func(*inode) error {
		free = f.free()
		return nil
	})
	return free, err
}

// ACL implements vfs.FS. Nothing here has one.
func (f *FS) ACL(string) (vfs.ACL, error) { return nil, nil }

// SetACL implements vfs.FS.
func (f *FS) SetACL(name string, _ vfs.ACL, _ bool) error {
	return f.withNode(SetAttr, name, func(*inode) error { return syscall.ENOTSUP })
}
