package journal

import (
	"context"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// spentFile is a segment, a file of a spool, or a write's object, that only views from before some version still read.
type spentFile struct {
	id uint64
	// object takes the place of the id. adopted says that the version has it, so that it stays.
	object  *stored.Object
	adopted bool
	// logged is the first segment whose views can have pieces in it.
	logged  uint64
	version uint64
}

// View is the store at one instant, until it is closed.
type View struct {
	merge.View
	state   *state
	entries pebble.Reader
	close   func()
}

// Close lets go of what the view reads from. It may be called again.
func (v *View) Close() { v.close() }

// Mark is what a client needs in order to resend a write that it sends after this instant.
func (v *View) Mark() []byte { return v.state.mark() }

// Seq returns the sequence number of the last step in the view.
func (v *View) Seq() uint64 { return v.state.seq }

func (j *Journal) pieces(from pebble.Reader, s *state, job span) *pieces {
	return &pieces{from: from, files: j.files, own: span{s.base.Checkpoint.GetSeq(), s.seq}, job: job}
}

// View returns a view with every write that has been acknowledged.
func (j *Journal) View() (*View, error) {
	return j.fenced(j.open(func() *state { return j.durable }, span{}))
}

// JobView returns a view with an open job's writes on top of those, unless the id is zero.
func (j *Journal) JobView(ctx context.Context, id uint64) (*View, error) {
	if id == 0 {
		return j.View()
	}
	j.mu.Lock()
	o, err := j.indexOverlay(ctx, id)
	if err != nil {
		j.mu.Unlock()
		return nil, err
	}
	view, err := j.open(j.tip.Load, o.span())
	if err == nil {
		view.View = merge.NewView(o.editor.Catalog(), view.Base, view.Waiting)
	}
	j.mu.Unlock()
	return j.fenced(view, err)
}

// fenced returns a view once all in it is durable, unless a successor may have acknowledged more.
func (j *Journal) fenced(view *View, err error) (*View, error) {
	if err != nil {
		return nil, err
	}
	if _, err := (&Pending{journal: j, records: view.state.records}).Wait(); err != nil {
		view.Close()
		return nil, err
	}
	return view, nil
}

// open chooses a state and pins what it needs, in one step.
func (j *Journal) open(choose func() *state, job span) (*View, error) {
	j.index.lockIndexed(&j.syncMu)
	defer j.syncMu.Unlock()
	if j.failure != nil {
		return nil, j.failure
	}
	s, entries := choose(), j.index.db.NewSnapshot()
	view := &View{View: merge.NewView(s.catalog, s.base, j.pieces(entries, s, job)), state: s, entries: entries}
	view.close = sync.OnceFunc(func() {
		_ = entries.Close() // it never fails
		j.syncMu.Lock()
		delete(j.views, view)
		j.syncMu.Unlock()
		j.retire()
	})
	j.views[view] = struct{}{}
	return view, nil
}

// retire deletes the spent files that no view needs.
// A reader that stalls keeps only what was in the log when it began.
func (j *Journal) retire() {
	var unused []uint64
	var objects []spentFile
	j.syncMu.Lock()
	j.spent = slices.DeleteFunc(j.spent, func(file spentFile) bool {
		for view := range j.views {
			if view.Base.Version < file.version && view.state.segment.id >= file.logged {
				return false
			}
		}
		if file.object != nil {
			objects = append(objects, file)
		} else {
			unused = append(unused, file.id)
		}
		return true
	})
	j.syncMu.Unlock()
	j.files.remove(unused)
	j.removeObjects(objects)
}

// Bases returns the versions that open views are reading, and those that open jobs are based on.
func (j *Journal) Bases() (versions []uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for start := range j.jobStarts() {
		if start.Base != nil {
			versions = append(versions, *start.Base)
		}
	}
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	for view := range j.views {
		versions = append(versions, view.Base.Version)
	}
	return versions
}

// ChangesMetadata reports whether any write that is waiting does.
func (j *Journal) ChangesMetadata() bool {
	for range j.tip.Load().catalog.Changed("") {
		return true
	}
	return false
}

// Files returns the reader of the journal's tiles.
func (j *Journal) Files() *Files { return j.files }
