package bucket

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/storage"
)

var (
	errStopped = errors.New("the caller stopped listing")
	errTooMany = errors.New("too many keys to sort")
)

func (a *area) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		prefix, err := storage.FolderPrefix(folder)
		if err == nil {
			err = a.walk(ctx, a.prefix+prefix, func(found Object) error {
				if !yield(a.infoOf(found), nil) {
					return errStopped
				}
				return nil
			})
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(storage.Info{}, err)
		}
	}
}

// eachKey leaves out what is no key, such as the empty objects that some tools make for folders.
func (a *area) eachKey(ctx context.Context, prefix, delimiter string, visit func(Object) error) error {
	return a.each(ctx, prefix, delimiter, func(found Object) error {
		key := strings.TrimSuffix(strings.TrimPrefix(found.Key, a.prefix), delimiter)
		if valid := found.Key != prefix && storage.CheckKey(key) == nil; !valid {
			return nil
		}
		return visit(found)
	})
}

func (a *area) collect(ctx context.Context, prefix, delimiter string) (all []Object, err error) {
	err = a.eachKey(ctx, prefix, delimiter, func(found Object) error {
		if delimiter == "" && len(all) == a.SortLimit {
			return errTooMany
		}
		all = append(all, found)
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(x, y Object) int { return strings.Compare(x.Key, y.Key) })
	return slices.CompactFunc(all, func(x, y Object) bool { return x.Key == y.Key }), nil
}

func (a *area) walk(ctx context.Context, prefix string, visit func(Object) error) error {
	if a.Driver.Quirks().Flat {
		return a.eachKey(ctx, prefix, "", visit)
	}
	all, err := a.collect(ctx, prefix, "")
	if errors.Is(err, errTooMany) {
		all, err = a.collect(ctx, prefix, "/")
	}
	for i := 0; err == nil && i < len(all); i++ {
		if strings.HasSuffix(all[i].Key, "/") {
			err = a.walk(ctx, all[i].Key, visit)
		} else {
			err = visit(all[i])
		}
	}
	return err
}
