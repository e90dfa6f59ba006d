package server

import (
	"cmp"
	"context"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// Reader lets another front end in this process read what a server serves. It changes nothing.
type Reader struct {
	service *service
	guard   *guard
	history *manifest.History
	engine  *engine.Engine // nil in a server that only reads
	journal uint64
}

// Front starts another front end, and returns its URL.
type Front func(*Reader) (url string)

// fronted is a service whose status names its other front end.
type fronted struct {
	*service
	url string
}

// open is [service.open], after it has started the front end, if there is one.
func (f *fronted) open(front Front, guard *guard, head *manifest.Snapshot, owned *engine.Engine) {
	if front != nil {
		f.url = front(&Reader{service: f.service, guard: guard, history: head.History(), engine: owned, journal: head.JournalId})
	}
	f.service.open(head.History(), owned)
}

func (f *fronted) Status(ctx context.Context, request *api.StatusRequest) (*api.StatusResponse, error) {
	status, err := f.service.Status(ctx, request)
	if err == nil {
		status.Url = f.url
	}
	return status, err
}

// JournalID tells the store's journal from any other that was, or will be, in its place.
func (r *Reader) JournalID() uint64 { return r.journal }

// History returns the store's versions.
func (r *Reader) History() *manifest.History { return r.history }

// Status returns the owner's status, or nil if the server only reads.
func (r *Reader) Status() *api.StatusResponse {
	if r.engine == nil {
		return nil
	}
	return r.engine.Status()
}

// Err returns why the server takes no more calls, or nil.
func (r *Reader) Err() error {
	var err error
	if r.guard.closing.Err() != nil {
		err = errClosing
	}
	if e := r.engine; e != nil {
		err = cmp.Or(e.Journal().Err(), err)
	}
	return err
}

// Latest returns the newest version's number.
func (r *Reader) Latest(ctx context.Context) (uint64, error) {
	if e := r.engine; e != nil && r.Err() == nil {
		return e.Head().Version, nil
	}
	return r.history.Latest(ctx)
}

// Pin returns the view of a version.
func (r *Reader) Pin(ctx context.Context, version uint64) (*merge.View, error) {
	return r.service.pin(ctx, version)
}

// Live runs read on every acknowledged write or, if the server only reads, on the newest version.
// Two views of one version with the same sequence number are the same.
func (r *Reader) Live(ctx context.Context, read func(ctx context.Context, view *merge.View, seq uint64) error) error {
	return r.guard.within(ctx, func(ctx context.Context) error {
		if e := r.engine; e != nil {
			if err := e.TakeSpools(ctx); err != nil {
				return err
			}
			view, err := e.Journal().View()
			if err != nil {
				return err
			}
			defer view.Close()
			return read(ctx, &view.View, view.Seq())
		}
		latest, err := r.Latest(ctx)
		if err != nil {
			return err
		}
		view, err := r.Pin(ctx, latest)
		if err != nil {
			return err
		}
		return read(ctx, view, 0)
	})
}
