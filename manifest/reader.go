package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Reader reads an object, and checks all that it returns.
type Reader struct {
	object *stored.Object
	last   atomic.Pointer[window]

	mu sync.Mutex
	// files are those that have held the object since it was opened. The last one is read.
	files    []openFile
	follower *follower
}

type openFile struct {
	storage.File
	area storage.Area
}

func newReader(area storage.Area, file storage.File, object *stored.Object) *Reader {
	return &Reader{object: object, files: []openFile{{file, area}}}
}

// OpenObject opens the object that the version holds under a key.
func (s *Snapshot) OpenObject(ctx context.Context, key string, object *stored.Object) (*Reader, error) {
	if reader := s.history.takePreloaded(object); reader != nil {
		return reader, nil
	}
	f, journal := &follower{ctx: ctx, version: s, tried: s.newestKnown()}, s.history.store.Journal()
	var derived *derivedFile
	var reader *Reader
	var err error
	if f.tried != s { // No version derives an object of its own.
		derived, err = s.derive(ctx, f.tried, object)
	}
	if derived != nil {
		reader = newReader(journal, derived, object)
	} else if own, ownErr := s.openOwnFile(ctx, key, object); ownErr == nil || err == nil {
		reader, err = own, ownErr
	}
	if reader == nil {
		file, err := f.follow(object, err)
		if err != nil {
			return nil, err
		}
		reader = newReader(journal, file, object)
	}
	reader.follower = f
	return reader, nil
}

func (s *Snapshot) openOwnFile(ctx context.Context, key string, object *stored.Object) (*Reader, error) {
	reader, err := s.openObject(ctx, key, object)
	// The owner may have learned the object's checksums since this process last looked.
	if errors.Is(err, fault.Damaged) && !IsChecked(object) && s.history.refreshLearned(ctx) {
		return s.openObject(ctx, key, object)
	}
	return reader, err
}

func (s *Snapshot) openObject(ctx context.Context, key string, object *stored.Object) (*Reader, error) {
	h, store := s.history, s.history.store
	object, err := h.WithChecksums(ctx, object)
	if err != nil {
		return nil, err
	}
	reader, err := openReader(ctx, store.Journal(), ObjectKey(object), object, store.Traits().SharesFiles)
	if !errors.Is(err, fs.ErrNotExist) {
		return reader, err
	}
	// A borrowed object is at its plain key, until it is kept just before that key is replaced.
	// So if it is still not kept after the plain file was opened, that file was the right one.
	borrowed, borrowErr := openReader(ctx, store.Plain(), key, object, false)
	if borrowErr == nil {
		if stamped, err := h.IsStamped(ctx, object, new(borrowed.files[0].Info())); err == nil && stamped {
			return borrowed, nil
		}
	}
	kept, err := h.FindKept(ctx, object)
	if kept != nil || err != nil {
		if borrowErr == nil {
			_ = borrowed.Close()
		}
		if err != nil {
			return nil, err
		}
		return openReader(ctx, store.Journal(), kept.Key, object, store.Traits().SharesFiles)
	}
	// With another stamp, the plain file may be a copy of the object, or a later version's.
	if borrowErr == nil {
		if borrowErr = fault.Damaged; IsChecked(object) {
			_, borrowErr = borrowed.WriteTo(io.Discard)
		}
		if borrowErr != nil {
			_ = borrowed.Close()
		}
	}
	if errors.Is(borrowErr, fs.ErrNotExist) || errors.Is(borrowErr, fault.Damaged) {
		return nil, s.missing(ctx, fault.Damaged.Errorf("%s is missing, and %s no longer holds the same bytes",
			store.Journal().Name(ObjectKey(object)), store.Plain().Name(key)))
	}
	if borrowErr != nil {
		return nil, borrowErr
	}
	return borrowed, nil
}

func openReader(ctx context.Context, area storage.Area, key string, object *stored.Object, mayChange bool) (*Reader, error) {
	file, err := area.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	if info := file.Info(); info.Size != object.Size || mayChange && !IsChecked(object) && !Stamped(object, &info) {
		_ = file.Close()
		return nil, openFile{file, area}.damaged("has changed size or time")
	}
	return newReader(area, file, object), nil
}

func (f openFile) damaged(what string) error {
	return fault.Damaged.Errorf("%s %s: it is damaged, or another tool overwrote its plain key in place", f.area.Name(f.Info().Key), what)
}

// Size returns the object's size.
func (r *Reader) Size() int64 { return r.object.Size }

// Close releases the file.
func (r *Reader) Close() (err error) {
	r.last.Swap(nil).release()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, file := range r.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// ReadAt implements [io.ReaderAt].
func (r *Reader) ReadAt(p []byte, offset int64) (int, error) {
	end := min(offset+int64(len(p)), r.object.Size)
	if offset < 0 || offset > end {
		return 0, io.EOF
	}
	low, high := offset, end
	if IsChecked(r.object) {
		low, high = offset/checksumBlock*checksumBlock, min((end+checksumBlock-1)/checksumBlock*checksumBlock, r.object.Size)
	}
	var err error
	if low == offset && high == end {
		err = r.readBlocks(p[:end-offset], low)
	} else {
		err = r.readWithin(p[:end-offset], offset, low, high)
	}
	if err != nil {
		return 0, err
	}
	if n := int(end - offset); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

// window is checked blocks, in pooled memory.
type window struct {
	offset int64
	data   []byte
}

// readWithin reads part of the blocks from low to high. It keeps them, since the next inner chunk of a
// shard often lies in the last. A read that overlaps with another goes without.
func (r *Reader) readWithin(p []byte, offset, low, high int64) error {
	w := r.last.Swap(nil)
	if w != nil && offset >= w.offset && offset < w.offset+int64(len(w.data)) {
		n := copy(p, w.data[offset-w.offset:])
		p, offset = p[n:], offset+int64(n)
		low = offset // if anything is left, it starts a block
	}
	if len(p) > 0 {
		w.release()
		w = &window{low, pool.Get(int(high - low))}
		if err := r.readBlocks(w.data, low); err != nil {
			w.release()
			return err
		}
		copy(p, w.data[offset-low:])
	}
	r.last.Swap(w).release()
	return nil
}

func (w *window) release() {
	if w != nil {
		pool.Put(w.data)
	}
}

// readBlocks goes on in another file if a later version has taken this one away, as a bucket or NFS lets it.
func (r *Reader) readBlocks(blocks []byte, offset int64) error {
	file, err := r.fileAfter(nil, nil)
	for err == nil {
		if err = r.readFrom(file, blocks, offset); err == nil {
			break
		}
		file, err = r.fileAfter(file.File, err)
	}
	return err
}

// fileAfter returns the file to read, given one that has failed with a cause, or nil.
func (r *Reader) fileAfter(failed storage.File, cause error) (openFile, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files[len(r.files)-1].File == failed {
		if r.follower == nil {
			return openFile{}, cause
		}
		file, err := r.follower.follow(r.object, cause)
		if err != nil {
			return openFile{}, err
		}
		r.files = append(r.files, openFile{file, r.follower.version.history.store.Journal()})
	}
	return r.files[len(r.files)-1], nil
}

func (r *Reader) readFrom(file openFile, blocks []byte, offset int64) error {
	if n, err := file.ReadAt(blocks, offset); n < len(blocks) {
		if errors.Is(err, io.EOF) {
			return file.damaged("is cut short")
		}
		return fmt.Errorf("reading %s: %w", file.area.Name(file.Info().Key), err)
	}
	for at := 0; at < len(blocks) && IsChecked(r.object); at += checksumBlock {
		if checksum.Of(blocks[at:min(at+checksumBlock, len(blocks))]) != r.object.Checksums[(offset+int64(at))/checksumBlock] {
			return file.damaged(fmt.Sprintf("fails its checksum at byte %d", offset+int64(at)))
		}
	}
	return nil
}

// WriteTo writes the whole object.
func (r *Reader) WriteTo(w io.Writer) (int64, error) { return Contents{r, r.Size()}.WriteTo(w) }
