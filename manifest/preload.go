package manifest

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// A short run in a bucket changes a few chunks, and its compaction would wait a round trip to read them.
// So the first few that an owner's writers change are read while it looks for edits to them.
const (
	preloadedKeys    = 8
	largestPreloaded = 512 << 10
)

type preloads struct {
	asked atomic.Int64
	// files has a preloadedFile by the object's id, until it is opened.
	files sync.Map
}

type preloadedFile struct {
	*bytes.Reader
	info storage.Info
}

func (f preloadedFile) Info() storage.Info { return f.info }
func (preloadedFile) Close() error         { return nil }

// WouldPreload reports whether [Snapshot.Preload] is worth calling for so many more keys.
func (h *History) WouldPreload(keys int) bool {
	return keys > 0 && h.store.Traits().SlowRequests && h.preloads.asked.Add(int64(keys)) <= preloadedKeys
}

// Preload reads a key's object ahead of its next use, which would report any failure.
func (s *Snapshot) Preload(ctx context.Context, key string) {
	entry, err := s.Entry(ctx, key)
	object := entry.GetObject()
	if err != nil || object == nil || IsDocument(key) || !IsChecked(object) || object.Size > largestPreloaded {
		return
	}
	reader, err := s.OpenObject(ctx, key, object)
	if err != nil {
		return
	}
	defer reader.Close()
	data := make([]byte, object.Size)
	if _, err := reader.ReadAt(data, 0); err == nil {
		s.history.preloads.files.Store(string(object.Id), preloadedFile{bytes.NewReader(data), storage.Info{Key: ObjectKey(object), Size: object.Size}})
	}
}

// takePreloaded returns nil for an object that is not preloaded.
func (h *History) takePreloaded(object *stored.Object) *Reader {
	if file, found := h.preloads.files.LoadAndDelete(string(object.Id)); found {
		return newReader(h.store.Journal(), file.(preloadedFile), object)
	}
	return nil
}
