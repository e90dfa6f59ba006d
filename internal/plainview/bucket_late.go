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
	"github.com/zarrjournal/zarrjournal/view/catalog"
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
	suspects := map[string]*edit{}
	for _, e := range edits {
		suspects[e.key] = e
	}
	removed, err := b.removedByOthers(ctx, suspects)
	if err != nil {
		return nil, err
	}
	err = b.eachInterrupted(ctx, func(late *stored.Merged_Key) (bool, error) {
		e := suspects[late.Key]
		if e == nil || e.rewritten || !b.canLand(late, e.entry) {
			return false, nil
		}
		if _, inRemoved := pathAbove(removed, e.key); inRemoved && e.now == nil {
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

// removedByOthers returns the nodes that have lost their metadata, and more than one publisher's late requests can
// delete. Those delete either metadata or other keys, since a publisher confirms its claim in between.
func (b bucket) removedByOthers(ctx context.Context, edits map[string]*edit) (map[string]bool, error) {
	nodes, unexplained := map[string]bool{}, map[string]bool{}
	for key, e := range edits {
		if e.now != nil {
			continue
		}
		if unexplained[key] = true; manifest.IsDocument(key) {
			path, _ := catalog.Split(key)
			nodes[path] = true
		}
	}
	if len(nodes) == 0 {
		return nil, nil
	}
	err := b.eachInterrupted(ctx, func(late *stored.Merged_Key) (bool, error) {
		if unexplained[late.Key] && manifest.IsDocument(late.Key) && late.Entry.GetObject() == nil && b.canLand(late, edits[late.Key].entry) {
			delete(unexplained, late.Key)
		}
		return false, nil
	})
	removed := map[string]bool{}
	for key := range unexplained {
		for folder := range catalog.Folders(key) {
			if nodes[folder] {
				removed[folder] = true
			}
		}
	}
	return removed, err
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
