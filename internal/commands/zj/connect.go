package zj

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
)

// answerPatience is how long an owner that exists gets to answer by default. On another host, it first opens a port.
const answerPatience = 15 * time.Second

type connector struct {
	start, rejoin bool
	listen        string
	wait          time.Duration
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
		RunE: func(command *cobra.Command, args []string) error {
			waits := command.Flags().Changed("wait")
			if c.start {
				if !waits {
					c.wait = stores.Patience
				}
				return c.findOrStart(command, args[0])
			}
			return c.find(command, args[0], waits)
		},
	}
	command.Flags().BoolVar(&c.start, "start", false, "if there is no owner, start a journald that exits a minute after its last client")
	command.Flags().StringVar(&c.listen, "listen", "", "have that journald listen on this `address` too")
	command.Flags().DurationVar(&c.wait, "wait", 0, "keep trying for this long (default 5m with --start; else fail at once if there is no owner)")
	command.Flags().BoolVar(&c.rejoin, "rejoin", false, "refuse a store whose journal is gone")
	return command
}

func (c *connector) find(command *cobra.Command, location string, waits bool) error {
	ctx := command.Context()
	files, err := cli.OpenStorage(ctx, location)
	if err != nil {
		return err
	}
	defer files.Close()
	seeker := wire.Seeker{Store: files, Rejoins: c.rejoin}
	conn, err := seeker.Reach(ctx, c.wait)
	if reason, _ := fault.ReasonOf(err); reason == fault.OwnerUnreachable && !waits {
		conn, err = seeker.Reach(ctx, answerPatience)
	}
	if err != nil {
		return err
	}
	return errors.Join(conn.Close(), stores.PrintEndpoint(command.OutOrStdout(), files.Location(), conn.Record, conn.Route))
}

// findOrStart leaves the search to a journald, which stays only if it becomes the owner.
func (c *connector) findOrStart(command *cobra.Command, location string) error {
	args := []string{"--on-demand", "--json", "--wait", c.wait.String(), "--linger", cmp.Or(os.Getenv("ZJ_LINGER"), "1m")}
	if c.listen != "" {
		args = append(args, "--listen", c.listen)
	}
	if c.rejoin {
		args = append(args, "--rejoin")
	}
	line, err := startDaemon(command.Context(), append(args, "--", location))
	if err == nil {
		_, err = command.OutOrStdout().Write(line)
	}
	return err
}
