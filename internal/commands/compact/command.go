// Package compact is the command that merges a store's waiting writes into a new version of its plain view.
package compact

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
)

// New returns the command.
func New() *cobra.Command {
	var message string
	command := &cobra.Command{
		Use:   "compact STORE",
		Short: "Merge waiting writes into a Zarr store",
		Long: `Commit every acknowledged write as a new version, and publish it, so that any Zarr reader sees it.
The running journald does the work, or this command if there is none. It is safe to interrupt and repeat.

To spread the merging over many machines, use plan, run and commit. Write a store of such a name as ./plan.`,
		Example: `  compact data.zarr -m "run 42"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return stores.Use(command.Context(), args[0], func(_ context.Context, store *client.Store) error {
				return stores.Compact(command, store, 0, message)
			}, client.MustExist())
		},
	}
	command.Flags().StringVarP(&message, "message", "m", "", "record this `text` with the version")
	command.PersistentFlags().Bool("json", false, "print the result, or the error, as JSON")
	command.AddCommand(newPlan(), newRun(), newCommit())
	command.CompletionOptions.DisableDefaultCmd = true
	return command
}
