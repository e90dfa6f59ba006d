package journal

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// earlyObjects are the objects that writes stored for their whole chunks. The journal holds each until a version
// has merged its write. It then belongs to that version, or else it is deleted.
type earlyObjects struct {
	mu sync.Mutex
	// held has their sizes, by key. Collection leaves them alone.
	held  map[string]int64
	bytes int64
}

func (e *earlyObjects) hold(object *stored.Object) {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := manifest.ObjectKey(object)
	e.bytes += object.Size - e.held[key]
	e.held[key] = object.Size
}

func (e *earlyObjects) letGo(key string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.bytes -= e.held[key]
	delete(e.held, key)
}

// HoldsObject reports whether a key of the journal is an object that a write has stored, and that no version has yet.
func (j *Journal) HoldsObject(key string) bool {
	j.early.mu.Lock()
	defer j.early.mu.Unlock()
	_, held := j.early.held[key]
	return held
}

// ObjectBytes returns the size of all such objects.
func (j *Journal) ObjectBytes() int64 {
	j.early.mu.Lock()
	defer j.early.mu.Unlock()
	return j.early.bytes
}

// putObject stores an encoded chunk. It is durable after the store's next Sync.
func (j *Journal) putObject(ctx context.Context, encoded []byte) (*stored.Object, error) {
	history := j.tip.Load().base.History()
	object := &stored.Object{Id: history.NewObjectID(), Size: int64(len(encoded))}
	j.early.hold(object)
	if err := history.PutObjectAs(ctx, object, bytes.NewReader(encoded)); err != nil {
		j.early.letGo(manifest.ObjectKey(object))
		return nil, err
	}
	return object, nil
}

// objectsOf returns the objects that some steps of a segment have stored.
func objectsOf(steps []*stored.Step, segment uint64) (files []spentFile) {
	for _, step := range steps {
		for _, tile := range step.EncodedTiles {
			if tile.Object != nil {
				files = append(files, spentFile{object: tile.Object, logged: segment})
			}
		}
	}
	return files
}

// endedObject is an object whose write has taken effect, or never will.
type endedObject struct {
	spentFile
	// segment has the record that says so. Zero stands for a write that was broken off, which has no such record.
	segment uint64
	// tookEffect is false for an object that nothing will read. A crash or an earlier owner may have taken its file.
	tookEffect bool
}

// endObjects notes that writes have ended. The caller holds mu.
func (j *Journal) endObjects(segment uint64, tookEffect bool, writes ...*write) {
	for _, w := range writes {
		for _, file := range w.objects {
			j.ended = append(j.ended, endedObject{file, segment, tookEffect})
		}
	}
}

// spendObjects returns the objects of the writes that ended within a cut, which is now a version. The caller holds mu.
func (j *Journal) spendObjects(cut *Cut, version uint64) (spent []spentFile) {
	j.ended = slices.DeleteFunc(j.ended, func(ended endedObject) bool {
		if ended.segment >= cut.checkpoint.Next.Id {
			return false
		}
		_, ended.adopted = cut.adopted.Load(manifest.ObjectKey(ended.object))
		ended.version = version
		spent = append(spent, ended.spentFile)
		return true
	})
	return spent
}

// waitingObjects returns the objects of the writes that wait for a version, or are in an open job. The caller holds mu.
func (j *Journal) waitingObjects() (files []spentFile) {
	for _, ended := range j.ended {
		if ended.tookEffect {
			files = append(files, ended.spentFile)
		}
	}
	for _, open := range j.jobs {
		for _, w := range open.writes {
			files = append(files, w.objects...)
		}
	}
	return files
}

// Adopt says that the cut's version has an object, which may be nil. If a write stored that, it then outlives the log.
// It reports whether a write did, and is safe for concurrent use.
func (c *Cut) Adopt(object *stored.Object) bool {
	if object == nil {
		return false
	}
	key := manifest.ObjectKey(object)
	held := c.journal.HoldsObject(key)
	if held {
		c.adopted.Store(key, true)
	}
	return held
}

// removeObjects lets go of objects that the log no longer needs, and deletes those that no version has.
// One that stays behind is collected later.
func (j *Journal) removeObjects(files []spentFile) {
	if len(files) == 0 {
		return
	}
	store := j.files.store
	_ = parallel.Each(context.Background(), min(len(files), store.Traits().Parallel), parallel.Over(slices.Values(files)),
		func(ctx context.Context, file spentFile) error {
			key := manifest.ObjectKey(file.object)
			if !file.adopted {
				_ = store.Delete(ctx, key)
			}
			j.early.letGo(key)
			return nil
		})
}

// checkObjects reads objects that writes have stored.
func (j *Journal) checkObjects(ctx context.Context, files ...spentFile) error {
	for _, file := range files {
		if _, err := j.tip.Load().base.History().CheckEarly(ctx, file.object); err != nil {
			return err
		}
	}
	return nil
}
