package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// nfsLeftover is what an NFS client calls a file that was removed while open.
var nfsLeftover = regexp.MustCompile(`^\.nfs[0-9a-f]{16,}$`)

type folderArea struct {
	fs           vfs.FS
	root         string
	hiddenPrefix string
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

// lookUp calls find, and once more if the name seems absent: NFS caches that answer until the folder is opened.
func lookUp[T any](a *folderArea, name string, find func(string) (T, error)) (T, error) {
	found, err := find(name)
	if errors.Is(err, fs.ErrNotExist) && len(name) >= len(a.root) {
		switch folder, folderErr := lookUp(a, path.Dir(name), a.openPath); {
		case folderErr == nil:
			_ = folder.Close()
			found, err = find(name)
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
	info, err := lookUp(a, name, a.fs.Stat)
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
	file, err := lookUp(a, name, a.openPath)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = noSuchKey(name)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &folderFile{ctx: ctx, file: file, name: name, key: key, opened: info}, nil
}

func (a *folderArea) ReadAll(ctx context.Context, key string) ([]byte, error) {
	for retries := 2; ; retries-- {
		data, err := a.readOnce(ctx, key)
		// On NFS a file that another host replaces goes stale, even while it is open.
		if retries == 0 || !errors.Is(err, syscall.ESTALE) {
			return data, err
		}
	}
}

func (a *folderArea) readOnce(ctx context.Context, key string) ([]byte, error) {
	file, err := a.open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, file.opened.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.opened.Size()), data); err != nil {
		return nil, err
	}
	return data, nil
}

type folderFile struct {
	ctx       context.Context
	file      vfs.File
	name, key string
	opened    fs.FileInfo
}

func (f *folderFile) Info() Info   { return infoOf(f.key, f.opened) }
func (f *folderFile) Close() error { return f.file.Close() }

func (f *folderFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	n, readErr := f.file.ReadAt(p, offset)
	if err := f.checkUnchanged(); err != nil {
		return 0, err
	}
	return n, readErr
}

func (f *folderFile) checkUnchanged() error {
	now, err := f.file.Stat()
	if err == nil && (now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime())) {
		return fault.Conflict.Errorf("another program overwrote %s while it was being read", f.name)
	}
	return err
}

// child is an entry of a folder.
type child struct {
	name   string // a folder's ends in "/", which sorts it where its keys belong
	target string // where a symbolic link to a folder leads
}

// children lists a folder, leaving out all that is no key: temporaries, dangling links, sockets and the like.
func (a *folderArea) children(prefix string) ([]child, error) {
	folder := a.Name(strings.TrimSuffix(prefix, "/"))
	entries, err := lookUp(a, folder, a.fs.ReadDir)
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	children := make([]child, 0, len(entries))
	for _, entry := range entries {
		next, kind := child{name: entry.Name()}, entry.Type()
		if strings.HasPrefix(next.name, a.hiddenPrefix) || nfsLeftover.MatchString(next.name) || CheckKey(prefix+next.name) != nil {
			continue
		}
		if kind == fs.ModeSymlink {
			if kind, next.target, err = a.follow(folder + "/" + next.name); err != nil {
				return nil, err
			}
		}
		if kind.IsDir() {
			next.name += "/"
		} else if !kind.IsRegular() {
			continue
		}
		children = append(children, next)
	}
	slices.SortFunc(children, func(x, y child) int { return strings.Compare(x.name, y.name) })
	return children, nil
}

func (a *folderArea) follow(link string) (kind fs.FileMode, target string, err error) {
	info, err := a.fs.Stat(link)
	if absent(err) || errors.Is(err, syscall.ELOOP) {
		return fs.ModeIrregular, "", nil
	}
	if err != nil {
		return 0, "", err
	}
	if info.IsDir() {
		target, err = vfs.Resolve(a.fs, link)
	}
	return info.Mode().Type(), target, err
}

func (a *folderArea) Children(ctx context.Context, folder string) ([]string, error) {
	prefix, err := FolderPrefix(folder)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	children, err := a.children(prefix)
	var names []string
	for _, child := range children {
		names = append(names, child.name)
	}
	return names, err
}

var errStopped = errors.New("the caller stopped listing")

func (a *folderArea) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		if err := a.list(ctx, folder, yield); err != nil && !errors.Is(err, errStopped) {
			yield(Info{}, err)
		}
	}
}

func (a *folderArea) list(ctx context.Context, folder string, yield func(Info, error) bool) error {
	prefix, err := FolderPrefix(folder)
	if err != nil {
		return err
	}
	start, err := vfs.Resolve(a.fs, a.Name(prefix))
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return a.walk(ctx, prefix, []string{a.root, start}, yield)
}

// walk yields the files below prefix. trail has the true paths of the folders that led to it.
func (a *folderArea) walk(ctx context.Context, prefix string, trail []string, yield func(Info, error) bool) error {
	children, err := a.children(prefix)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	for _, child := range children {
		key := prefix + child.name
		switch {
		case !strings.HasSuffix(key, "/"):
			err = a.yieldFile(ctx, key, yield)
		case child.target == "":
			err = a.walk(ctx, key, append(trail, path.Join(trail[len(trail)-1], child.name)), yield)
		case !slices.ContainsFunc(trail, func(folder string) bool { return within(folder, child.target) }):
			err = a.walk(ctx, key, append(trail, child.target), yield)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *folderArea) yieldFile(ctx context.Context, key string, yield func(Info, error) bool) error {
	info, err := a.Stat(ctx, key)
	if absent(err) { // removed since its folder was read
		return nil
	}
	if err == nil && !yield(info, nil) {
		return errStopped
	}
	return err
}

// within reports whether name is folder or lies below it.
func within(name, folder string) bool {
	return folder == "/" || name == folder || strings.HasPrefix(name, folder+"/")
}
