package manifest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// In a bucket, a collection deletes the objects whose plain keys can stand in for them: it lends them. Its
// request can land after a successor has replaced such a key, and would then delete the only copy. So a
// collection announces what it lends until all its deletions have returned. Whoever needs a lasting copy of
// such an object meanwhile makes a spare, under a name that the collection cannot have listed.
const (
	lendingFolder = "lending"
	sparesInfix   = ".spare"
)

// lendings are the announcements that stand, with the batches of objects that each concerns.
type lendings struct {
	mu     sync.Mutex
	byName map[string]map[string]bool // nil until it is loaded
}

func batchOf(objectKey string) string {
	batch, _, _ := strings.Cut(strings.TrimPrefix(objectKey, ObjectsFolder+"/"), "/")
	return batch
}

// ObjectKeyOf returns the key of the object that a file of [ObjectsFolder] is, or is a spare of.
func ObjectKeyOf(file string) string {
	key, _, _ := strings.Cut(file, sparesInfix+"/")
	return key
}

// withLendings calls use with the announcements. Only this owner adds to them from its claim on.
func (h *History) withLendings(ctx context.Context, use func(map[string]map[string]bool)) error {
	l := &h.lendings
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName == nil {
		found := map[string]map[string]bool{}
		for file, err := range h.store.Journal().List(ctx, lendingFolder) {
			lending := &stored.Lending{}
			if err == nil {
				err = h.ReadMessage(ctx, file.Key, lending)
			}
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return err
			}
			found[file.Key] = map[string]bool{}
			for _, batch := range lending.Batches {
				found[file.Key][hex.EncodeToString(batch)] = true
			}
		}
		l.byName = found
	}
	use(l.byName)
	return nil
}

// LoadLendings reads the announcements ahead of their first use, which would report damage to them.
func (h *History) LoadLendings(ctx context.Context) error {
	if err := h.withLendings(ctx, func(map[string]map[string]bool) {}); !errors.Is(err, fault.Damaged) {
		return err
	}
	return nil
}

// LastingKey returns the key under which a copy of an object is safe from the collections that have begun.
func (h *History) LastingKey(ctx context.Context, object *stored.Object) (string, error) {
	key := ObjectKey(object)
	var threats []string
	err := h.withLendings(ctx, func(all map[string]map[string]bool) {
		for name, batches := range all {
			if batches[batchOf(key)] {
				threats = append(threats, name)
			}
		}
	})
	if slices.Sort(threats); len(threats) > 0 {
		key = fmt.Sprintf("%s%s/%.16x", key, sparesInfix, sha256.Sum256([]byte(strings.Join(threats, " "))))
	}
	return key, err
}

// FindKept returns a file of the journal that holds an object, or nil if the object is borrowed.
func (h *History) FindKept(ctx context.Context, object *stored.Object) (*storage.Info, error) {
	key := ObjectKey(object)
	if kept, err := storage.Find(ctx, h.store.Journal(), key); kept != nil || err != nil {
		return kept, err
	}
	for spare, err := range h.store.Journal().List(ctx, key+sparesInfix) {
		return &spare, err
	}
	return nil, nil
}

// Lend announces that some objects are lent, for as long as remove runs and, unless it succeeds, from then on.
func (h *History) Lend(ctx context.Context, objectKeys []string, remove func() error) error {
	if len(objectKeys) == 0 {
		return remove()
	}
	name, lending, batches := lendingFolder+"/"+hex.EncodeToString(randomBytes(16)), &stored.Lending{}, map[string]bool{}
	for _, key := range objectKeys {
		if batch := batchOf(key); !batches[batch] {
			id, _ := hex.DecodeString(batch) // ObjectKey has spelled it
			batches[batch], lending.Batches = true, append(lending.Batches, id)
		}
	}
	if err := h.withLendings(ctx, func(all map[string]map[string]bool) { all[name] = batches }); err != nil {
		return err
	}
	if err := h.WriteMessage(ctx, name, lending); err != nil {
		return err
	}
	if err := remove(); err != nil {
		return err
	}
	return h.endLending(ctx, name)
}

func (h *History) endLending(ctx context.Context, name string) error {
	if err := h.store.Delete(ctx, name); err != nil {
		return err
	}
	return h.withLendings(ctx, func(all map[string]map[string]bool) { delete(all, name) })
}

// PruneLendings deletes the announcements that concern none of the objects that are still wanted.
func (h *History) PruneLendings(ctx context.Context, wanted iter.Seq[string]) error {
	var idle map[string]map[string]bool
	err := h.withLendings(ctx, func(all map[string]map[string]bool) { idle = maps.Clone(all) })
	for key := range wanted {
		maps.DeleteFunc(idle, func(_ string, batches map[string]bool) bool { return batches[batchOf(key)] })
	}
	for name := range idle {
		err = cmp.Or(err, h.endLending(ctx, name))
	}
	return err
}
