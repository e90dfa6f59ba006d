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
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	"github.com/zarrjournal/zarrjournal/storage"
)

const pollInterval = 100 * time.Millisecond

func run(ctx context.Context, location string, o options) error {
	store, err := storage.Open(ctx, location)
	if err != nil {
		return err
	}
	defer store.Close()
	// It listens first, so that probes get an answer during recovery and on standby.
	front, err := listenHTTP(&o)
	if err != nil {
		return err
	}
	if front != nil {
		defer front.Close()
	}
	s, err := start(ctx, store, o)
	if err != nil {
		return err
	}
	// The wait for a predecessor's lease does not count as time without clients.
	serving := time.Now()
	url, unused := "", func() time.Duration { return min(s.Unused(), time.Since(serving)) }
	if front != nil {
		url, unused = front.URL(), func() time.Duration { return min(s.Unused(), front.Unused(), time.Since(serving)) }
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	slog.Info("serving", "store", store.Location(), "epoch", s.Record().Epoch, "socket", s.Record().Socket, "address", s.Record().Address)
	if o.private {
		err = json.NewEncoder(os.Stdout).Encode(map[string]string{
			"location": store.Location(), "target": "unix:" + s.Record().Socket, "token": s.Record().Token, "certificate": "", "server_name": "",
		})
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // either way, the parent is gone
			stop()
		}()
	} else {
		err = announce(store.Location(), url, o)
	}
	if err == nil {
		err = wait(ctx, s, o.linger, unused)
	}
	return errors.Join(err, s.Close(context.WithoutCancel(ctx), true))
}

// announce keeps the URL, which holds a secret, out of logs unless there is no other way to learn it.
func announce(location, url string, o options) (err error) {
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

// start waits for an owner that is only passing through and, on standby, for any.
func start(ctx context.Context, store storage.Store, o options) (*server.Server, error) {
	if o.readOnly {
		return server.StartReadOnly(ctx, store, o.Network)
	}
	if o.spool {
		return server.StartSpool(ctx, store)
	}
	for began := time.Now(); ; {
		s, err := server.Start(ctx, store, o.Options)
		held, isHeld := errors.AsType[*owner.HeldError](err)
		if !isHeld || !o.standby && (!held.Record.Transient || o.linger > 0 || time.Since(began) > o.Lease) {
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
func wait(ctx context.Context, s *server.Server, linger time.Duration, unused func() time.Duration) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for linger == 0 || unused() < linger {
		select {
		case <-ctx.Done():
			return nil
		case <-s.Stopped():
			if errors.Is(s.Err(), engine.ErrDetached) {
				return nil
			}
			return s.Err()
		case <-ticker.C:
		}
	}
	return nil
}
