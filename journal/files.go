package journal

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const openSegments = 128

// segmentFiles reads segments by id, and keeps the last used open.
type segmentFiles struct {
	fs  vfs.FS
	dir string

	mu   sync.Mutex
	open *simplelru.LRU[uint64, *sharedFile]
}

type sharedFile struct {
	vfs.File
	users sync.WaitGroup
}

func newSegmentFiles(fsys vfs.FS, dir string) *segmentFiles {
	open, _ := simplelru.NewLRU(openSegments, func(_ uint64, file *sharedFile) {
		// Closing a deleted file frees its pages, which nobody should wait for.
		go func() {
			file.users.Wait()
			_ = file.Close()
		}()
	})
	return &segmentFiles{fs: fsys, dir: dir, open: open}
}

func (s *segmentFiles) name(id uint64) string { return filepath.Join(s.dir, segmentName(id)) }

func (s *segmentFiles) acquire(id uint64) (*sharedFile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shared, ok := s.open.Get(id)
	if !ok {
		file, err := s.fs.OpenFile(s.name(id), os.O_RDONLY, 0)
		if err != nil {
			return nil, err
		}
		shared = &sharedFile{File: file}
		s.open.Add(id, shared)
	}
	shared.users.Add(1)
	return shared, nil
}

// use calls read with a segment, and names the segment and the offset if it is missing or bad.
func (s *segmentFiles) use(at place, read func(io.ReaderAt) error) error {
	file, err := s.acquire(at.segment)
	if err == nil {
		err = read(file)
		file.users.Done()
	}
	const remedy = "restore it from a backup, or run `journald --salvage-log` to give up the writes from there on"
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Damaged.Errorf("%s is missing: %s", s.name(at.segment), remedy)
	case errors.Is(err, errBadFrame):
		return fault.Damaged.Errorf("%s is damaged or cut short at byte %d: %s", s.name(at.segment), at.offset, remedy)
	}
	return err
}

func (s *segmentFiles) readHeader(id uint64) (header segmentHeader, err error) {
	err = s.use(place{segment: id}, func(file io.ReaderAt) error {
		header, err = readSegmentHeader(file, id)
		return err
	})
	return header, err
}

// readFrame reads a frame that ends by limit, and checks its payload if asked to.
func (s *segmentFiles) readFrame(at place, limit int64, payload bool) (f frame, err error) {
	err = s.use(at, func(file io.ReaderAt) error {
		if f, err = readFrame(file, at, limit); err != nil || !payload {
			return err
		}
		return f.checkPayload(file)
	})
	return f, err
}

// reread reads a frame that was read or written before.
func (s *segmentFiles) reread(at place) (frame, error) { return s.readFrame(at, math.MaxInt64, false) }

func (s *segmentFiles) readTile(piece *stored.Piece, tile []byte) error {
	return s.use(place{piece.Segment, piece.Offset}, func(file io.ReaderAt) error {
		err := readFull(file, tile, piece.Offset)
		if err == nil && checksum.Of(tile) != piece.Checksum {
			return errBadFrame
		}
		return err
	})
}

// remove deletes a segment. One that stays behind is deleted at the next start.
func (s *segmentFiles) remove(id uint64) {
	_ = s.fs.Remove(s.name(id))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Remove(id)
}

func (s *segmentFiles) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Purge()
}
