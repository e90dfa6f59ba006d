package transfer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Each array that is rewritten has an area in the journal folder. Its name covers the array's fingerprint and
// the shapes of its tasks, so whatever is in it stays true.
//
//	copy/<area>/<shard>.<random>          a middle shard; empty if all its cells are the fill value
//	copy/<area>/<shard>.<random>.whole    empty; that shard was written to its end
//	copy/<area>/<task>.<count>.left-out   empty; so many chunks of a task of the last pass need no key
const (
	scratchFolder = "copy"
	wholeSuffix   = ".whole"
	leftOutSuffix = ".left-out"
)

// scratchArea is what a run knows of one such area.
type scratchArea struct {
	store  storage.Store
	folder string

	mu      sync.Mutex
	shards  map[int64]string // the keys of the whole ones
	leftOut map[int64]int64  // by task
}

// area returns the area of some name. It is for planning, which ends before anything is read.
func (d *destination) area(name string) *scratchArea {
	area := &scratchArea{store: d.store, folder: scratchFolder + "/" + name, shards: map[int64]string{}, leftOut: map[int64]int64{}}
	known, _ := d.areas.LoadOrStore(area.folder, area)
	return known.(*scratchArea)
}

// readScratch learns what earlier runs and other parts have finished.
func (d *destination) readScratch(ctx context.Context) error {
	previous := ""
	for info, err := range d.store.Journal().List(ctx, scratchFolder) {
		if err != nil {
			return err
		}
		if area, ok := d.areas.Load(path.Dir(info.Key)); ok {
			area.(*scratchArea).learn(info.Key, previous)
		}
		previous = info.Key
	}
	return nil
}

// learn takes note of a key, which follows another in a listing.
func (a *scratchArea) learn(key, previous string) {
	first, rest, _ := strings.Cut(path.Base(key), ".")
	number, _ := strconv.ParseInt(first, 10, 64)
	a.mu.Lock()
	defer a.mu.Unlock()
	if count, ok := strings.CutSuffix(rest, leftOutSuffix); ok {
		a.leftOut[number], _ = strconv.ParseInt(count, 10, 64)
	} else if key == previous+wholeSuffix {
		a.shards[number] = previous
	}
}

// clearScratch deletes the areas that this copy has no use for.
func (d *destination) clearScratch(ctx context.Context) error {
	return deleteListed(ctx, d.store, scratchFolder, func(key string) bool {
		_, used := d.areas.Load(path.Dir(key))
		return !used
	})
}

func deleteListed(ctx context.Context, store storage.Store, folder string, unwanted func(key string) bool) error {
	return parallel.Each(ctx, store.Traits().Parallel, store.Journal().List(ctx, folder), func(ctx context.Context, info storage.Info) error {
		if !unwanted(info.Key) {
			return nil
		}
		return store.Delete(ctx, info.Key)
	})
}

func (a *scratchArea) shardKey(shard int64) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.shards[shard]
}

func (a *scratchArea) putShard(ctx context.Context, shard int64, contents io.WriterTo) error {
	key := fmt.Sprintf("%s/%d.%s", a.folder, shard, rand.Text())
	if _, err := a.store.Put(ctx, key, contents); err != nil {
		return err
	}
	_, err := a.store.Put(ctx, key+wholeSuffix, bytes.NewReader(nil))
	a.learn(key+wholeSuffix, key)
	return err
}

// openShard returns nil for a shard whose cells are all the fill value.
func (a *scratchArea) openShard(ctx context.Context, shard int64) (file, error) {
	opened, err := a.store.Journal().Open(ctx, a.shardKey(shard))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Conflict.Errorf("another process has removed %s: repeat the copy", a.store.Journal().Name(a.shardKey(shard)))
	case err != nil:
		return nil, err
	case opened.Info().Size == 0:
		return nil, opened.Close()
	}
	return storedFile{opened}, nil
}

// deleteShards frees their space once the last pass is done.
func (a *scratchArea) deleteShards(ctx context.Context) error {
	return deleteListed(ctx, a.store, a.folder, func(key string) bool { return !strings.HasSuffix(key, leftOutSuffix) })
}

func (a *scratchArea) leftOutOf(task int64) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.leftOut[task]
}

func (a *scratchArea) putLeftOut(ctx context.Context, task, count int64) error {
	return a.store.Replace(ctx, fmt.Sprintf("%s/%d.%d%s", a.folder, task, count, leftOutSuffix), nil, storage.Readers)
}
