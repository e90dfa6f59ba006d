package zj

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
)

func newJob() *cobra.Command {
	command := &cobra.Command{
		Use:   "job",
		Short: "List, commit or abort jobs",
		Long:  "A job holds writes from any number of processes, which readers see all at once at its commit, or never.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		&cobra.Command{Use: "list STORE", Short: "List the open jobs", Args: cobra.ExactArgs(1), ValidArgsFunction: completes(), RunE: runJobList},
		newJobEnd("commit", "Make all of a job's writes visible", "committed", (*client.Job).Commit),
		newJobEnd("abort", "Drop a job's writes", "aborted", (*client.Job).Abort),
	)
	return command
}

func runJobList(command *cobra.Command, args []string) error {
	err := withJournal(command, args[0], func(ctx context.Context, store *client.Store) error {
		jobs, err := store.Jobs(ctx)
		if err != nil {
			return err
		}
		return cli.Print(command, jobs, cli.Lines(jobs, jobText))
	})
	if errors.Is(err, client.ErrNoJournal) {
		return cli.Print(command, []client.JobInfo{}, cli.Line(err.Error()))
	}
	return err
}

func jobText(job client.JobInfo) string {
	return fmt.Sprintf("%s: %s (%s), began %s", job.Name, cli.Count(job.Writes, "write"), humanize.IBytes(job.Bytes), humanize.Time(job.Began))
}

func newJobEnd(verb, short, state string, end func(*client.Job, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " STORE NAME",
		Short:             short,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			return withJournal(command, args[0], func(ctx context.Context, store *client.Store) error {
				job, err := store.FindJob(ctx, args[1])
				if err != nil {
					return err
				}
				if err := end(job, ctx); err != nil {
					return err
				}
				if verb == "commit" {
					defer remindToCompact(command, store, args[0])
				}
				return cli.Print(command, map[string]string{"job": args[1], "state": state}, state+" "+cli.Line(args[1]))
			})
		},
	}
}
