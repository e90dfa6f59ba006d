package zj

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
)

// withStore opens a store that must exist. One without a journal gets one.
func withStore(command *cobra.Command, location string, use func(context.Context, *client.Store) error) error {
	return stores.Use(command.Context(), location, use, client.MustExist())
}

// withWriter is withStore for a command that may write a spool.
func withWriter(command *cobra.Command, location string, spools bool, use func(context.Context, *client.Store) error) error {
	if spools {
		return stores.Use(command.Context(), location, use, client.MustExist(), client.Spool())
	}
	return withStore(command, location, use)
}

func addSpoolFlag(command *cobra.Command, spools *bool) {
	command.Flags().BoolVar(spools, "spool", false, "write straight to the store's inbox, as a task of a job array does")
}

func addJobFlag(command *cobra.Command, job *string) {
	command.Flags().StringVar(job, "job", "", "write into the job of this `name`, and begin it if it is not open")
}

// treeToWrite begins or joins a job, or returns the store's own tree if the job's name is empty.
func treeToWrite(ctx context.Context, store *client.Store, job string) (*client.Tree, error) {
	if job == "" {
		return store.Tree, nil
	}
	open, err := store.Job(ctx, job)
	if err != nil {
		return nil, err
	}
	return open.Tree, nil
}

// withJournal is withStore for what makes no sense without a journal, and so should not create one.
func withJournal(command *cobra.Command, location string, use func(context.Context, *client.Store) error) error {
	return withHistory(command, location, func(context.Context, *client.History) error { return withStore(command, location, use) })
}

// withHistory only reads the store's files.
func withHistory(command *cobra.Command, location string, use func(context.Context, *client.History) error) error {
	history, err := client.OpenHistory(command.Context(), location, client.StorageOptions(cli.StorageOptions(command.Context())))
	if err != nil {
		return err
	}
	err = use(command.Context(), history)
	return errors.Join(err, history.Close())
}

// openAs opens an array that was described, and sees to it that raw cells are still of that type.
func openAs[T client.Element](ctx context.Context, tree *client.Tree, info client.Info) (*client.Array[T], error) {
	array, err := client.OpenArray[T](ctx, tree, info.Path)
	if err == nil && array.Info().DataType != info.DataType {
		return nil, fault.Stale.Errorf("%s was replaced just now: try again", nodeName(info.Path))
	}
	return array, err
}

// remindToCompact tells a person when no journald will do it.
func remindToCompact(command *cobra.Command, store *client.Store, location string) {
	if cli.Watched() && store.IsOwner() {
		command.PrintErrf("The change is in the journal. Run `compact %s` for other Zarr readers to see it.\n", cli.Line(location))
	}
}

// argument returns an optional argument.
func argument(args []string, index int, otherwise string) string {
	if index < len(args) {
		return args[index]
	}
	return otherwise
}

// nodeName spells a path within a store as the commands take it.
func nodeName(path string) string {
	if path == "" {
		return "/"
	}
	return path
}
