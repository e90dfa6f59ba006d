package storage

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// nfsLeftover is what an NFS client calls a file that was removed while open.
var nfsLeftover = regexp.MustCompile(`^\.nfs[0-9a-f]{16,}$`)

// children lists a folder, leaving out all that is no key: temporaries, dangling links, sockets and the like.
// A folder's name ends in "/", which sorts it where its keys belong. targets says where symbolic links to folders lead.
func (a *folderArea) children(prefix string) (names []string, targets map[string]string, _ error) {
	folder := a.Name(strings.TrimSuffix(prefix, "/"))
	entries, err := lookUp(a, folder, a.fs.ReadDir)
	if err == nil {
		err = a.checkSpelling(strings.TrimSuffix(prefix, "/"))
	}
	if absent(err) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	names, targets = slices.Grow(names, len(entries)), map[string]string{}
	for _, entry := range entries {
		name, kind := entry.Name(), entry.Type()
		if strings.HasPrefix(name, a.hiddenPrefix) || nfsLeftover.MatchString(name) || CheckKey(prefix+name) != nil {
			continue
		}
		if kind == fs.ModeSymlink {
			if kind, targets[name+"/"], err = a.follow(folder + "/" + name); err != nil {
				return nil, nil, err
			}
		}
		if kind.IsDir() {
			names = append(names, name+"/")
		} else if kind.IsRegular() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, targets, nil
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
	if err := a.refreshFolder(ctx, path.Dir(a.Name(strings.TrimSuffix(prefix, "/")))); err != nil {
		return nil, err
	}
	names, _, err := a.children(prefix)
	if len(names) == 0 {
		return nil, err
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
	if err := a.refreshFolder(AsOfNow(ctx), path.Dir(a.Name(strings.TrimSuffix(prefix, "/")))); err != nil {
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
	children, targets, err := a.children(prefix)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	for len(children) > 0 {
		// On NFS each file takes a request, so neighbours are asked about together.
		files := 0
		for files < len(children) && !strings.HasSuffix(children[files], "/") && (files == 0 || a.cachesNames && files < folderParallel) {
			files++
		}
		switch child, target := children[0], targets[children[0]]; {
		case files > 0:
			err = a.yieldFiles(prefix, children[:files], yield)
		case target == "":
			err = a.walk(ctx, prefix+child, append(trail, path.Join(trail[len(trail)-1], child)), yield)
		case !slices.ContainsFunc(trail, func(folder string) bool { return within(folder, target) }):
			err = a.walk(ctx, prefix+child, append(trail, target), yield)
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		children = children[max(1, files):]
	}
	return nil
}

// yieldFiles describes files of a folder that was just read.
func (a *folderArea) yieldFiles(prefix string, files []string, yield func(Info, error) bool) error {
	infos := make([]fs.FileInfo, len(files))
	describe := func(i int) (err error) {
		if infos[i], err = a.statInFreshFolder(a.Name(prefix + files[i])); absent(err) { // removed meanwhile
			return nil
		}
		return err
	}
	var others errgroup.Group
	for i := 1; i < len(files); i++ {
		others.Go(func() error { return describe(i) })
	}
	if err := errors.Join(describe(0), others.Wait()); err != nil {
		return err
	}
	for i, info := range infos {
		if info != nil && info.Mode().IsRegular() && !yield(infoOf(prefix+files[i], info), nil) {
			return errStopped
		}
	}
	return nil
}

// within reports whether name is folder or lies below it.
func within(name, folder string) bool {
	return folder == "/" || name == folder || strings.HasPrefix(name, folder+"/")
}
