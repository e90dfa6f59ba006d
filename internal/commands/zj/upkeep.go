package zj

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
)

func newVerify() *cobra.Command {
	return &cobra.Command{
		Use:               "verify STORE",
		Short:             "Read and check every file of every version",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			return withHistory(command, args[0], func(ctx context.Context, history *client.History) error {
				var result client.Verification
				err := withStore(command, args[0], func(ctx context.Context, store *client.Store) (err error) {
					result, err = store.Verify(ctx)
					return err
				})
				// Damage can keep an owner from starting, and then the rest of it is worth knowing.
				if errors.Is(err, fault.Denied) || errors.Is(err, fault.Damaged) {
					refusal := err
					if result, err = history.Verify(ctx); errors.Is(refusal, fault.Damaged) {
						result.Problems = append(result.Problems, cli.Advice.Add(refusal).Error())
					}
				}
				if err != nil {
					return err
				}
				return printVerification(command, result)
			})
		},
	}
}

func printVerification(command *cobra.Command, result client.Verification) error {
	text := cli.Lines(result.Problems, cli.Line) + fmt.Sprintf("checked %s (%s) of %s: %s", cli.Count(result.Files, "file"),
		humanize.IBytes(result.Bytes), cli.Count(result.Versions, "version"), cli.Count(len(result.Problems), "problem"))
	if err := cli.Print(command, result, text); err != nil || len(result.Problems) == 0 {
		return err
	}
	return fault.Damaged.Errorf("the store is damaged: bring the files back from a copy, or `zj restore` a version without them")
}

func newGC() *cobra.Command {
	var keep string
	var dryRun bool
	command := &cobra.Command{
		Use:               "gc STORE",
		Short:             "Remove old versions, to free their space",
		Long:              "Remove old versions and the files that only they need. Tagged versions stay. It is safe beside writers.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			period, err := model.ParseDuration(keep)
			if err != nil {
				return fault.Invalid.Errorf("--keep %q: give whole numbers with units, such as 7d, 1h30m or 0", keep)
			}
			collect, format := (*client.Store).Collect, "removed %s and %s, which freed %s"
			if dryRun {
				collect, format = (*client.Store).Collectable, "would remove %s and %s, to free %s"
			}
			return withJournal(command, args[0], func(ctx context.Context, store *client.Store) error {
				result, err := collect(store, ctx, time.Duration(period))
				if err != nil {
					return err
				}
				report := struct {
					client.Collection
					DryRun bool `json:"dry_run"`
				}{result, dryRun}
				return cli.Print(command, report, fmt.Sprintf(format,
					cli.Count(len(result.Versions), "version"), cli.Count(result.Files, "file"), humanize.IBytes(result.FreedBytes)))
			})
		},
	}
	command.Flags().StringVar(&keep, "keep", "7d", "keep each version that was the newest within this `duration`, such as 12h, 30d or 0")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would be removed")
	return command
}

func newResolve() *cobra.Command {
	var keep, message string
	command := &cobra.Command{
		Use:   "resolve STORE",
		Short: "List or resolve conflicts with other tools' edits",
		Long: `A conflict is a key that another tool changed while writes were waiting for it. Without --keep, list them.
--keep writes records the edits as a version, and compacts the writes over them.
--keep edits drops the writes to those keys, and compacts the rest.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			resolution, known := map[string]client.Resolution{"writes": client.KeepWrites, "edits": client.KeepEdits}[keep]
			if !known && keep != "" {
				return fault.Invalid.Errorf("--keep takes writes or edits, not %q", keep)
			}
			return withJournal(command, args[0], func(ctx context.Context, store *client.Store) error {
				if known {
					return stores.Compact(command, store, resolution, message)
				}
				status, err := store.Status(ctx)
				if err != nil {
					return err
				}
				text := "no conflicts"
				if len(status.Conflicts) > 0 {
					text = cli.Lines(status.Conflicts, cli.Line)
				}
				return cli.Print(command, map[string]any{"conflicts": status.Conflicts}, text)
			})
		},
	}
	command.Flags().StringVar(&keep, "keep", "", "what to keep: `writes|edits`")
	command.Flags().StringVarP(&message, "message", "m", "", "record this `text` with the version")
	completeFlag(command, "keep", "writes", "edits")
	return command
}

func newDetach() *cobra.Command {
	return &cobra.Command{
		Use:               "detach STORE",
		Short:             "Compact, verify and remove the journal",
		Long:              "Leave an ordinary Zarr store that holds every write. All older versions and tags are lost, and journald stops.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			return withJournal(command, args[0], func(ctx context.Context, store *client.Store) error {
				version, err := store.Detach(ctx)
				if err != nil {
					return err
				}
				return cli.Print(command, map[string]any{"version": version}, fmt.Sprintf("removed the journal; the store holds version %d", version))
			})
		},
	}
}
