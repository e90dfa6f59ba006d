// Package stores holds what zj and compact both do with a store.
package stores

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	_ "github.com/zarrjournal/zarrjournal/storage/cloud" // s3://, gs:// and azblob:// stores
)

// Use opens a store for as long as use runs, as its owner if it has none. It does not compact.
func Use(ctx context.Context, location string, use func(context.Context, *client.Store) error, options ...client.Option) error {
	store, err := zarrjournal.Open(ctx, location, append(options, client.WithoutCompaction())...)
	if err != nil {
		return err
	}
	err = use(ctx, store)
	return errors.Join(err, store.Close(context.WithoutCancel(ctx)))
}

// Compact compacts under a progress bar, and prints the result. A keep of zero resolves no conflicts.
func Compact(command *cobra.Command, store *client.Store, keep client.Resolution, message string) error {
	return Report(command, message, func(ctx context.Context, options ...client.CompactOption) (client.Compaction, error) {
		return store.Resolve(ctx, keep, options...)
	})
}

// Report is [Compact] for any kind of compaction.
func Report(command *cobra.Command, message string, compact func(context.Context, ...client.CompactOption) (client.Compaction, error)) error {
	bar := cli.Progress{Label: "compacting"}
	result, err := compact(command.Context(), client.Message(message), client.Progress(bar.Update))
	bar.Clear()
	if err != nil {
		return err
	}
	if result.Writes == 0 && result.ChangedKeys == 0 {
		return cli.Print(command, result, fmt.Sprintf("version %d: nothing was waiting", result.Version))
	}
	return cli.Print(command, result, fmt.Sprintf("version %d: %s merged into %s (%s) in %v",
		result.Version, cli.Count(result.Writes, "write"), cli.Count(result.ChangedKeys, "key"), humanize.IBytes(result.StoredBytes),
		time.Duration(result.Seconds*float64(time.Second)).Round(time.Millisecond)))
}
