package zj

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
)

func newLog() *cobra.Command {
	var limit uint
	command := &cobra.Command{
		Use:               "log STORE",
		Short:             "List the versions, the newest first",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			return withHistory(command, args[0], func(ctx context.Context, history *client.History) error {
				var versions []client.Version
				for version, err := range history.Log(ctx) {
					if err != nil {
						return err
					}
					if versions = append(versions, version); uint(len(versions)) == limit {
						break
					}
				}
				return cli.Print(command, versions, cli.Lines(versions, versionText))
			})
		},
	}
	command.Flags().UintVarP(&limit, "limit", "n", 0, "list at most this `many`")
	return command
}

func versionText(version client.Version) string {
	text := fmt.Sprintf("%4d  %s  %-7s  %s, %s, +%s", version.Number, version.Time.Local().Format(time.DateTime), version.Kind,
		cli.Count(version.Writes, "write"), cli.Count(version.ChangedKeys, "key"), humanize.IBytes(version.AddedBytes))
	if version.Collected {
		text += "  (collected)"
	}
	if len(version.Tags) > 0 {
		text += "  [" + strings.Join(version.Tags, ", ") + "]"
	}
	return strings.TrimRight(text+"  "+version.Message, " ")
}

func newTag() *cobra.Command {
	var remove, noCopy bool
	command := &cobra.Command{
		Use:   "tag STORE [NAME [VERSION]]",
		Short: "Name a version, or list the names",
		Long: "Name a version, which also keeps it from `zj gc`. Without NAME, list the tags.\n" +
			"Without VERSION, compact first, so that the tag holds every acknowledged write.\n" +
			"The tag gets its own copy of the chunks that it shares with the plain view, so nothing done there can harm it.",
		Args:              cobra.RangeArgs(1, 3),
		ValidArgsFunction: completes(versionNames, versionNames),
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case remove && len(args) != 2:
				return fault.Invalid.Errorf("--delete takes STORE and NAME")
			case len(args) == 1:
				return listTags(command, args[0])
			}
			name := args[1]
			return withStore(command, args[0], func(ctx context.Context, store *client.Store) error {
				if remove {
					if err := store.Untag(ctx, name); err != nil {
						return err
					}
					return cli.Print(command, map[string]any{"tag": name, "deleted": true}, "removed tag "+cli.Line(name))
				}
				bar := cli.Progress{Label: "copying"}
				options := []client.TagOption{client.CopyProgress(bar.Update)}
				if noCopy {
					options = append(options, client.NoCopy())
				}
				version, err := store.Tag(ctx, name, argument(args, 2, ""), options...)
				bar.Clear()
				if err != nil {
					return err
				}
				return cli.Print(command, map[string]any{"tag": name, "version": version}, fmt.Sprintf("%s is version %d", cli.Line(name), version))
			})
		},
	}
	command.Flags().BoolVarP(&remove, "delete", "d", false, "remove the tag")
	command.Flags().BoolVar(&noCopy, "no-copy", false, "copy nothing, so that overwriting a plain file in place destroys that chunk in the tag")
	return command
}

func listTags(command *cobra.Command, location string) error {
	return withHistory(command, location, func(ctx context.Context, history *client.History) error {
		tags, err := history.Tags(ctx)
		if err != nil {
			return err
		}
		return cli.Print(command, tags, cli.Lines(slices.Sorted(maps.Keys(tags)), func(name string) string {
			return fmt.Sprintf("%4d  %s", tags[name], name)
		}))
	})
}

func newRestore() *cobra.Command {
	var message string
	command := &cobra.Command{
		Use:               "restore STORE VERSION",
		Short:             "Make an old version's contents the newest version",
		Long:              "Compact, and then add a version with an old one's contents. Nothing is copied, and no version is lost.",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completes(versionNames),
		RunE: func(command *cobra.Command, args []string) error {
			return withJournal(command, args[0], func(ctx context.Context, store *client.Store) error {
				version, err := store.Restore(ctx, args[1], message)
				if err != nil {
					return err
				}
				return cli.Print(command, map[string]any{"version": version}, fmt.Sprintf("restored %s as version %d", cli.Line(args[1]), version))
			})
		},
	}
	command.Flags().StringVarP(&message, "message", "m", "", "record this `text` with the version")
	return command
}

const destinationFlag = "destination-options-file"

func addDestinationFlag(command *cobra.Command) {
	command.Flags().String(destinationFlag, "", "a JSON `file` with the storage options of DESTINATION")
}

func newExport() *cobra.Command {
	var version string
	command := &cobra.Command{
		Use:               "export STORE DESTINATION",
		Short:             "Copy a version to a new, ordinary Zarr store",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completes(nil),
		RunE: func(command *cobra.Command, args []string) error {
			options, err := cli.ReadStorageOptions(command, destinationFlag)
			if err != nil {
				return err
			}
			return withHistory(command, args[0], func(ctx context.Context, history *client.History) (err error) {
				var number uint64
				opened := false
				if version == "" {
					err = withStore(command, args[0], func(ctx context.Context, store *client.Store) (err error) {
						opened = true
						number, err = store.Export(ctx, "", args[1], client.StorageOptions(options))
						return err
					})
				}
				if version != "" || !opened && errors.Is(err, fault.Denied) {
					number, err = history.Export(ctx, cmp.Or(version, client.Latest), args[1], client.StorageOptions(options))
				}
				if err != nil {
					return err
				}
				return cli.Print(command, map[string]any{"version": number, "destination": args[1]},
					fmt.Sprintf("exported version %d to %s", number, cli.Line(args[1])))
			})
		},
	}
	addVersionFlag(command, &version, "the `version` to copy (default: the latest, after a compaction if you may write the store)")
	addDestinationFlag(command)
	return command
}

func addVersionFlag(command *cobra.Command, version *string, usage string) {
	command.Flags().StringVar(version, "version", "", usage)
	_ = command.RegisterFlagCompletionFunc("version", lister(versionNames).complete) // the flag exists
}
