package plainview

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// An object store holds back an interrupted publisher's request only by its condition, which is true
// again once the key is back to what it was. So the changes of such a publication are remembered, and
// one that shows up late is reverted, once, and not recorded as another tool's edit.
//
//	interrupted/<version>-<page>  a Merged: for each key the new entry, and the old one's condition as its inputs
const (
	interruptedFolder = "interrupted"
	interruptedPage   = 4096
)

// conditionOf spells what a request that replaces an entry asks of the plain key.
func conditionOf(entry *stored.Entry) []byte {
	return fmt.Appendln(nil, entry.GetObject().GetSize(), entry.GetObject().GetStamp())
}

// canLand reports whether the service would let a late request change a key that holds an entry.
func (b bucket) canLand(late *stored.Merged_Key, entry *stored.Entry) bool {
	unguarded := (late.Entry.GetObject() == nil) != (entry.GetObject() == nil) && b.store.Traits().WeakConditions
	return unguarded || slices.Equal(conditionOf(entry), late.Inputs)
}

// rememberInterrupted records a publication that was begun before.
func (p *publication) rememberInterrupted(ctx context.Context) error {
	page, pages := &stored.Merged{}, 0
	flush := func() error {
		full := page
		page, pages = &stored.Merged{}, pages+1
		return p.history.WriteMessage(ctx, fmt.Sprintf("%s/%d-%d", interruptedFolder, p.to.Version, pages), full)
	}
	for ch, err := range manifest.Changes(ctx, p.from, p.to) {
		if err == nil && len(page.Keys) == interruptedPage {
			err = flush()
		}
		if err != nil {
			return err
		}
		if !manifest.SameObject(ch.Old, ch.New) {
			page.Keys = append(page.Keys, &stored.Merged_Key{Key: ch.Key, Inputs: conditionOf(ch.Old), Entry: &stored.Entry{Object: ch.New.GetObject()}})
		}
	}
	return flush()
}

// eachInterrupted calls visit with each remembered change, and forgets those that it says are spent.
func (b bucket) eachInterrupted(ctx context.Context, visit func(*stored.Merged_Key) (spent bool, _ error)) error {
	for file, err := range b.store.Journal().List(ctx, interruptedFolder) {
		page, kept := &stored.Merged{}, &stored.Merged{}
		if err == nil {
			err = b.history.ReadMessage(ctx, file.Key, page)
		}
		if err != nil {
			return err
		}
		for _, late := range page.Keys {
			if spent, err := visit(late); err != nil {
				return err
			} else if !spent {
				kept.Keys = append(kept.Keys, late)
			}
		}
		if !proto.Equal(page, kept) {
			if err := b.history.WriteMessage(ctx, file.Key, kept); err != nil {
				return err
			}
		}
	}
	return nil
}

// revertLate reverts the edits that are late requests of an interrupted publisher, and returns the others.
func (b bucket) revertLate(ctx context.Context, edits []*edit) ([]*edit, error) {
	if len(edits) == 0 {
		return nil, nil
	}
	suspects, nodeRemoved := map[string]*edit{}, false
	for _, e := range edits {
		suspects[e.key], nodeRemoved = e, nodeRemoved || e.now == nil && manifest.IsDocument(e.key)
	}
	err := b.eachInterrupted(ctx, func(late *stored.Merged_Key) (bool, error) {
		e := suspects[late.Key]
		if e == nil || e.rewritten || e.now == nil && nodeRemoved || !b.canLand(late, e.entry) {
			return false, nil
		}
		if stale, err := b.holds(ctx, late.Entry.GetObject(), e.now); err != nil || !stale {
			return false, err
		}
		slog.Warn("undoing a late change by an interrupted publisher", "key", e.key)
		delete(suspects, e.key)
		return true, b.place(ctx, e.key, e.entry, e.now, nil)
	})
	return slices.DeleteFunc(edits, func(e *edit) bool { return suspects[e.key] == nil }), err
}

// ExposedKeys returns the keys that a late request of an interrupted publisher could change, or has changed.
func (k *Keeper) ExposedKeys(ctx context.Context) ([]string, error) {
	keys := map[string]bool{}
	err := k.medium.addExposed(ctx, k.head(), keys)
	return slices.Collect(maps.Keys(keys)), err
}

func (b bucket) addExposed(ctx context.Context, version *manifest.Snapshot, keys map[string]bool) error {
	return b.eachInterrupted(ctx, func(late *stored.Merged_Key) (bool, error) {
		entry, err := version.Entry(ctx, late.Key)
		if b.canLand(late, entry) {
			keys[late.Key] = true
		}
		return false, err
	})
}
