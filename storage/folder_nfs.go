package storage

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"sync"
)

// An NFS client believes for up to a minute what a name led to, or that it was absent, and a file's
// attributes. It asks again about the names in a folder once it has refreshed that folder.

type refreshedKey struct{}

// AsOfNow returns a context for looking at many keys. What is read under it shows all that other hosts
// did before this call, but perhaps not what they do later. On NFS that saves a request for each key, and
// also shows that a folder further up was renamed.
func AsOfNow(ctx context.Context) context.Context {
	return context.WithValue(ctx, refreshedKey{}, new(sync.Map))
}

// refreshFolder makes this host forget what it knows of the names in a folder, or that the folder was absent.
func (a *folderArea) refreshFolder(ctx context.Context, folder string) error {
	if !a.cachesNames {
		return nil
	}
	refreshed, shared := ctx.Value(refreshedKey{}).(*sync.Map)
	refreshAbove := func() error {
		if len(folder) < len(a.root) {
			return nil
		}
		return a.refreshFolder(ctx, path.Dir(folder))
	}
	refresh := func() error {
		if err := a.fs.Refresh(folder); !absent(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		return nil
	}
	if shared {
		once, _ := refreshed.LoadOrStore(folder, sync.OnceValue(func() error { return errors.Join(refreshAbove(), refresh()) }))
		return once.(func() error)()
	}
	if err := a.fs.Refresh(folder); !absent(err) && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return errors.Join(refreshAbove(), refresh())
}

// statNow describes a file as the server has it.
func (a *folderArea) statNow(ctx context.Context, name string) (fs.FileInfo, error) {
	if !a.cachesNames {
		return lookUp(a, name, a.fs.Stat)
	}
	if err := a.refreshFolder(ctx, path.Dir(name)); err != nil {
		return nil, err
	}
	return a.statInFreshFolder(name)
}

func (a *folderArea) statInFreshFolder(name string) (info fs.FileInfo, err error) {
	if a.cachesNames { // another host may have written the file in place
		err = a.fs.Refresh(name)
	}
	if err == nil {
		info, err = a.fs.Stat(name)
	}
	if absent(err) {
		err = noSuchKey(name)
	}
	return info, err
}
