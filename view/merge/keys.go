package merge

import (
	"bytes"
	"context"
	"io"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
	"github.com/zarrjournal/zarrjournal/internal/base/sorted"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Open returns the bytes that a plain store would hold under a key, or nil if it would have none.
func (v *View) Open(ctx context.Context, key string) (Value, error) {
	if manifest.IsDocument(key) {
		if data, ok := v.Document(key); ok {
			return memoryValue{bytes.NewReader(data)}, nil
		}
		return nil, nil
	}
	built, err := v.Build(ctx, key, semaphore.NewWeighted(int64(parallel.Cores())))
	if err != nil {
		return nil, err
	}
	defer built.Release()
	if built.Unchanged {
		b, err := v.baseOf(ctx, key)
		if err != nil {
			return nil, err
		}
		return b.open(ctx)
	}
	if object := built.Entry.GetObject(); object != nil { // A write has stored the chunk already.
		return base{view: v, storedAt: key}.openObject(ctx, object)
	}
	if built.Contents == nil {
		return nil, nil
	}
	if array, _ := v.Catalog.ChunkAt(key); array != nil && array.Sharded() {
		return spill(built.Contents)
	}
	var data bytes.Buffer
	_, err = built.Contents.WriteTo(&data)
	return memoryValue{bytes.NewReader(data.Bytes())}, err
}

// fileValue is a merged shard, which may not fit in memory.
type fileValue struct {
	*io.SectionReader
	io.Closer
}

func (f fileValue) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, f.SectionReader) }

func spill(contents io.WriterTo) (Value, error) {
	file, err := scratch.File()
	if err != nil {
		return nil, err
	}
	size, err := contents.WriteTo(file)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return fileValue{io.NewSectionReader(file, 0, size), file}, nil
}

// Has reports whether a key exists. A chunk with waiting cells does, even if they turn out to be all fill.
func (v *View) Has(ctx context.Context, key string) (bool, error) {
	if manifest.IsDocument(key) {
		return v.Catalog.Get(key) != nil, nil
	}
	b, err := v.baseOf(ctx, key)
	array, coords := v.Catalog.ChunkAt(key)
	if err != nil || array == nil || array.Chunks == nil {
		return b.exists(), err
	}
	c := newChunk(b, array, coords)
	if c.hasBase() || c.patchwork != nil || c.stale != nil {
		return true, nil
	}
	units, err := v.Waiting.Units(key, c.seq)
	return len(units) > 0 && zarr.Cells(c.inside) > 0, err
}

// StoredKeys yields the base version's keys other than documents, like [Waiting.Keys].
func (v *View) StoredKeys(ctx context.Context, prefix, from string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for row, err := range v.Base.ObjectTable().Scan(ctx, prefix, from) {
			if !yield(row.Key, err) {
				return
			}
		}
	}
}

// keys yields the keys that exist, start with prefix and are not less than from. inherited has all that may inherit, in order.
func (v *View) keys(ctx context.Context, prefix, from string, inherited []string) iter.Seq2[string, error] {
	documents := func(yield func(string, error) bool) {
		for document := range v.Catalog.Documents(prefix, from) {
			if !yield(document.Key, nil) {
				return
			}
		}
	}
	others := sorted.Union(v.StoredKeys(ctx, prefix, from), v.withStaleKeys(ctx, v.Waiting.Keys(prefix, from), prefix, from))
	if first, _ := slices.BinarySearch(inherited, from); first < len(inherited) {
		others = sorted.Union(others, parallel.Over(slices.Values(inherited[first:])))
	}
	return func(yield func(string, error) bool) {
		for key, err := range sorted.Union(documents, others) {
			exists := false
			if err == nil {
				exists, err = v.Has(ctx, key)
			}
			if (exists || err != nil) && (!yield(key, err) || err != nil) {
				return
			}
		}
	}
}

// List yields, in order, the keys that start with prefix. If shallow, those with a "/" past the
// prefix end at it, and each such folder is given once.
func (v *View) List(ctx context.Context, prefix string, shallow bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		inherited, err := v.heirs(ctx, prefix, shallow)
		if err != nil {
			yield("", err)
			return
		}
		for from, more := "", true; more; {
			more = false
			for key, err := range v.keys(ctx, prefix, from, inherited) {
				if name, _, isFolder := strings.Cut(strings.TrimPrefix(key, prefix), "/"); shallow && isFolder {
					key, from, more = prefix+name+"/", prefix+name+string('/'+1), true
				}
				if !yield(key, err) || err != nil {
					return
				}
				if more {
					break
				}
			}
		}
	}
}
