package journal

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// largeDocument is the size from which the log holds only the part of a document that has changed.
const largeDocument = 4 << 10

// loggedDocuments has the last large document of each key in one segment. An append changes a few bytes of its
// array's metadata, which may hold megabytes of attributes. Each segment begins afresh, so it needs no other.
type loggedDocuments struct {
	segment uint64
	byKey   map[string][]byte
}

func (d *loggedDocuments) last(segment uint64, key string) []byte {
	if segment != d.segment {
		return nil
	}
	return d.byKey[key]
}

// note takes in the effects of a record that is in a segment.
func (d *loggedDocuments) note(segment uint64, effects *stored.Effects) {
	for _, change := range effects.GetDocuments() {
		if len(change.Document) < largeDocument {
			continue
		}
		if segment != d.segment || d.byKey == nil {
			d.segment, d.byKey = segment, map[string][]byte{}
		}
		d.byKey[change.Key] = change.Document
	}
}

// shorten returns a record as a segment is to hold it, and leaves the given one as it is.
func (d *loggedDocuments) shorten(segment uint64, record *stored.Record) *stored.Record {
	short := record
	for i, change := range record.GetApply().GetDocuments() {
		old, now := d.last(segment, change.Key), change.Document
		if old == nil {
			continue
		}
		before, after, most := 0, 0, min(len(old), len(now))
		for before < most && old[before] == now[before] {
			before++
		}
		for before+after < most && old[len(old)-1-after] == now[len(now)-1-after] {
			after++
		}
		if short == record {
			short = proto.CloneOf(record)
		}
		change = short.GetApply().Documents[i]
		change.Document, change.SameBefore, change.SameAfter = now[before:len(now)-after], uint32(before), uint32(after)
	}
	return short
}

// complete undoes shorten for a frame that was read. The segment's earlier frames must have been applied.
func (d *loggedDocuments) complete(f frame) error {
	for _, change := range f.record.GetApply().GetDocuments() {
		old, before, after := d.last(f.segment, change.Key), int(change.SameBefore), int(change.SameAfter)
		if before+after > len(old) {
			return fault.Damaged.Errorf("a logged change to %s follows one that is gone", change.Key)
		}
		if before+after > 0 {
			change.Document, change.SameBefore, change.SameAfter = slices.Concat(old[:before], change.Document, old[len(old)-after:]), 0, 0
		}
	}
	return nil
}
