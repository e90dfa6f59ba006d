package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
)

func openIndex() (*index, error) {
	db, err := pebble.Open("", &pebble.Options{
		FS:                 &scratchFS{FS: vfs.NewMem()},
		DisableWAL:         true,
		Logger:             pebbleLogger{},
		FormatMajorVersion: pebble.FormatNewest,
		MemTableSize:       8 << 20,
		CacheSize:          48 << 20, // memtables count against it
	})
	if err != nil {
		return nil, fmt.Errorf("opening the index: %w", err)
	}
	return &index{db: db}, nil
}

type pebbleLogger struct{}

func (pebbleLogger) Infof(string, ...any) {}

func (pebbleLogger) Errorf(format string, args ...any) {
	slog.Error("the index in the temporary folder", "cause", fmt.Sprintf(format, args...))
}

// Fatalf is left with bugs alone, since the files whose failure is fatal to Pebble are in memory.
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// scratchFS keeps Pebble's tables in temporary files without names, and the rest in memory. So the
// index takes no lock, syncs nothing, and leaves nothing behind when the process is killed.
type scratchFS struct {
	vfs.FS
	tables sync.Map // *os.File by name
}

func (s *scratchFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	entry, err := s.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return entry, err
	}
	file, err := scratch.File()
	if err != nil {
		return nil, errors.Join(err, entry.Close())
	}
	s.tables.Store(name, file)
	return scratchTable{entry, file}, nil
}

func (s *scratchFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	entry, err := s.FS.Open(name, options...)
	if file, ok := s.tables.Load(name); ok && err == nil {
		return scratchTable{entry, file.(*os.File)}, nil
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
	if file, ok := s.tables.LoadAndDelete(name); ok {
		_ = file.(*os.File).Close()
	}
	return s.FS.Remove(name)
}

// scratchTable is an empty file in memory, with the contents of a temporary one.
type scratchTable struct {
	vfs.File
	contents *os.File
}

func (t scratchTable) Write(p []byte) (int, error) { return t.contents.Write(p) }

func (t scratchTable) ReadAt(p []byte, offset int64) (int, error) {
	return t.contents.ReadAt(p, offset)
}

func (t scratchTable) Stat() (vfs.FileInfo, error) {
	entry, err := t.File.Stat()
	contents, contentsErr := t.contents.Stat()
	if err = errors.Join(err, contentsErr); err != nil {
		return nil, err
	}
	return scratchInfo{entry, contents.Size()}, nil
}

type scratchInfo struct {
	vfs.FileInfo
	size int64
}

func (i scratchInfo) Size() int64 { return i.size }
