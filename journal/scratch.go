package journal

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
	"github.com/zarrjournal/zarrjournal/storage"
	ownvfs "github.com/zarrjournal/zarrjournal/storage/vfs"
)

// maxIndexInMemory is how many bytes of tables may lack a disk before writers must wait.
const maxIndexInMemory = 16 << 20

// indexFolders returns where the index may keep its tables, in order of preference. The log's disk has its room
// watched. On NFS it comes last, since it is slow, and an open file without a name keeps its folder from being removed.
func indexFolders(options Options, traits storage.Traits) []string {
	switch {
	case options.FS != ownvfs.OS:
		return []string{os.TempDir()}
	case traits.CachesNames && options.Dir == traits.LogFolder:
		return []string{os.TempDir(), options.Dir}
	}
	return []string{options.Dir, os.TempDir()}
}

func openIndex(folders []string) (*index, error) {
	disk := &scratchFS{FS: vfs.NewMem(), folders: folders, memoryLimit: maxIndexInMemory}
	db, err := pebble.Open("", &pebble.Options{
		FS:                 disk,
		DisableWAL:         true,
		Logger:             pebbleLogger{},
		FormatMajorVersion: pebble.FormatNewest,
		MemTableSize:       4 << 20,
		CacheSize:          12 << 20, // memtables count against it
	})
	if err != nil {
		return nil, fmt.Errorf("opening the index: %w", err)
	}
	return &index{db: db, disk: disk}, nil
}

// CheckIndexRoom fails while the index holds much in memory that no disk had room for. A compaction empties it.
func (j *Journal) CheckIndexRoom() error {
	disk := j.index.disk
	// Pebble frees the tables that it no longer needs in the background.
	if disk.inMemory.Load() <= disk.memoryLimit || j.index.db.Metrics().Total().TablesSize <= disk.memoryLimit {
		return nil
	}
	return fault.Because(fault.DiskFull, nil,
		fault.NoSpace.Errorf("the index of waiting writes has no room in %s", strings.Join(disk.folders, " or ")))
}

type pebbleLogger struct{}

func (pebbleLogger) Infof(string, ...any) {}

func (pebbleLogger) Errorf(format string, args ...any) {
	slog.Error("the index of waiting writes", "cause", fmt.Sprintf(format, args...))
}

// Fatalf is left with bugs alone, since the files whose failure is fatal to Pebble are in memory.
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// scratchFS keeps Pebble's tables in files without names, and the rest in memory. So the index takes no lock,
// syncs nothing, and leaves nothing behind when the process is killed.
//
// No write to it fails, since Pebble would repeat that for ever and stall meanwhile. What one folder has no room
// for goes to the next, and in the end to memory.
type scratchFS struct {
	vfs.FS
	folders     []string
	tables      sync.Map // *table by name
	inMemory    atomic.Int64
	memoryLimit int64
}

func (s *scratchFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	entry, err := s.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return entry, err
	}
	contents := &table{disk: s, untried: s.folders}
	s.tables.Store(name, contents)
	return tableFile{entry, contents}, nil
}

func (s *scratchFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	entry, err := s.FS.Open(name, options...)
	if contents, ok := s.tables.Load(name); ok && err == nil {
		return tableFile{entry, contents.(*table)}, nil
	}
	return entry, err
}

func (s *scratchFS) Stat(name string) (vfs.FileInfo, error) {
	file, err := s.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

func (s *scratchFS) Remove(name string) error {
	s.free(name)
	return s.FS.Remove(name)
}

func (s *scratchFS) free(name any) {
	if contents, ok := s.tables.LoadAndDelete(name); ok {
		contents.(*table).free()
	}
}

func (s *scratchFS) close() {
	for name := range s.tables.Range {
		s.free(name)
	}
}

// table is the contents of one of Pebble's tables, which is written once and only then read.
type table struct {
	disk    *scratchFS
	untried []string
	// The contents are those of the files, end to end, and then the rest.
	files []*tablePart
	rest  []byte
	size  int64
}

type tablePart struct {
	*os.File
	size int64
	full bool
}

func (t *table) write(p []byte) {
	t.size += int64(len(p))
	for len(p) > 0 {
		if last := len(t.files) - 1; last >= 0 && !t.files[last].full {
			part := t.files[last]
			n, err := part.Write(p)
			part.size, part.full, p = part.size+int64(n), err != nil, p[n:]
			continue
		}
		if len(t.untried) == 0 {
			t.rest = append(t.rest, p...)
			t.disk.inMemory.Add(int64(len(p)))
			return
		}
		if file, err := scratch.FileIn(t.untried[0]); err == nil {
			t.files = append(t.files, &tablePart{File: file})
		}
		t.untried = t.untried[1:]
	}
}

func (t *table) readAt(p []byte, offset int64) (done int, _ error) {
	for _, part := range t.files {
		if offset < part.size {
			n, err := part.ReadAt(p[done:done+int(min(int64(len(p)-done), part.size-offset))], offset)
			if done += n; err != nil || done == len(p) {
				return done, err
			}
		}
		offset = max(offset-part.size, 0)
	}
	n, err := io.ReadFull(io.NewSectionReader(bytes.NewReader(t.rest), offset, int64(len(t.rest))), p[done:])
	return done + n, err
}

func (t *table) free() {
	for _, part := range t.files {
		_ = part.Close()
	}
	t.disk.inMemory.Add(-int64(len(t.rest)))
}

// tableFile is an empty file in memory, with the contents of a table.
type tableFile struct {
	vfs.File
	contents *table
}

func (f tableFile) Write(p []byte) (int, error) {
	f.contents.write(p)
	return len(p), nil
}

func (f tableFile) ReadAt(p []byte, offset int64) (int, error) { return f.contents.readAt(p, offset) }

func (f tableFile) Stat() (vfs.FileInfo, error) {
	entry, err := f.File.Stat()
	return tableInfo{entry, f.contents.size}, err
}

type tableInfo struct {
	vfs.FileInfo
	size int64
}

func (i tableInfo) Size() int64 { return i.size }
