// Package simfs is a file system in memory that can crash, fail and pause, for tests.
//
// It keeps no more promises than POSIX makes. A file's Sync makes its contents durable but not its
// name, which takes a SyncDir. [FS.Crash] keeps what was synced and a random part of the rest. A [Hook]
// sees each operation first:
//
//	disk := simfs.New(simfs.Options{})
//	disk.SetHook(func(op simfs.Op) error {
//		if op.Kind.Mutates() {
//			crashes = append(crashes, disk.Crash(rng))
//		}
//		return nil
//	})
//
// [FS.NFSHost] adds the caches of an NFS client, and [Options] the habits of other systems.
// It records permissions without enforcing them. It is safe for concurrent use.
package simfs

import (
	"errors"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Options describe a disk. They carry over a crash.
type Options struct {
	// Capacity is how many bytes all files can hold. 0 is no limit.
	Capacity int64
	// NoHardLinks makes Link fail with EPERM.
	NoHardLinks bool
	// Reflinks makes Clone work. A clone takes as much of the Capacity as a copy.
	Reflinks bool
	// LinksAreSymbolic makes Link answer with a symbolic link, as BeeGFS can be set to do.
	LinksAreSymbolic bool
	// RacyFolderRenames lets two overlapping renames of folders to one name both succeed, as on GlusterFS.
	// The first is lost. A rename is under way from the call on, so also while its hook runs.
	RacyFolderRenames bool
	// IgnoresCase takes names that differ only by case for one, as macOS does.
	IgnoresCase bool
	// DriveCache makes what is synced lazily durable only at the next other sync of any file, as on macOS.
	// A clone is then as durable as its source, as on APFS.
	DriveCache bool
	// TimeStep is the granularity of modification times.
	TimeStep time.Duration
}

// Kind is a kind of operation, named as in [fs.PathError].
type Kind string

// The kinds of operation. An OpenFile that may create or truncate is a Create.
const (
	Open     Kind = "open"
	Read     Kind = "read"
	Stat     Kind = "stat"
	ReadDir  Kind = "readdir"
	Create   Kind = "create"
	Write    Kind = "write"
	Sync     Kind = "sync"
	LazySync Kind = "lazysync"
	SyncDir  Kind = "syncdir"
	Mkdir    Kind = "mkdir"
	Rename   Kind = "rename"
	Link     Kind = "link"
	Clone    Kind = "clone"
	Remove   Kind = "remove"
	SetAttr  Kind = "setattr"
)

// Mutates reports whether the operation can change what a crash leaves.
func (k Kind) Mutates() bool { return k != Open && k != Read && k != Stat && k != ReadDir }

// Op is an operation that is about to run.
type Op struct {
	Kind Kind
	Path string
	// To is the new name in a Rename, a Link or a Clone.
	To string
	// Count numbers a view's mutating operations from 1. It is 0 for the others.
	Count int
}

// Hook is called before each operation, in the caller's goroutine and with no lock held, so it may
// block or use the file system. An error, such as syscall.EIO, fails the operation instead. A sync that
// fails drops what it should have made durable, as Linux does: reads still see that, and no later sync saves it.
type Hook func(Op) error

// LostReply is an error for a Hook to return: the operation runs, and reports err in place of success.
func LostReply(err error) error { return lostReply{err} }

// ErrKilled is an error for a Hook to return: the operation never began, so a sync drops nothing.
var ErrKilled = errors.New("the process was killed")

type lostReply struct{ error }

// FS is one view of a disk: what one process or host sees.
type FS struct {
	*disk
	hook  atomic.Pointer[Hook]
	count atomic.Int64
	host  *host
	files map[*file]bool // those that are open
}

var _ vfs.FS = (*FS)(nil)

type disk struct {
	mu       sync.Mutex
	options  Options
	root     *inode
	used     int64
	serial   uint64 // numbers inodes and changes
	lastTime time.Time
	clock    time.Duration // by which the hosts' caches expire

	inDriveCache []*inode
}

// New returns an empty disk.
func New(options Options) *FS {
	d := &disk{options: options}
	d.root = d.newInode(fs.ModeDir | 0o755)
	d.root.names = 1
	return &FS{disk: d}
}

// View returns another view of the same disk from the same host, with its own hook and count.
func (f *FS) View() *FS { return &FS{disk: f.disk, host: f.host} }

// SetHook sets this view's hook. nil removes it.
func (f *FS) SetHook(hook Hook) { f.hook.Store(&hook) }

// Count returns how many mutating operations this view has begun.
func (f *FS) Count() int { return int(f.count.Load()) }

// run performs one operation under the disk's lock, or else refused, if given, when the hook fails it.
func (f *FS) run(op Op, perform func() error, refused func()) error {
	if op.Kind.Mutates() {
		op.Count = int(f.count.Add(1))
	}
	var err error
	if hook := f.hook.Load(); hook != nil && *hook != nil {
		err = (*hook)(op)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if lost, ok := errors.AsType[lostReply](err); ok {
		if err = perform(); err == nil {
			err = lost.error
		}
	} else if err == nil {
		err = perform()
	} else if refused != nil && !errors.Is(err, ErrKilled) {
		refused()
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
	return nil
}

func (d *disk) free() int64 {
	if d.options.Capacity == 0 {
		return math.MaxInt64 >> 8
	}
	return max(0, d.options.Capacity-d.used)
}

// now never repeats itself, unless TimeStep makes it.
func (d *disk) now() time.Time {
	if now := time.Now().Round(0); now.After(d.lastTime) {
		d.lastTime = now
	} else {
		d.lastTime = d.lastTime.Add(1)
	}
	return d.lastTime.Truncate(d.options.TimeStep)
}

func (d *disk) next() uint64 {
	d.serial++
	return d.serial
}
