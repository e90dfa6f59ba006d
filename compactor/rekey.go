package compactor

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// rekey gives a key the entry that a move or a shift has brought there from another key, if any.
func (m *commit) rekey(ctx context.Context, key string, old *stored.Entry) error {
	from, entry, err := m.view.InheritedEntry(ctx, key)
	if err != nil || entry == nil || from == key {
		return err
	}
	// An object that is borrowed from one plain key could not be found under another.
	if entry.Object != nil && m.Keep != nil {
		if err := m.Keep(ctx, from, entry.Object); err != nil {
			return err
		}
	}
	return m.draft.Rekey(ctx, key, old, entry)
}

// withholdRekeyed takes out of the objects to be lent those that a version which stays has under another key than the newest.
func (c *Compactor) withholdRekeyed(ctx context.Context, lent map[string]bool, doomed []*stored.Manifest) error {
	if len(lent) == 0 || !c.Head().HasEverRekeyed() {
		return nil
	}
	reach, keys := manifest.NewReach(), map[string]string{}
	for record, err := range c.history.Log(ctx) {
		if err != nil {
			return err
		}
		if record.Collected || slices.ContainsFunc(doomed, func(other *stored.Manifest) bool { return other.Version == record.Version }) {
			continue
		}
		version, err := c.history.Load(ctx, record.Version)
		if err != nil {
			return err
		}
		err = reach.Walk(ctx, version, func(key string, entry *stored.Entry) error {
			if entry.Object == nil {
				return nil
			}
			if object := manifest.ObjectKey(entry.Object); keys[object] == "" {
				keys[object] = key
			} else if keys[object] != key {
				delete(lent, object)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
