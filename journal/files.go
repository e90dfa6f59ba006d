package journal

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const openFiles = 128

// Files reads segments and the files of spools by id, and keeps the last used open.
type Files struct {
	store storage.Store
	fs    vfs.FS
	dir   string

	mu      sync.Mutex
	open    *simplelru.LRU[uint64, *sharedFile]
	spooled map[uint64]string // keys in the store
	closed  chan struct{}     // closed once all evicted files are
}

type readable interface {
	io.ReaderAt
	io.Closer
}

type sharedFile struct {
	open  func() (readable, error)
	users sync.WaitGroup
}

// NewFiles returns a reader of the log in a folder, and of a store's spools.
func NewFiles(store storage.Store, fsys vfs.FS, dir string) *Files {
	s := &Files{store: store, fs: fsys, dir: dir, spooled: map[uint64]string{}}
	s.open, _ = simplelru.NewLRU(openFiles, func(_ uint64, shared *sharedFile) {
		// Closing a deleted file frees its pages, which nobody should wait for.
		earlier, closed := s.closed, make(chan struct{})
		s.closed = closed
		go func() {
			defer close(closed)
			shared.users.Wait()
			if file, err := shared.open(); err == nil {
				_ = file.Close()
			}
			<-earlier
		}()
	})
	s.closed = make(chan struct{})
	close(s.closed)
	return s
}

// AwaitFreed returns once the files that were deleted have given their space back.
func (s *Files) AwaitFreed() {
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	<-closed
}

// AddSpooled says which key of the journal area an id stands for.
func (s *Files) AddSpooled(id uint64, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spooled[id] = key
}

// Spooled returns the key that an id stands for, or "" for a segment of the log.
func (s *Files) Spooled(id uint64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spooled[id]
}

func (s *Files) name(id uint64) string {
	if isSpooled(id) {
		return s.store.Journal().Name(s.Spooled(id))
	}
	return filepath.Join(s.dir, segmentName(id))
}

func (s *Files) acquire(id uint64) *sharedFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	shared, ok := s.open.Get(id)
	if !ok {
		shared = &sharedFile{open: sync.OnceValues(func() (readable, error) {
			if isSpooled(id) {
				// The file outlives the call that opens it. The store's own retries are bounded.
				return s.store.Journal().Open(context.Background(), s.Spooled(id))
			}
			return s.fs.OpenFile(s.name(id), os.O_RDONLY, 0)
		})}
		s.open.Add(id, shared)
	}
	shared.users.Add(1)
	return shared
}

func (s *Files) forget(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Remove(id)
}

// use calls read with a file, and names the file and the offset if it is missing or bad.
func (s *Files) use(at place, read func(io.ReaderAt) error) error {
	shared := s.acquire(at.segment)
	file, err := shared.open()
	if err == nil {
		err = read(file)
	}
	if shared.users.Done(); err == nil {
		return nil
	}
	s.forget(at.segment) // it may be restored
	return asLogDamage(explainDamage(err, s.name(at.segment), at.offset))
}

// asLogDamage gives damage its reason. That does not suit a spool which the log has not taken, since it can be discarded.
func asLogDamage(err error) error {
	if reason, _ := fault.ReasonOf(err); reason != "" || !errors.Is(err, fault.Damaged) {
		return err
	}
	return fault.Because(fault.LogDamaged, nil, err)
}

// explainDamage names a file and an offset in the error, if that says that the file is missing or bad.
func explainDamage(err error, name string, offset int64) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Damaged.Errorf("%s is missing", name)
	case errors.Is(err, errBadFrame):
		return fault.Damaged.Errorf("%s is damaged or cut short at byte %d", name, offset)
	}
	return err
}

func (s *Files) readHeader(id uint64) (header segmentHeader, err error) {
	err = s.use(place{segment: id}, func(file io.ReaderAt) error {
		header, err = readSegmentHeader(file, id)
		return err
	})
	return header, err
}

// readFrame reads a frame that ends by limit, and checks its payload if asked to.
func (s *Files) readFrame(at place, limit int64, payload bool) (f frame, err error) {
	err = s.use(at, func(file io.ReaderAt) error {
		if f, err = readFrame(file, at, limit); err != nil || !payload {
			return err
		}
		return f.checkPayload(file)
	})
	return f, err
}

// reread reads a frame that is known to be whole.
func (s *Files) reread(at place) (frame, error) { return s.readFrame(at, math.MaxInt64, false) }

// remove deletes files. A segment that stays behind is deleted at the next start, a spool's file by collection.
func (s *Files) remove(ids []uint64) {
	if len(ids) == 0 {
		return
	}
	segments := slices.DeleteFunc(slices.Clone(ids), isSpooled)
	_ = parallel.Times(context.Background(), s.store.Traits().Parallel, len(segments), func(_ context.Context, i int) error {
		_ = s.fs.Remove(s.name(segments[i]))
		return nil
	})
	var keys []string
	s.mu.Lock()
	for _, id := range ids {
		if s.open.Remove(id); isSpooled(id) {
			keys = append(keys, s.spooled[id])
			delete(s.spooled, id)
		}
	}
	s.mu.Unlock()
	_ = storage.DeleteAll(context.Background(), s.store, keys)
}

// Close closes the open files.
func (s *Files) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Purge()
}
