package manifest

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// unpackedRecords is how many versions' overwritten bytes an open object keeps at hand.
const unpackedRecords = 8

// noteVersion keeps the newest version that this process has seen, which knows of the most derived objects.
func (h *History) noteVersion(version *Snapshot) {
	for known := h.newest.Load(); known == nil || known.Version < version.Version; known = h.newest.Load() {
		if h.newest.CompareAndSwap(known, version) {
			return
		}
	}
}

// newestKnown returns the newest version that this process has seen. It reads nothing.
func (s *Snapshot) newestKnown() *Snapshot {
	if newest := s.history.newest.Load(); newest != nil && newest.Version > s.Version {
		return newest
	}
	return s
}

// newerThan returns the newest version if it is later than one that the caller has tried, or else nil.
func (s *Snapshot) newerThan(ctx context.Context, tried *Snapshot) (*Snapshot, error) {
	h := s.history
	h.lookingForNewer.Lock() // Many readers miss their files at once, and one look serves them all.
	defer h.lookingForNewer.Unlock()
	if s.newestKnown().Version <= tried.Version {
		if _, err := h.Head(ctx); err != nil {
			return nil, err
		}
	}
	if newest := s.newestKnown(); newest.Version > tried.Version {
		return newest, nil
	}
	return nil, nil
}

// derive returns a derived object as a file, or nil if it needs its own as of a version.
func (s *Snapshot) derive(ctx context.Context, asOf *Snapshot, object *stored.Object) (*derivedFile, error) {
	holder, err := s.holderAsOf(ctx, asOf, object)
	if holder == nil {
		return nil, err
	}
	f := &derivedFile{ctx: ctx, line: s.lineOf(object), holder: holder, size: object.Size}
	if f.way, err = f.line.walk(ctx, holder, object.Rank); err != nil {
		return nil, err
	}
	f.ends = f.spans.ends()
	f.unpacked, err = lru.New[uint64, []byte](unpackedRecords)
	return f, err
}

// NeedsHolder returns the holder whose file has some of an object's bytes as of this version, or nil.
func (s *Snapshot) NeedsHolder(ctx context.Context, object *stored.Object) (*stored.Object, error) {
	f, err := s.derive(ctx, s, object)
	if f == nil || !f.needsHolder() {
		return nil, err
	}
	return f.holder, nil
}

// derivedFile puts a derived object together. Its reader checks the result, so the holder's bytes need no check.
type derivedFile struct {
	ctx  context.Context //nolint:containedctx // A file's reads end with the context that opened it.
	line line
	way
	ends     []int64
	size     int64
	holder   *stored.Object
	unpacked *lru.Cache[uint64, []byte]

	opening sync.Once
	file    storage.File
	openErr error
}

// Info names the holder, which is the file to blame for a wrong byte.
func (f *derivedFile) Info() storage.Info {
	return storage.Info{Key: ObjectKey(f.holder), Size: f.size}
}

func (f *derivedFile) Close() error {
	if f.opening.Do(func() { f.openErr = fs.ErrClosed }); f.file == nil {
		return nil
	}
	return f.file.Close()
}

func (f *derivedFile) ReadAt(p []byte, offset int64) (done int, _ error) {
	for _, part := range f.spans.appendRange(nil, f.ends, offset, int64(len(p))) {
		read := f.readOverwritten
		if part.source == laterObject {
			read = f.readHolder
		}
		if err := read(p[done:][:part.size], part); err != nil {
			return done, err
		}
		done += int(part.size)
	}
	if done < len(p) {
		return done, io.EOF
	}
	return done, nil
}

func (f *derivedFile) readHolder(p []byte, part span) error {
	journal := f.line.history.store.Journal()
	f.opening.Do(func() {
		if f.file, f.openErr = journal.Open(f.ctx, ObjectKey(f.holder)); errors.Is(f.openErr, fs.ErrNotExist) {
			f.openErr = f.line.missing(f.ctx, fault.Damaged.Errorf(
				"%s, which has most of this chunk's bytes, is missing, or another tool overwrote its plain key in place", journal.Name(ObjectKey(f.holder))))
		}
	})
	if f.openErr != nil {
		return f.openErr
	}
	if n, err := f.file.ReadAt(p, part.offset); n < len(p) {
		return err
	}
	return nil
}

func (f *derivedFile) readOverwritten(p []byte, part span) error {
	data, ok := f.unpacked.Get(part.source)
	if !ok {
		packed, err := f.line.overwritten(f.ctx, part.source)
		if err == nil {
			data, err = unpackOverwritten(packed)
		}
		if err != nil {
			return err
		}
		f.unpacked.Add(part.source, data)
	}
	if part.offset+part.size > int64(len(data)) {
		return io.EOF
	}
	copy(p, data[part.offset:])
	return nil
}

// follower finds an object again once a later version has derived it, or has given its line another holder.
type follower struct {
	ctx     context.Context //nolint:containedctx // A file's reads end with the context that opened it.
	version *Snapshot
	// tried is the last version that was asked where the object is.
	tried *Snapshot
}

// follow returns the object's file as of a newer version. If no version has another, it returns cause.
func (f *follower) follow(object *stored.Object, cause error) (storage.File, error) {
	for f.ctx.Err() == nil {
		newer, _ := f.version.newerThan(f.ctx, f.tried) // A failure to look says less than the cause.
		if newer == nil {
			break
		}
		f.tried = newer
		switch file, err := f.version.derive(f.ctx, newer, object); {
		case err != nil:
			cause = err
		case file != nil:
			return file, nil
		default:
			return nil, cause
		}
	}
	return nil, cause
}
