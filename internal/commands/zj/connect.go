package zj

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	startPatience = 2 * time.Minute
	// respawnAfter spaces out journalds that lose to an owner who does not answer yet.
	respawnAfter = 250 * time.Millisecond
)

// endpoint is what a gRPC client needs. Certificate and ServerName are empty for plain text.
type endpoint struct {
	Location    string `json:"location"`
	Target      string `json:"target"`
	Token       string `json:"token"`
	Certificate string `json:"certificate"`
	ServerName  string `json:"server_name"`
}

type connector struct {
	start  bool
	listen string
	wait   time.Duration

	files   storage.Store
	started *daemon
}

func newConnect() *cobra.Command {
	var c connector
	command := &cobra.Command{
		Use:   "connect STORE",
		Short: "Print how a gRPC client reaches the journal",
		Long: `Find the journal's owner, check that it answers, and print a line of JSON for a client in another
language: location, target, token and, for TLS, certificate and server_name. The token is a secret.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if c.start && !command.Flags().Changed("wait") {
				c.wait = startPatience
			}
			if c.files, err = storage.Open(command.Context(), args[0]); err != nil {
				return err
			}
			defer c.files.Close()
			found, err := c.connect(command.Context())
			if err != nil {
				return err
			}
			return json.NewEncoder(command.OutOrStdout()).Encode(found)
		},
	}
	command.Flags().BoolVar(&c.start, "start", false, "if there is no owner, start a journald that exits a minute after its last client")
	command.Flags().StringVar(&c.listen, "listen", "", "have that journald listen on this `address` too")
	command.Flags().DurationVar(&c.wait, "wait", 0, "keep trying for this long (default 2m with --start, else once)")
	return command
}

func (c *connector) connect(ctx context.Context) (endpoint, error) {
	defer func() { c.started.forget() }()
	pauses := &backoff.ExponentialBackOff{InitialInterval: time.Millisecond, MaxInterval: 250 * time.Millisecond, Multiplier: 1.1}
	return backoff.Retry(ctx, func() (endpoint, error) {
		found, err := c.find(ctx)
		if err != nil && !errors.Is(err, fault.Unavailable) {
			return found, backoff.Permanent(err)
		}
		if err != nil && c.start {
			if failed := c.keepStarting(err); failed != nil {
				return found, backoff.Permanent(failed)
			}
		}
		return found, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(max(c.wait, time.Nanosecond)))
}

func (c *connector) find(ctx context.Context) (endpoint, error) {
	record, err := owner.Find(ctx, c.files)
	if err != nil {
		return endpoint{}, err
	}
	if record == nil {
		return endpoint{}, fault.Because(fault.NoOwner, nil, fault.Unavailable.Errorf("nothing runs the journal of %s", c.files.Location()))
	}
	route, err := wire.RouteTo(record)
	if err != nil {
		return endpoint{}, err
	}
	conn, _, err := wire.Greet(ctx, record)
	if err != nil {
		return endpoint{}, err
	}
	found := endpoint{Location: c.files.Location(), Target: route.Target(), Token: record.Token}
	if route.Certificate != nil {
		found.Certificate, found.ServerName = record.Certificate, route.ServerName()
	}
	return found, conn.Close()
}

// keepStarting sees to it that a journald is trying to become the owner. Its error ends the search.
func (c *connector) keepStarting(unanswered error) (err error) {
	if c.started != nil {
		ended, err := c.started.ended()
		switch {
		case !ended:
			return nil
		case !errors.Is(err, fault.Exists) && !c.started.command.ProcessState.Success():
			return err
		case errors.Is(unanswered, wire.ErrOutOfReach): // and alive, since journald lost to it
			return unanswered
		case time.Since(c.started.began) < respawnAfter:
			return nil
		}
		c.started.forget()
	}
	args := []string{c.files.Location(), "--json", "--linger", cmp.Or(os.Getenv("ZJ_LINGER"), "1m")}
	if c.listen != "" {
		args = append(args, "--listen", c.listen)
	}
	c.started, err = startDaemon(args)
	return err
}
