package transfer

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// outdated is a version in which other tools' edits have outdated the levels of a pyramid. Its files are not all that
// it reads as, so it is copied through its view, which makes the stale chunks.
type outdated struct {
	version
	view *merge.View
}

func (o outdated) list(ctx context.Context) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		for key, err := range o.view.List(ctx, o.prefix, false) {
			info, value := storage.Info{Key: strings.TrimPrefix(key, o.prefix), Stamp: fmt.Sprint("version ", o.snapshot.Version)}, merge.Value(nil)
			if err == nil {
				value, err = o.view.Open(ctx, key)
			}
			if value != nil {
				info.Size, err = value.Size(), value.Close()
			}
			if (value != nil || err != nil) && !yield(info, err) {
				return
			}
		}
	}
}

func (o outdated) document(_ context.Context, key string) ([]byte, error) {
	data, _ := o.view.Document(o.prefix + key)
	return data, nil
}

func (o outdated) open(ctx context.Context, key string) (file, error) {
	return o.view.Open(ctx, o.prefix+key)
}
