package bucket

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// keysInPage is what every service lists in one request, at the least.
const keysInPage = 1000

func (a *area) Children(ctx context.Context, folder string) ([]string, error) {
	prefix, err := storage.FolderPrefix(folder)
	if err != nil {
		return nil, err
	}
	if prefix = a.prefix + prefix; a.Driver.Quirks().Flat {
		return a.listedChildren(ctx, prefix)
	}
	return a.occupiedChildren(ctx, prefix)
}

// listedChildren returns the names in a folder as the service lists them.
func (a *area) listedChildren(ctx context.Context, prefix string) (names []string, _ error) {
	children, err := a.collect(ctx, prefix, "/")
	for _, child := range children {
		names = append(names, strings.TrimPrefix(child.Key, prefix))
	}
	return names, err
}

// occupiedChildren leaves out the folders that hold no key, which a service with real folders goes on
// listing. A small tree takes one request. In a large one, it reads on while that costs far fewer
// requests than a look into each folder would.
func (a *area) occupiedChildren(ctx context.Context, prefix string) ([]string, error) {
	var occupied, listed []string
	seen, limit := 0, keysInPage
	err := a.eachKey(ctx, prefix, "", func(found Object) (err error) {
		name := strings.SplitAfterN(strings.TrimPrefix(found.Key, prefix), "/", 2)[0]
		if len(occupied) == 0 || occupied[len(occupied)-1] != name {
			occupied = append(occupied, name)
		}
		if seen++; seen == keysInPage {
			listed, err = a.listedChildren(ctx, prefix)
			limit += 4 * len(slices.DeleteFunc(slices.Clone(listed), isFile))
		}
		if err == nil && seen == limit {
			return errStopped
		}
		return err
	})
	slices.Sort(occupied)
	if occupied = slices.Compact(occupied); err == nil {
		return occupied, nil
	}
	if !errors.Is(err, errStopped) {
		return nil, err
	}
	indexes := func(yield func(int, error) bool) {
		for i, name := range listed {
			if _, known := slices.BinarySearch(occupied, name); !known && !isFile(name) && !yield(i, nil) {
				return
			}
		}
	}
	empty := make([]bool, len(listed))
	err = parallel.Each(ctx, Parallel, indexes, func(ctx context.Context, i int) error {
		err := a.eachKey(ctx, prefix+listed[i], "", func(Object) error { return errStopped })
		if empty[i] = err == nil; errors.Is(err, errStopped) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	names := listed[:0]
	for i, name := range listed {
		if !empty[i] {
			names = append(names, name)
		}
	}
	return names, nil
}

func isFile(name string) bool { return !strings.HasSuffix(name, "/") }
