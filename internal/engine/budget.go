package engine

import (
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	// spareSpace is left free besides what the waiting writes may take as chunks.
	spareSpace = 16 << 20
	// The disk is asked for its free space after this many bytes or this long, which on NFS is a request.
	spaceBytes    = 16 << 20
	spaceInterval = time.Second
)

// budget is all that the owner may take: cores and memory to build chunks with, and room on the log's disk.
type budget struct {
	building compactor.Budget

	fs          vfs.FS
	logFolder   string
	maxLogBytes int64
	// sharesDisk says that chunks are written to the disk that holds the log.
	sharesDisk bool
	// publishesCopies is asked only once the disk is nearly full, since it has to try.
	publishesCopies func() bool

	mu       sync.Mutex
	free     int64
	used     int64 // since free was measured
	measured time.Time
}

func newBudget(store storage.Store, log journal.Options, maxLogBytes int64) *budget {
	return &budget{
		building: compactor.NewBudget(parallel.Cores()),
		fs:       log.FS, logFolder: log.Dir, maxLogBytes: maxLogBytes, sharesDisk: store.Traits().LogFolder != "",
		publishesCopies: sync.OnceValue(func() bool { return storage.PublishesCopies(store) }),
	}
}

// freeAfter estimates the free space of the log's disk once so many more bytes are used.
func (b *budget) freeAfter(bytes int64, afresh bool) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if afresh || b.used > spaceBytes || time.Since(b.measured) > spaceInterval {
		free, err := b.fs.Free(b.logFolder)
		if err != nil {
			return 0, err
		}
		b.free, b.used, b.measured = free, 0, time.Now()
	}
	b.used += bytes
	return b.free - b.used, nil
}

// checkRoom fails if, with more bytes, the log would pass its limit or leave no room to compact it.
// The objects that waiting writes have stored count towards the limit, and need a second copy only where publishing makes one.
func (b *budget) checkRoom(logBytes, objectBytes, more int64, afresh bool) error {
	size := logBytes + more
	if size := size + objectBytes; b.maxLogBytes > 0 && size > b.maxLogBytes {
		return fault.Because(fault.LogLimit, nil,
			fault.NoSpace.Errorf("the log would take %s, past its limit of %s", humanize.IBytes(uint64(size)), humanize.IBytes(uint64(b.maxLogBytes))))
	}
	free, err := b.freeAfter(more, afresh)
	if err != nil {
		return err
	}
	needed := int64(spareSpace)
	if b.sharesDisk {
		needed += size
	}
	if free >= needed && free < needed+objectBytes && b.publishesCopies() {
		needed += objectBytes
	}
	if free < needed {
		return fault.Because(fault.DiskFull, nil, fault.NoSpace.Errorf("the disk of %s is full: it would have %s left, and compacting needs %s",
			b.logFolder, humanize.IBytes(uint64(max(free, 0))), humanize.IBytes(uint64(needed))))
	}
	return nil
}

// isHalfSpent reports whether a log of twice the size would leave no room, and this one is large enough to be the cause.
func (b *budget) isHalfSpent(logBytes, objectBytes int64) bool {
	if b.maxLogBytes > 0 && 2*(logBytes+objectBytes) > b.maxLogBytes {
		return true
	}
	if logBytes < spareSpace {
		return false
	}
	needed := spareSpace + logBytes
	if b.sharesDisk {
		needed += 2 * logBytes
	}
	free, err := b.freeAfter(0, false)
	return err == nil && free < needed
}
