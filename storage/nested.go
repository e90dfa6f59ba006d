package storage

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// FormatKey is the first key of every journal, by which a folder is known for one.
const FormatKey = "format"

// CheckOutermost refuses a store that lies inside another, whose journal would know nothing of this one.
func CheckOutermost(ctx context.Context, store Store) error {
	outer, err := store.Enclosing(ctx)
	if outer == "" || err != nil {
		return err
	}
	inner := strings.TrimPrefix(strings.TrimPrefix(store.Location(), outer), "/")
	return fault.Invalid.Errorf("%s lies inside the Zarr store %s: open that one, and name %q as the path in it", store.Location(), outer, inner)
}

func (s *folderStore) Enclosing(ctx context.Context) (string, error) {
	folder, found, err := OutermostAbove(ctx, s.plain.root[1:], func(_ context.Context, key string) error {
		_, err := s.fs.Stat("/" + key)
		return err
	})
	if !found {
		return "", err
	}
	return "/" + folder, err
}

// OutermostAbove is for an implementation of [Store.Enclosing]. It looks at every folder above a path,
// since Zarr 2 lets the folders between a group and its array go without metadata.
func OutermostAbove(ctx context.Context, inner string, stat func(ctx context.Context, key string) error) (folder string, found bool, _ error) {
	folders := []string{""}
	for end := range inner {
		if inner[end] == '/' {
			folders = append(folders, inner[:end])
		}
	}
	const signs = 4
	present := make([]bool, signs*len(folders))
	group, ctx := errgroup.WithContext(ctx)
	for i, folder := range folders {
		keys := []string{path.Join(folder, zarr.V3Document), path.Join(folder, zarr.V2Group), path.Join(folder, zarr.V2Array)}
		if folder != "" {
			keys = append(keys, folder+JournalSuffix+"/"+FormatKey)
		}
		for j, key := range keys {
			group.Go(func() error {
				err := stat(ctx, key)
				// A user's rights often end above the store.
				if present[signs*i+j] = err == nil; absent(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, fault.Invalid) {
					return nil
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil || !slices.Contains(present, true) {
		return "", false, err
	}
	return folders[slices.Index(present, true)/signs], true, nil
}

// InJournal reports whether a key of a plain view lies in the journal of another store. That store may
// be the older one, and its journal holds a token and waiting writes, so such a key is neither shown nor changed.
func InJournal(ctx context.Context, plain Area, key string) (bool, error) {
	folder, err := journalAround(ctx, plain, key)
	return folder != "", err
}

// journalAround returns the start of a key, up to the "/" after a journal's name, or "" if it lies in none.
func journalAround(ctx context.Context, plain Area, key string) (string, error) {
	for end := 0; strings.Contains(key, JournalSuffix); {
		length := strings.IndexByte(key[end:], '/')
		if length < 0 {
			break
		}
		end += length + 1
		if strings.HasSuffix(key[:end], JournalSuffix+removedSuffix+"/") {
			return key[:end], nil
		}
		if strings.HasSuffix(key[:end], JournalSuffix+"/") {
			if _, err := plain.Stat(ctx, key[:end]+FormatKey); !errors.Is(err, fs.ErrNotExist) {
				return key[:end], err
			}
		}
	}
	return "", nil
}

// WithoutJournals is for an implementation of [Store.Plain]: see [InJournal].
func WithoutJournals(plain Area) Area { return withoutJournals{plain} }

type withoutJournals struct{ Area }

func (a withoutJournals) check(ctx context.Context, key string) error {
	foreign, err := InJournal(ctx, a.Area, key)
	if foreign && err == nil {
		return noSuchKey(a.Name(key))
	}
	return err
}

func (a withoutJournals) Open(ctx context.Context, key string) (File, error) {
	if err := a.check(ctx, key); err != nil {
		return nil, err
	}
	return a.Area.Open(ctx, key)
}

func (a withoutJournals) ReadAll(ctx context.Context, key string) ([]byte, error) {
	if err := a.check(ctx, key); err != nil {
		return nil, err
	}
	return a.Area.ReadAll(ctx, key)
}

func (a withoutJournals) Stat(ctx context.Context, key string) (Info, error) {
	if err := a.check(ctx, key); err != nil {
		return Info{}, err
	}
	return a.Area.Stat(ctx, key)
}

func (a withoutJournals) Children(ctx context.Context, folder string) ([]string, error) {
	names, err := a.Area.Children(ctx, folder)
	prefix, _ := FolderPrefix(folder)
	names = slices.DeleteFunc(names, func(name string) (foreign bool) {
		if err == nil {
			foreign, err = InJournal(ctx, a.Area, prefix+name)
		}
		return foreign
	})
	return names, err
}

func (a withoutJournals) List(ctx context.Context, folder string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		plain := &lastStat{Area: a.Area}
		for info, err := range a.Area.List(ctx, folder) {
			foreign := false
			if err == nil {
				foreign, err = InJournal(ctx, plain, info.Key)
			}
			if (!foreign || err != nil) && !yield(info, err) || err != nil {
				return
			}
		}
	}
}

// lastStat repeats its answer for the same key, since a listing has all the keys of a folder in a row.
type lastStat struct {
	Area
	key  string
	info Info
	err  error
}

func (a *lastStat) Stat(ctx context.Context, key string) (Info, error) {
	if key != a.key {
		a.key = key
		a.info, a.err = a.Area.Stat(ctx, key)
	}
	return a.info, a.err
}
