package storage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

type folderArea struct {
	fs           vfs.FS
	root         string
	hiddenPrefix string
	local        bool
	racyRenames  bool
	cachesNames  bool
	// othersWrite says that a name may come to lead to another file while the old file lives on.
	othersWrite bool
	ignoresCase atomic.Bool
	spellings   sync.Map // by folder
}

func (a *folderArea) Name(key string) string {
	if key == "" {
		return a.root
	}
	return a.root + "/" + key
}

// pathOf is the gate that every key passes on its way to the file system.
func (a *folderArea) pathOf(ctx context.Context, key string) (string, error) {
	if err := CheckKey(key); err != nil {
		return "", err
	}
	if strings.HasPrefix(key, a.hiddenPrefix) || strings.Contains(key, "/"+a.hiddenPrefix) {
		return "", fault.Invalid.Errorf("the key %q has a name that starts with %s, which is reserved", key, a.hiddenPrefix)
	}
	return a.Name(key), ctx.Err()
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func noSuchKey(name string) error { return &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT} }

// whileStale repeats an attempt that met a file which another host has replaced. GlusterFS goes on
// leading a name to the old file for a second.
func whileStale[T any](attempt func() (T, error)) (T, error) {
	const patience, pause = 3 * time.Second, 50 * time.Millisecond
	found, err := attempt()
	for waited := time.Duration(0); errors.Is(err, syscall.ESTALE) && waited < patience; waited += pause {
		time.Sleep(min(waited, pause))
		found, err = attempt()
	}
	return found, err
}

// lookUp calls find, and once more if the name seems absent: NFS caches that answer until the folder is opened.
func lookUp[T any](a *folderArea, name string, find func(string) (T, error)) (T, error) {
	attempt := func() (T, error) { return whileStale(func() (T, error) { return find(name) }) }
	found, err := attempt()
	if errors.Is(err, fs.ErrNotExist) && !a.local && len(name) >= len(a.root) {
		switch folder, folderErr := lookUp(a, path.Dir(name), a.openPath); {
		case folderErr == nil:
			_ = folder.Close()
			found, err = betweenTurns(a, name, attempt)
		case !absent(folderErr) && !errors.Is(folderErr, fs.ErrPermission):
			err = folderErr
		}
	}
	if absent(err) {
		err = noSuchKey(name)
	}
	return found, err
}

func (a *folderArea) openPath(name string) (vfs.File, error) {
	return a.fs.OpenFile(name, os.O_RDONLY, 0)
}

func infoOf(key string, info fs.FileInfo) Info {
	return Info{Key: key, Size: info.Size(), Stamp: strconv.FormatInt(info.ModTime().UnixNano(), 10)}
}

func (a *folderArea) Stat(ctx context.Context, key string) (Info, error) {
	name, err := a.pathOf(ctx, key)
	if err != nil {
		return Info{}, err
	}
	info, err := a.statNow(ctx, name)
	if err == nil {
		err = a.checkSpelling(key)
	}
	if err != nil {
		return Info{}, err
	}
	if !info.Mode().IsRegular() {
		return Info{}, noSuchKey(name)
	}
	return infoOf(key, info), nil
}

func (a *folderArea) Open(ctx context.Context, key string) (File, error) {
	file, err := a.open(ctx, key)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (a *folderArea) open(ctx context.Context, key string) (*folderFile, error) {
	name, err := a.pathOf(ctx, key)
	if err != nil {
		return nil, err
	}
	if a.othersWrite {
		if err := a.refreshFolder(ctx, path.Dir(name)); err != nil {
			return nil, err
		}
	}
	var info fs.FileInfo
	file, err := lookUp(a, name, func(name string) (vfs.File, error) {
		file, err := a.openPath(name)
		if err != nil {
			return nil, err
		}
		if info, err = file.Stat(); err != nil {
			_ = file.Close()
		}
		return file, err
	})
	if err != nil {
		return nil, err
	}
	err = a.checkSpelling(key)
	if err == nil && !info.Mode().IsRegular() {
		err = noSuchKey(name)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &folderFile{ctx: ctx, area: a, handles: []vfs.File{file}, name: name, key: key, opened: info}, nil
}

func (a *folderArea) ReadAll(ctx context.Context, key string) ([]byte, error) {
	// On a network file system, even a file that is replaced atomically can fail a read that is under way.
	var openErr error
	data, err := whileStale(func() ([]byte, error) {
		var file *folderFile
		if file, openErr = a.open(ctx, key); openErr != nil {
			return nil, nil //nolint:nilerr // the open has waited already
		}
		defer file.Close()
		data := make([]byte, file.opened.Size())
		_, err := io.ReadFull(io.NewSectionReader(file, 0, file.opened.Size()), data)
		// GlusterFS can give one file's size with the next one's contents.
		if errors.Is(err, fault.Conflict) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = fault.Conflict.Errorf("%s keeps changing while it is read: %w", file.name, syscall.ESTALE)
		}
		return data, err
	})
	if err = cmp.Or(openErr, err); err != nil {
		return nil, err
	}
	return data, nil
}

type folderFile struct {
	ctx       context.Context
	area      *folderArea
	name, key string
	opened    fs.FileInfo

	mu      sync.Mutex
	handles []vfs.File // the last is in use, and the others have gone stale
}

func (f *folderFile) Info() Info { return infoOf(f.key, f.opened) }

func (f *folderFile) handle() vfs.File {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.handles[len(f.handles)-1]
}

func (f *folderFile) Close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, handle := range f.handles {
		err = handle.Close()
	}
	return err
}

func (f *folderFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.readChecked(p, offset)
	// On NFS a file that another host replaces goes stale, even while it is open. Unshare does that, and keeps the stamp.
	if errors.Is(err, syscall.ESTALE) {
		again, openErr := f.area.open(f.ctx, f.key)
		if openErr != nil {
			return 0, f.overwritten()
		}
		f.mu.Lock()
		f.handles = append(f.handles, again.handle())
		f.mu.Unlock()
		return f.readChecked(p, offset)
	}
	return n, err
}

func (f *folderFile) readChecked(p []byte, offset int64) (int, error) {
	n, readErr := f.handle().ReadAt(p, offset)
	if err := f.checkUnchanged(); err != nil {
		return 0, err
	}
	return n, readErr
}

func (f *folderFile) checkUnchanged() error {
	now, err := f.handle().Stat()
	if err == nil && (now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime())) {
		return f.overwritten()
	}
	return err
}

func (f *folderFile) overwritten() error {
	return fault.Conflict.Errorf("another program overwrote or removed %s while it was being read", f.name)
}
