package journald

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	"github.com/zarrjournal/zarrjournal/internal/service/web"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/storage"
)

const pollInterval = 100 * time.Millisecond

// daemon is a running server, with its HTTP side if it has one.
type daemon struct {
	*server.Server
	front    *web.Server
	location string
}

func run(ctx context.Context, location string, o options) error {
	store, err := cli.OpenStorage(ctx, location)
	if err != nil {
		return err
	}
	defer store.Close()
	if o.onDemand {
		return runOnDemand(ctx, store, o)
	}
	d, err := start(ctx, store, o)
	if err != nil {
		return err
	}
	if !o.private {
		return d.serve(ctx, o, func() error { return d.announce(o) })
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It returns when the parent is done or gone.
		stop()
	}()
	return d.serve(ctx, o, d.printEndpoint)
}

// start listens for HTTP first, so that probes get an answer during recovery and on standby.
func start(ctx context.Context, store storage.Store, o options) (_ *daemon, err error) {
	d := &daemon{location: store.Location()}
	if d.front, err = listenHTTP(&o); err != nil {
		return nil, err
	}
	if d.Server, err = startServer(ctx, store, o); err != nil && d.front != nil {
		d.front.Close()
	}
	return d, err
}

// serve says that the server is ready, and runs it until it is time to exit.
func (d *daemon) serve(ctx context.Context, o options, ready func() error) error {
	if d.front != nil {
		defer d.front.Close()
	}
	record := d.Record()
	slog.Info("serving", "store", d.location, "epoch", record.Epoch, "socket", record.Socket, "address", record.Address)
	err := ready()
	if err == nil {
		err = d.wait(ctx, o.linger)
	}
	return errors.Join(err, d.Close(context.WithoutCancel(ctx), true))
}

func (d *daemon) printEndpoint() error {
	return stores.PrintEndpoint(os.Stdout, d.location, d.Record(), wire.Route{Network: "unix", Address: d.Record().Socket})
}

// announce keeps the URL, which holds a secret, out of logs unless there is no other way to learn it.
func (d *daemon) announce(o options) (err error) {
	location, url := d.location, ""
	if d.front != nil {
		url = d.front.URL()
	}
	switch {
	case o.json:
		err = json.NewEncoder(os.Stdout).Encode(map[string]string{"location": location, "url": url})
	case o.readOnly:
		_, err = fmt.Println(url)
	case cli.Watched():
		fmt.Fprintf(os.Stderr, "serving %s; Ctrl-C compacts and exits\n%s\n", cli.Line(location), url)
	}
	return err
}

// startServer waits for an owner that is only passing through and, on standby, for any.
func startServer(ctx context.Context, store storage.Store, o options) (*server.Server, error) {
	if o.readOnly {
		o.OpensOnRequest, o.Exports = false, o.private
		return server.StartReadOnly(ctx, store, o.Network)
	}
	if o.spool {
		return server.StartSpool(ctx, store, o.Network)
	}
	for began := time.Now(); ; {
		s, err := server.Start(ctx, store, o.Options)
		held, isHeld := errors.AsType[*owner.HeldError](err)
		if !isHeld || o.onDemand || !o.standby && (!held.Record.Transient || o.linger > 0 || time.Since(began) > o.Lease) {
			return s, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// wait returns when it is time to exit, with an error unless that is a clean one.
func (d *daemon) wait(ctx context.Context, linger time.Duration) error {
	// The wait for a predecessor's lease does not count as time without clients.
	serving := time.Now()
	unused := func() time.Duration {
		if d.front == nil {
			return min(d.Unused(), time.Since(serving))
		}
		return min(d.Unused(), d.front.Unused(), time.Since(serving))
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for linger == 0 || unused() < linger {
		select {
		case <-ctx.Done():
			return nil
		case <-d.Stopped():
			if errors.Is(d.Err(), engine.ErrDetached) {
				return nil
			}
			return d.Err()
		case <-ticker.C:
		}
	}
	return nil
}
