package journald

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/storage"
)

// errOwning ends the search for an owner.
var errOwning = errors.New("this process is the owner")

// runOnDemand prints how to reach the store's owner. If there is none, this process is the owner from then on.
// One process does both, since starting a second would add to the time of every script.
func runOnDemand(ctx context.Context, store storage.Store, o options) error {
	var own *daemon
	var messages *os.File
	defer func() { removeIfEmpty(messages) }()
	seeker := wire.Seeker{Store: store, Rejoins: o.rejoin, ReadAhead: engine.ReadAhead, Become: func(ctx context.Context, overdue uint64) (_ *owner.Record, err error) {
		if messages == nil {
			messages = keepMessages(store.Location(), &o)
		}
		o.Watched, o.Overdue = true, overdue
		if own, err = start(ctx, store, o); err != nil {
			return nil, err
		}
		return nil, errOwning
	}}
	conn, err := seeker.Reach(ctx, o.wait)
	if err == nil {
		return errors.Join(conn.Close(), stores.PrintEndpoint(os.Stdout, store.Location(), conn.Record, conn.Route))
	}
	if !errors.Is(err, errOwning) {
		return err
	}
	if err = own.serve(ctx, o, own.printEndpoint); err != nil {
		slog.Error("journald has stopped", "store", store.Location(), "cause", err)
	}
	return err
}

// keepMessages sends the log, and the report of a crash, to a file that `zj status` points to. It returns nil for
// a user who has nowhere to keep one, which is no reason to refuse them the store.
func keepMessages(location string, o *options) *os.File {
	file, err := stores.CreateMessages(location)
	if err != nil {
		return nil
	}
	o.Messages = file.Name()
	o.logTo(file)
	_ = debug.SetCrashOutput(file, debug.CrashOptions{}) // Standard error still gets the report.
	return file
}

func removeIfEmpty(messages *os.File) {
	if info, err := messages.Stat(); err == nil && info.Size() == 0 {
		// NFS keeps a file that is removed while open under another name.
		_, _ = debug.SetCrashOutput(nil, debug.CrashOptions{}), messages.Close()
		_ = os.Remove(messages.Name())
	}
}
