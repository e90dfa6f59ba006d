package vfs

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

func (osFS) Traits(name string) Traits {
	kind := statfsNearest(name).Type
	if kind == unix.NFS_SUPER_MAGIC {
		seenOnNFS.add(name)
	}
	// The kernel does not say which program serves a FUSE mount, so each is taken for GlusterFS.
	return Traits{
		Local:       kind == unix.EXT4_SUPER_MAGIC || kind == unix.XFS_SUPER_MAGIC || uint32(kind) == unix.BTRFS_SUPER_MAGIC || kind == unix.TMPFS_MAGIC,
		CachesNames: kind == unix.NFS_SUPER_MAGIC, InheritsNFS4ACL: inheritsNFS4ACL(name), RacyRenames: kind == unix.FUSE_SUPER_MAGIC,
	}
}

// seenOnNFS holds the names that Traits has found on NFS, since to ask at each open would cost a request.
// All names that start with one of them count, so a store's name covers its journal.
var seenOnNFS prefixes

type prefixes struct {
	mu  sync.RWMutex
	all []string
}

func (p *prefixes) cover(name string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.ContainsFunc(p.all, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (p *prefixes) add(name string) {
	if !p.cover(name) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.all = append(p.all, name)
	}
}

// openDescriptor declines the delegation that an NFSv4 server offers with an open. If this host then froze,
// the server would hold up every other host's change to the file for 90 s. Linux declines it for direct
// I/O, which is turned off again at once.
func openDescriptor(name string, flag int, perm uint32) (int, error) {
	if flag&syscall.O_DIRECTORY != 0 || !seenOnNFS.cover(name) {
		return syscall.Open(name, flag, perm)
	}
	fd, err := syscall.Open(name, flag|syscall.O_DIRECT, perm)
	if errors.Is(err, syscall.EINVAL) { // it is a folder
		return syscall.Open(name, flag, perm)
	}
	if err != nil {
		return fd, err
	}
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flag); err != nil {
		_ = syscall.Close(fd)
	}
	return fd, err
}

// Refresh takes NFS one request, where opening and closing a file take two.
func (osFS) Refresh(name string) error {
	if !seenOnNFS.cover(name) { // every network file system honours an open
		return refreshByOpening(name)
	}
	err := uninterrupted("stat", name, func() error {
		return unix.Statx(unix.AT_FDCWD, name, unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, new(unix.Statx_t))
	})
	if errors.Is(err, syscall.ENOSYS) || errors.Is(err, syscall.EPERM) { // an old kernel, or an old container runtime
		return refreshByOpening(name)
	}
	return err
}
