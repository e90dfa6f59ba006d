// Package stores holds what several commands do with a store.
package stores

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/manifest"
	_ "github.com/zarrjournal/zarrjournal/storage/cloud" // s3://, gs:// and azblob:// stores
)

// Patience is how long a command tries to reach an owner. NFS can hold a takeover up for over 90 s.
const Patience = 5 * time.Minute

// Use opens a store for as long as use runs, as its owner if it has none. It does not compact.
func Use(ctx context.Context, location string, use func(context.Context, *client.Store) error, options ...client.Option) error {
	store, err := zarrjournal.Open(ctx, location, append(options, client.WithoutCompaction(), client.StorageOptions(cli.StorageOptions(ctx)), client.Listen(os.Getenv("ZJ_LISTEN")))...)
	if err != nil {
		return err
	}
	err = use(ctx, store)
	return errors.Join(err, store.Close(context.WithoutCancel(ctx)))
}

// Compact takes in other tools' edits and compacts, under a progress bar, and prints the result. A keep of zero resolves no conflicts.
func Compact(command *cobra.Command, store *client.Store, keep client.Resolution, message string) error {
	return Report(command, message, func(ctx context.Context, options ...client.CompactOption) (client.Compaction, error) {
		return store.Resolve(ctx, keep, append(options, client.LookForEdits())...)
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
	text := fmt.Sprintf("version %d: nothing was waiting", result.Version)
	if result.Writes > 0 || result.ChangedKeys > 0 {
		text = fmt.Sprintf("version %d: %s merged into %s (%s) in %v",
			result.Version, cli.Count(result.Writes, "write"), cli.Count(result.ChangedKeys, "key"), humanize.IBytes(result.StoredBytes),
			time.Duration(result.Seconds*float64(time.Second)).Round(time.Millisecond))
	}
	if lost := result.DamagedVersions; len(lost) > 0 {
		text += fmt.Sprintf("\nanother tool overwrote the only copy of chunks of %s %s: `zj log` has the details, and a tag would have kept them",
			english.PluralWord(len(lost), "version", ""), manifest.SpellVersions(lost))
	}
	return cli.Print(command, result, text)
}
