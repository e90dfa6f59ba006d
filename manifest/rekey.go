package manifest

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// rekeyedObjects is the feature of a history in which an object may be under one key in some versions, and under
// another in others. Within one version it never has two.
const rekeyedObjects = "rekeyed-objects"

// Rekey is [Draft.SetEntry] with the entry that another key had, which adds no bytes.
func (d *Draft) Rekey(ctx context.Context, key string, old, entry *stored.Entry) error {
	if entry.Object != nil {
		d.mu.Lock()
		d.Rekeyed++
		d.AddedBytes -= uint64(entry.Object.Size)
		if !slices.Contains(d.Features, rekeyedObjects) {
			d.Features = append(slices.Clip(d.Features), rekeyedObjects)
		}
		d.mu.Unlock()
	}
	return d.SetEntry(ctx, key, old, entry)
}

// HasEverRekeyed reports whether this version, or one before it, gave an object another key.
func (s *Snapshot) HasEverRekeyed() bool { return slices.Contains(s.Features, rekeyedObjects) }
