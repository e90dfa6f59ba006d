package simfs

import (
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"time"
)

// CacheTime is how long a host believes a name or a file's attributes, on the clock that [FS.Advance] moves.
const CacheTime = time.Minute

const leftoverPrefix = ".nfs"

// host is what one NFS client remembers. A nil host is a local disk, which remembers nothing.
type host struct {
	names      map[*inode]map[string]cached[*link] // by folder; a nil link is a name that was absent
	attributes map[*inode]cached[fileInfo]
	opened     map[*link]int
	leftovers  map[*link]slot // where each file that was removed while open now lies
}

type cached[T any] struct {
	value T
	until time.Duration
}

// NFSHost returns a view from a new host that has the disk mounted over NFS, with the weakest behaviour of
// its versions. The [FS.View]s of that view are processes on the same host.
//
//   - It remembers what a name led to, or that it was absent, for [CacheTime], or until it opens, lists,
//     refreshes or changes that name's folder. So it can open a file or folder that was replaced or renamed.
//   - It remembers attributes as long, or until it opens, refreshes or changes the file.
//   - Once a file has lost its last name, its handle is stale: a path is then looked up anew, and an
//     open file fails with ESTALE.
//   - A file that is removed or replaced while it is open on this host lives on as .nfsXXXX until it
//     is closed. That name cannot be removed, and so neither can its folder.
func (f *FS) NFSHost() *FS {
	return &FS{disk: f.disk, host: &host{
		names: map[*inode]map[string]cached[*link]{}, attributes: map[*inode]cached[fileInfo]{},
		opened: map[*link]int{}, leftovers: map[*link]slot{},
	}}
}

// Advance moves the clock by which all hosts' caches expire. Nothing else moves it.
func (f *FS) Advance(by time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.clock += by
}

// Refresh implements vfs.FS.
func (f *FS) Refresh(name string) error {
	return f.withNode(Stat, name, func(node *inode) error {
		f.forget(node)
		return nil
	})
}

func (f *FS) isStale(node *inode) bool { return f.host != nil && node.names == 0 }

// forget drops what the host knows of a file, or of a folder and the names in it.
func (f *FS) forget(node *inode) {
	if f.host != nil {
		delete(f.host.names, node)
		delete(f.host.attributes, node)
	}
}

// lookUp finds a name in a folder, in the host's cache unless it must ask the server. It returns nil for none.
func (f *FS) lookUp(at slot, ask bool) (*link, error) {
	h := f.host
	if h == nil {
		return at.link(), nil
	}
	if known, ok := h.names[at.folder][at.name]; ok && !ask && f.clock < known.until {
		return known.value, nil
	}
	if f.isStale(at.folder) {
		return nil, syscall.ESTALE
	}
	if h.names[at.folder] == nil {
		h.names[at.folder] = map[string]cached[*link]{}
	}
	found := at.link()
	h.names[at.folder][at.name] = cached[*link]{found, f.clock + CacheTime}
	if found != nil {
		delete(h.attributes, found.node) // the reply has new ones
	}
	return found, nil
}

// attributesOf returns a file's attributes as this host believes them.
func (f *FS) attributesOf(node *inode, name string) (fs.FileInfo, error) {
	info := node.info(name)
	if h := f.host; h != nil {
		if known, ok := h.attributes[node]; ok && f.clock < known.until {
			known.value.name = name
			return &known.value, nil
		}
		if f.isStale(node) {
			return nil, syscall.ESTALE
		}
		h.attributes[node] = cached[fileInfo]{*info, f.clock + CacheTime}
	}
	return info, nil
}

// setAside renames a file that is about to lose its name, if it is open on this host, and reports whether it did.
func (f *FS) setAside(at slot) (bool, error) {
	open := at.link()
	if f.host == nil || f.host.opened[open] == 0 || open.node.mode.IsDir() {
		return false, nil
	}
	if strings.HasPrefix(at.name, leftoverPrefix) {
		return false, syscall.EBUSY
	}
	aside := slot{at.folder, fmt.Sprintf("%s%024x", leftoverPrefix, f.next())}
	f.host.leftovers[open] = aside
	f.move(open, at, aside)
	return true, nil
}

// closed removes what setAside left, once nothing on the host has it open.
func (f *FS) closed(l *link) {
	h := f.host
	if h == nil {
		return
	}
	if h.opened[l]--; h.opened[l] > 0 {
		return
	}
	if aside, ok := h.leftovers[l]; ok && aside.link() == l {
		_ = f.release(l.node) // it is a file
		f.move(l, aside, slot{})
		f.forget(aside.folder)
		f.forget(l.node)
	}
	delete(h.opened, l)
	delete(h.leftovers, l)
}
