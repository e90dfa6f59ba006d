package compact

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

func newPlan() *cobra.Command {
	return &cobra.Command{
		Use:   "plan STORE",
		Short: "Plan a compaction for other machines to run",
		Long: `Store a plan for all that is waiting, in place of any other. Writers may go on meanwhile.
Until "compact commit" or "compact" ends it, journald does not compact when idle.`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return stores.Use(command.Context(), args[0], func(ctx context.Context, store *client.Store) error {
				plan, err := store.Plan(ctx)
				if err != nil {
					return err
				}
				return cli.Print(command, plan, fmt.Sprintf("planned %s, for up to %s", cli.Count(plan.Keys, "key"), cli.Count(plan.Parts, "part")))
			}, client.MustExist())
		},
	}
}

func newRun() *cobra.Command {
	var which string
	command := &cobra.Command{
		Use:   "run STORE --part I/N",
		Short: "Merge one part of the plan",
		Long: `Merge part I of N of the plan, counted from 0. Any N will do, if all parts have the same.
It needs no journald, and changes nothing that a reader sees. It may fail or run twice.`,
		Example: `  compact run data.zarr --part "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			part, parts, err := cli.ParsePart(which)
			if err != nil {
				return err
			}
			store, err := cli.OpenStorage(command.Context(), args[0])
			if err != nil {
				return err
			}
			defer store.Close()
			result, err := compactor.RunPart(command.Context(), store, vfs.OS, part, parts)
			if err != nil {
				return err
			}
			return cli.Print(command, result, fmt.Sprintf("part %d/%d: merged %s (%s)", part, parts, cli.Count(result.Keys, "key"), humanize.IBytes(result.StoredBytes)))
		},
	}
	command.Flags().StringVar(&which, "part", "", "run part `I/N`, from 0/N to N-1/N")
	return command
}

func newCommit() *cobra.Command {
	var message string
	command := &cobra.Command{
		Use:   "commit STORE",
		Short: "Commit and publish what the parts have merged",
		Long: `Check that every part of the plan has run, and commit their results as one version.
Chunks that were written to since the plan are merged here.`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return stores.Use(command.Context(), args[0], func(_ context.Context, store *client.Store) error {
				return stores.Report(command, message, store.CommitPlan)
			}, client.MustExist())
		},
	}
	command.Flags().StringVarP(&message, "message", "m", "", "record this `text` with the version")
	return command
}
