package journal

import (
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A write of a few bytes can meet millions of chunks, as when it fills an array with one value. Such a write is *wide*.
// Its array is listed once in place of a look at each chunk, and its pieces are indexed while other writers go on.
const (
	widePieces = 1 << 12
	// listedPerChunk is how many stored keys a listing may pass for each look that it saves.
	listedPerChunk = 4
)

// wideArrays finds the arrays of which some writes touch so many chunks that a listing is cheaper than a look at each.
type wideArrays struct {
	ctx  context.Context
	base *manifest.Snapshot
	// met counts the chunks, with repeats, and nextTry is the count at which to think again.
	met, nextTry map[string]int64
	listed       map[string]bool
	// few counts the chunks of all arrays, until there are enough for those maps.
	few int64
}

func (j *Journal) newWideArrays(ctx context.Context) *wideArrays {
	return &wideArrays{ctx: ctx, base: j.tip.Load().base}
}

// takes reports whether a box is covered by the listing of its array.
func (w *wideArrays) takes(t *touched, array *catalog.Array, box zarr.Region) bool {
	count, path := box.CountTiles(array.Chunks), array.Path
	if w.listed[path] {
		return true
	}
	if w.met == nil {
		if w.few += count; w.few < widePieces { // An ordinary write makes no maps.
			return false
		}
		w.met, w.nextTry, w.listed = map[string]int64{}, map[string]int64{}, map[string]bool{}
	}
	if w.met[path] += count; w.met[path] < max(w.nextTry[path], widePieces) {
		return false
	}
	if w.nextTry[path] = 2 * w.met[path]; t.catalog.LevelOf(array) != nil { // The chunks of its levels follow from its keys.
		return false
	}
	for first := range box.Tiles(array.Chunks) {
		if count >= widePieces && t.index.remembers(array.ChunkKey(first)) { // It comes again, and costs no look.
			return false
		}
		break
	}
	spare := listedPerChunk * w.met[path]
	for _, err := range w.base.ObjectTable().Scan(w.ctx, catalog.Prefix(path), "") {
		if spare--; spare < 0 || err != nil {
			return false
		}
	}
	w.listed[path], t.keys[array.Key] = true, true
	t.arrays = append(t.arrays, WideArray{path, w.met[path]})
	return true
}

// WideArray is an array of which writes touch at least so many chunks, which are not given one by one.
type WideArray struct {
	Path   string
	Chunks int64
}

// putWide is putBox in the background, if the box is wide. Whoever reads the index waits for that, and no writer does.
func (in *indexer) putWide(array *catalog.Array, box zarr.Region) error {
	if in.job != nil || len(in.placements) > 0 || box.CountTiles(array.Units) < widePieces {
		return in.putBox(array, box)
	}
	x := in.index
	later := x.begin(in.catalog, &stored.Effects{})
	proto.Merge(&later.piece, &in.piece)
	box = zarr.Region{Start: slices.Clone(box.Start), Count: slices.Clone(box.Count), Step: slices.Clone(box.Step)}
	earlier, done := x.indexing.Load(), make(chan struct{})
	x.indexing.Store(&done)
	go func() {
		defer close(done)
		if earlier != nil {
			<-*earlier
		}
		if err := errors.Join(later.putBox(array, box), later.commit()); err != nil {
			x.failed(err)
		}
		x.indexing.CompareAndSwap(&done, nil)
	}()
	return nil
}

// awaitIndexed returns once the index has the pieces of all wide writes so far.
func (x *index) awaitIndexed() {
	if done := x.indexing.Load(); done != nil {
		<-*done
	}
}

// lockIndexed locks a mutex, under which no write becomes visible, at a time when the index lacks no piece.
func (x *index) lockIndexed(mu *sync.Mutex) {
	for {
		x.awaitIndexed()
		if mu.Lock(); x.indexing.Load() == nil {
			return
		}
		mu.Unlock()
	}
}
