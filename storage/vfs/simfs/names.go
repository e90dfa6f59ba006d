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

// walk follows a path, through the host's cache unless it must ask the server. It does not follow a final symbolic link.
func (f *FS) walk(name string, ask bool) (*link, error) {
	if !path.IsAbs(name) {
		return nil, syscall.EINVAL
	}
	found := &link{node: f.root}
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if part == "" {
			continue
		}
		if !found.node.mode.IsDir() {
			return nil, syscall.ENOTDIR
		}
		var err error
		if found, err = f.lookUp(f.slotIn(found.node, part), ask); err != nil {
			return nil, err
		}
		if found == nil {
			return nil, syscall.ENOENT
		}
	}
	if strings.HasSuffix(name, "/") && !found.node.mode.IsDir() {
		return nil, syscall.ENOTDIR
	}
	return found, nil
}

// reach is walk for an operation that goes to the server, where a stale handle makes the host look the path up anew.
func (f *FS) reach(name string) (*link, error) {
	found, err := f.walk(name, false)
	if errors.Is(err, syscall.ESTALE) || err == nil && f.isStale(found.node) {
		return f.walk(name, true)
	}
	return found, err
}

// follow is reach that follows a final symbolic link.
func (f *FS) follow(name string) (*link, error) {
	found, err := f.reach(name)
	if err == nil && found.node.target != "" {
		return f.follow(found.node.target)
	}
	return found, err
}

func (f *FS) find(name string) (*inode, error) {
	found, err := f.follow(name)
	if err != nil {
		return nil, err
	}
	return found.node, nil
}

func (f *FS) findFolder(name string) (*inode, error) { return f.find(name + "/") }

// slot is a name in a folder.
type slot struct {
	folder *inode
	name   string
}

func (s slot) link() *link { return s.folder.links[s.name] }

// slotIn spells a name as the folder does.
func (d *disk) slotIn(folder *inode, name string) slot {
	if d.options.IgnoresCase && folder.links[name] == nil {
		for other := range folder.links {
			if strings.EqualFold(name, other) {
				return slot{folder, other}
			}
		}
	}
	return slot{folder, name}
}

// slotOf is for changes, which reach the server and so refresh the folder.
func (f *FS) slotOf(name string) (slot, error) {
	if name = path.Clean(name); name == "/" {
		return slot{}, syscall.EEXIST
	}
	folder, err := f.findFolder(path.Dir(name))
	if err != nil {
		return slot{}, err
	}
	f.forget(folder)
	return f.slotIn(folder, path.Base(name)), nil
}

func (f *FS) existingSlot(name string) (slot, error) {
	if _, err := f.reach(name); err != nil {
		return slot{}, err
	}
	at, err := f.slotOf(name)
	if err == nil && at.link() == nil {
		err = syscall.ENOENT
	}
	return at, err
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
	f.forget(node)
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
		if kind == SetAttr {
			f.forget(node)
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
	err = f.run(Op{Kind: Stat, Path: name}, func() error {
		if found, err := f.walk(name, false); err == nil && found.node.target == "" {
			if info, err = f.attributesOf(found.node, path.Base(name)); err == nil {
				return nil
			}
		}
		node, err := f.find(name)
		if err == nil {
			info, err = f.attributesOf(node, path.Base(name))
		}
		return err
	}, nil)
	return info, err
}

// ReadDir implements vfs.FS.
func (f *FS) ReadDir(name string) (entries []fs.DirEntry, err error) {
	err = f.withNode(ReadDir, name, func(folder *inode) error {
		if !folder.mode.IsDir() {
			return syscall.ENOTDIR
		}
		f.forget(folder)
		for _, name := range slices.Sorted(maps.Keys(folder.links)) {
			entries = append(entries, fs.FileInfoToDirEntry(folder.links[name].node.info(name)))
		}
		return nil
	})
	return entries, err
}

// Readlink implements vfs.FS.
func (f *FS) Readlink(name string) (target string, err error) {
	err = f.run(Op{Kind: Stat, Path: name}, func() error {
		found, err := f.reach(name)
		if err != nil {
			return err
		}
		if target = found.node.target; target == "" {
			return syscall.EINVAL
		}
		return nil
	}, nil)
	return target, err
}

// Rename implements vfs.FS.
func (f *FS) Rename(from, to string) error {
	f.mu.Lock()
	begun := f.serial
	f.mu.Unlock()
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
		case f.options.RacyFolderRenames && old.node.mode.IsDir() && old.renamed > begun:
			old.node.names-- // the rename that came between is lost from view
		default:
			if _, err := f.unname(target); err != nil {
				return err
			}
		}
		f.move(moving, source, target)
		moving.renamed = f.serial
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
		if f.options.LinksAreSymbolic {
			node = f.newInode(fs.ModeSymlink | fs.ModePerm)
			node.target = from
		}
		return f.add(to, node)
	}, nil)
}

// Remove implements vfs.FS.
func (f *FS) Remove(name string) error {
	return f.run(Op{Kind: Remove, Path: name}, func() error {
		from, err := f.existingSlot(name)
		if err != nil {
			return err
		}
		setAside, err := f.unname(from)
		if err == nil && !setAside {
			f.move(from.link(), from, slot{})
		}
		return err
	}, nil)
}

// unname prepares for a name to be removed or replaced.
func (f *FS) unname(at slot) (setAside bool, err error) {
	node := at.link().node
	f.forget(node)
	if setAside, err = f.setAside(at); setAside || err != nil {
		return setAside, err
	}
	return false, f.release(node)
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
	sync := func(keep bool) error {
		folder, err := f.findFolder(name)
		if err == nil {
			folder.syncNames(keep)
			f.flushDrive(keep)
		}
		return err
	}
	err := f.run(Op{Kind: SyncDir, Path: name}, func() error { return sync(true) }, func() { _ = sync(false) })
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

// Traits implements vfs.FS.
func (f *FS) Traits(string) vfs.Traits {
	return vfs.Traits{CachesNames: f.host != nil, RacyRenames: f.options.RacyFolderRenames, SlowFlush: f.options.DriveCache}
}

// ACL implements vfs.FS. Nothing here has one.
func (f *FS) ACL(string) (vfs.ACL, error) { return nil, nil }

// SetACL implements vfs.FS.
func (f *FS) SetACL(name string, _ vfs.ACL, _ bool) error {
	return f.withNode(SetAttr, name, func(*inode) error { return syscall.ENOTSUP })
}

// AdmitNFS4Writers implements vfs.FS.
func (f *FS) AdmitNFS4Writers(name, _ string) error { return f.SetACL(name, nil, false) }
