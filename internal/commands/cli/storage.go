package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Storage options hold secrets, so they come from a file or the environment, and never from the command line.
const (
	storageFlag = "storage-options-file"
	// StorageVariable holds them as JSON.
	StorageVariable = "ZJ_STORAGE_OPTIONS"
)

type storageKey struct{}

// StorageOptions returns the options that the running command was given for its store.
func StorageOptions(ctx context.Context) storage.Options {
	options, _ := ctx.Value(storageKey{}).(storage.Options)
	return options
}

// OpenStorage opens a command's store with those options.
func OpenStorage(ctx context.Context, location string) (storage.Store, error) {
	return storage.OpenWith(ctx, location, StorageOptions(ctx))
}

// ReadStorageOptions reads the file that a flag names. It returns nil if the flag is not set.
func ReadStorageOptions(command *cobra.Command, flag string) (options storage.Options, _ error) {
	name, _ := command.Flags().GetString(flag)
	if name == "" {
		return nil, nil
	}
	data, err := os.ReadFile(name)
	if err == nil {
		options, err = storage.ParseOptions(data)
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("--%s: %w", flag, err)
	}
	return options, nil
}

func loadStorageOptions(command *cobra.Command) error {
	options, err := ReadStorageOptions(command, storageFlag)
	if text := os.Getenv(StorageVariable); text != "" && options == nil && err == nil {
		if options, err = storage.ParseOptions([]byte(text)); err != nil {
			return fmt.Errorf("%s: %w", StorageVariable, err)
		}
	}
	command.SetContext(context.WithValue(command.Context(), storageKey{}, options))
	return err
}
