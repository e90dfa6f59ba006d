package cloud

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/storage"
)

// sortLimit is how many keys are sorted in memory, where a service does not list in byte order.
// A folder with more is listed one subfolder at a time.
const sortLimit = 250_000

var (
	errStopped = errors.New("the caller stopped listing")
	errTooMany = errors.New("too many keys to sort")
)

func (a *area) Children(ctx context.Context, folder string) ([]string, error) {
	prefix, err := storage.FolderPrefix(folder)
	if err != nil {
		return nil, err
	}
	children, err := a.collect(ctx, a.prefix+prefix, "/")
	var names []string
	for _, child := range children {
		names = append(names, strings.TrimPrefix(child.key, a.prefix+prefix))
	}
	return names, err
}

func (a *area) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		prefix, err := storage.FolderPrefix(folder)
		if err == nil {
			err = a.walk(ctx, a.prefix+prefix, func(found object) error {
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
func (a *area) eachKey(ctx context.Context, prefix, delimiter string, visit func(object) error) error {
	return a.each(ctx, prefix, delimiter, func(found object) error {
		key := strings.TrimSuffix(strings.TrimPrefix(found.key, a.prefix), delimiter)
		if valid := found.key != prefix && storage.CheckKey(key) == nil; !valid {
			return nil
		}
		return visit(found)
	})
}

func (a *area) collect(ctx context.Context, prefix, delimiter string) (all []object, err error) {
	err = a.eachKey(ctx, prefix, delimiter, func(found object) error {
		if delimiter == "" && len(all) == a.sortLimit {
			return errTooMany
		}
		all = append(all, found)
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(x, y object) int { return strings.Compare(x.key, y.key) })
	return slices.CompactFunc(all, func(x, y object) bool { return x.key == y.key }), nil
}

func (a *area) walk(ctx context.Context, prefix string, visit func(object) error) error {
	if a.bucket.quirks().sorted {
		return a.eachKey(ctx, prefix, "", visit)
	}
	all, err := a.collect(ctx, prefix, "")
	if errors.Is(err, errTooMany) {
		all, err = a.collect(ctx, prefix, "/")
	}
	for i := 0; err == nil && i < len(all); i++ {
		if strings.HasSuffix(all[i].key, "/") {
			err = a.walk(ctx, all[i].key, visit)
		} else {
			err = visit(all[i])
		}
	}
	return err
}
