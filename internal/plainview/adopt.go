package plainview

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// These bound how much is read, for its checksums, as it is adopted, so that nobody waits for much more than
// a listing. Where requests are slow, a small file counts as a larger one.
const (
	checksumBudget     = 256 << 20
	slowChecksumBudget = 32 << 20
	slowRequestCost    = 64 << 10
)

// Adopt puts the plain view, as it is, in the draft of a store's first version.
func Adopt(ctx context.Context, history *manifest.History, draft *manifest.Draft) error {
	return record(ctx, history, draft, differences(ctx, history.Empty(), ""), nil)
}

// recorder turns edits into entries, without copying data.
type recorder struct {
	store     storage.Store
	history   *manifest.History
	draft     *manifest.Draft
	replaced  map[string]bool // paths whose arrays are not the same ones as before
	budget    atomic.Int64
	leastCost int64
	arrays    sync.Map // by path, as the plain view has them; nil for none
}

func record(ctx context.Context, history *manifest.History, draft *manifest.Draft, edits iter.Seq2[*edit, error], replaced map[string]bool) error {
	r := &recorder{store: history.Store(), history: history, draft: draft, replaced: replaced}
	if r.budget.Store(checksumBudget); r.store.Traits().SlowRequests {
		r.budget.Store(slowChecksumBudget)
		r.leastCost = slowRequestCost
	}
	return parallel.Each(ctx, r.store.Traits().Parallel, edits, func(ctx context.Context, e *edit) error {
		entry, err := r.entryOf(ctx, e)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fault.Conflict) {
			return nil // it is changing under our hands, and is found again when it is next used
		}
		if err != nil {
			return err
		}
		return draft.SetEntry(ctx, e.key, e.entry, entry)
	})
}

func (r *recorder) entryOf(ctx context.Context, e *edit) (*stored.Entry, error) {
	switch {
	case e.now == nil:
		return nil, nil
	case manifest.IsDocument(e.key):
		return r.documentEntry(ctx, e)
	}
	object := &stored.Object{Id: r.history.NewObjectID(), Size: e.now.Size, Stamp: e.now.Stamp}
	if _, err := r.store.Link(ctx, *e.now, manifest.ObjectKey(object)); err != nil {
		return nil, err
	}
	if r.budget.Add(-max(object.Size, r.leastCost)) >= 0 {
		read, err := manifest.ReadChecksums(ctx, r.store.Plain(), e.key)
		if err != nil {
			return nil, err
		}
		if read != nil && e.now.Matches(read.Size, read.Stamp) {
			object.Checksums = read.Checksums
		}
	}
	coverage, err := r.coverageOf(ctx, e.key)
	return &stored.Entry{Object: object, Coverage: coverage, Adopted: true}, err
}

func (r *recorder) documentEntry(ctx context.Context, e *edit) (*stored.Entry, error) {
	data, info, err := readDocument(ctx, r.store.Plain(), e.key)
	if err != nil {
		return nil, err
	}
	object, err := manifest.Checksums(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if object.Id, object.Stamp = e.entry.GetObject().GetId(), info.Stamp; e.entry == nil || !bytes.Equal(data, e.entry.Document) {
		object.Id = r.history.NewObjectID()
	}
	entry := &stored.Entry{Object: object, Document: data}
	if array, _ := catalog.NewDocument(e.key, data, 0).Array(); array != nil {
		_, replaced := pathAbove(r.replaced, e.key)
		if entry.Generation = e.entry.GetGeneration(); replaced || entry.Generation == 0 {
			entry.Generation = catalog.NewGeneration()
		} else {
			entry.FirstGeneration = e.entry.FirstGeneration
		}
	}
	return entry, nil
}

func readDocument(ctx context.Context, plain storage.Area, key string) ([]byte, storage.Info, error) {
	file, err := plain.Open(ctx, key)
	if err != nil {
		return nil, storage.Info{}, err
	}
	defer file.Close()
	info := file.Info()
	if info.Size > zarr.MaxDocumentSize {
		return nil, info, fault.Invalid.Errorf("%s has %d bytes, and the limit for metadata is %d", plain.Name(key), info.Size, zarr.MaxDocumentSize)
	}
	data := make([]byte, info.Size)
	n, err := io.ReadFull(io.NewSectionReader(file, 0, info.Size), data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil // cut while it was read; its stamp shows that
	}
	return data[:n], info, err
}

func (r *recorder) coverageOf(ctx context.Context, key string) (*stored.Coverage, error) {
	for folder := range catalog.Folders(key) {
		lookUp, _ := r.arrays.LoadOrStore(folder, sync.OnceValues(func() (*catalog.Array, error) { return r.plainArray(ctx, folder) }))
		array, err := lookUp.(func() (*catalog.Array, error))()
		if err != nil {
			return nil, err
		}
		if array != nil {
			if coords, ok := array.ParseChunkKey(key[len(catalog.Prefix(folder)):]); ok {
				return merge.WholeCoverage(array, coords), nil
			}
			break
		}
	}
	return nil, nil
}

func (r *recorder) plainArray(ctx context.Context, path string) (*catalog.Array, error) {
	for _, name := range catalog.ArrayDocuments {
		key := catalog.Prefix(path) + name
		if data, _, err := readDocument(ctx, r.store.Plain(), key); !errors.Is(err, fs.ErrNotExist) {
			array, _ := catalog.NewDocument(key, data, 0).Array()
			return array, err
		}
	}
	return nil, nil
}
