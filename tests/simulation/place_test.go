package simulation

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

const (
	storeName = "data.zarr"
	location  = "/" + storeName
	// bucketLog is where a bucket's owners keep their log, on a disk that they all reach.
	bucketLog = "/log"
)

// place is what one process sees of the store: a folder on a disk, or a bucket beside a disk for the log.
type place struct {
	disk   *simfs.FS
	bucket *simbucket.Bucket // nil for a folder
	// borrows says that the journal may have no copy of a plain file.
	borrows bool
	// weak says that the bucket ignores conditions on copies and deletes.
	weak bool
}

// places are the kinds of storage, which seeds take in turn.
var places = []func() place{
	func() place { return place{disk: simfs.New(simfs.Options{})} },
	func() place { return inBucket(simbucket.Options{NewETags: true}) },
	func() place { return place{disk: simfs.New(simfs.Options{NoHardLinks: true}), borrows: true} },
	func() place { return place{disk: simfs.New(simfs.Options{Reflinks: true})} },
	func() place { return inBucket(simbucket.Options{}) },
	func() place { return inBucket(simbucket.Options{ConditionsOnPutAlone: true}) },
}

func inBucket(options simbucket.Options) place {
	return place{simfs.New(simfs.Options{}), simbucket.New(options).OneAtATime(), true, options.ConditionsOnPutAlone}
}

func newPlace(seed uint64) place { return places[seed%uint64(len(places))]() }

func (p place) open() (storage.Store, error) {
	if p.bucket != nil {
		return p.bucket.Open(storeName), nil
	}
	return storage.OpenFolder(p.disk, location)
}

func (p place) logDir() string {
	if p.bucket != nil {
		return bucketLog
	}
	return ""
}

// on returns another process's view of the bucket, with a view of the disk.
func (p place) on(disk *simfs.FS) place {
	if p.disk = disk; p.bucket != nil {
		p.bucket = p.bucket.View().OneAtATime()
	}
	return p
}

// sameHost returns another process's view, and otherHost one with NFS caches of its own.
func (p place) sameHost() place  { return p.on(p.disk.View()) }
func (p place) otherHost() place { return p.on(p.disk.NFSHost()) }

// crash returns what a power failure now might leave.
func (p place) crash(rng *rand.Rand) place {
	if p.disk = p.disk.Crash(rng); p.bucket != nil {
		p.bucket = p.bucket.Snapshot()
	}
	return p
}

// lostReply is an error for a hook to return: the operation is carried out, and fails all the same.
type lostReply struct{ error }

// setHook has hook called before each operation or request that changes something, with their count from 1. nil removes it.
func (p place) setHook(hook func(count int) error) {
	var count atomic.Int64
	before := func(mutates bool, lose func(error) error) error {
		if !mutates || hook == nil {
			return nil
		}
		err := hook(int(count.Add(1)))
		if lost, ok := errors.AsType[lostReply](err); ok {
			return lose(lost.error)
		}
		return err
	}
	p.disk.SetHook(func(op simfs.Op) error { return before(op.Kind.Mutates(), simfs.LostReply) })
	if p.bucket != nil {
		p.bucket.SetHook(func(request simbucket.Request) error { return before(request.Kind.Mutates(), simbucket.LostReply) })
	}
}

// kill fails all that the process does from now on.
func (p place) kill() {
	p.disk.SetHook(func(simfs.Op) error { return simfs.ErrKilled })
	if p.bucket != nil {
		p.bucket.SetHook(func(simbucket.Request) error { return simfs.ErrKilled })
	}
}
