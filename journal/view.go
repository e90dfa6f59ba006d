package journal

import (
	"context"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/zarrjournal/zarrjournal/internal/merge"
)

// era is the time during which one version is the base. Its views keep the segments that the next
// version spends.
type era struct {
	version uint64
	views   int
	spent   []uint64
}

// View is the store at one instant, until it is closed.
type View struct {
	merge.View
	state *state
	close func()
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
		view.Catalog = o.editor.Catalog()
	}
	j.mu.Unlock()
	return j.fenced(view, err)
}

// fenced returns a view once all in it is durable, unless a successor may have acknowledged more.
func (j *Journal) fenced(view *View, err error) (*View, error) {
	if err != nil {
		return nil, err
	}
	if _, err := (&Pending{journal: j, ticket: view.state.ticket}).Wait(); err != nil {
		view.Close()
		return nil, err
	}
	return view, nil
}

// open chooses a state and pins what it needs, in one step.
func (j *Journal) open(choose func() *state, job span) (*View, error) {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if j.failure != nil {
		return nil, j.failure
	}
	s, entries, current := choose(), j.index.db.NewSnapshot(), j.eras[len(j.eras)-1]
	current.views++
	return &View{
		View:  merge.View{Catalog: s.catalog, Base: s.base, Waiting: j.pieces(entries, s, job)},
		state: s,
		close: sync.OnceFunc(func() {
			_ = entries.Close() // it never fails
			j.retire(func() { current.views-- })
		}),
	}, nil
}

// retire makes a change to the eras, and then deletes the segments that no view needs any more.
func (j *Journal) retire(change func()) {
	var spent []uint64
	j.syncMu.Lock()
	change()
	for len(j.eras) > 1 && j.eras[0].views == 0 {
		spent, j.eras = append(spent, j.eras[0].spent...), j.eras[1:]
	}
	j.syncMu.Unlock()
	for _, id := range spent {
		j.files.remove(id)
	}
}

// OldestBase returns the oldest version that a view may be reading.
func (j *Journal) OldestBase() uint64 {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	return j.eras[0].version
}
