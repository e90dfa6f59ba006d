package zj

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
)

func newMv() *cobra.Command {
	var job string
	command := &cobra.Command{
		Use:               "mv STORE FROM TO",
		Short:             "Rename an array or a group",
		Long:              "Rename an array or a group, in one write that copies no chunk. Nothing may be at TO, and the groups above it are created.",
		Example:           "  zj mv data.zarr tas t2m",
		Args:              cobra.ExactArgs(3),
		ValidArgsFunction: completes(nodeNames),
		RunE: func(command *cobra.Command, args []string) error {
			return applyAndPrint(command, args[0], job, []client.Op{client.Move(args[1], args[2])}, func(client.Result) (any, string) {
				return struct {
					From string `json:"from"`
					To   string `json:"to"`
				}{args[1], args[2]}, fmt.Sprintf("moved %s to %s", args[1], args[2])
			})
		},
	}
	addJobFlag(command, &job)
	return command
}

func newDrop() *cobra.Command {
	var group, key, job string
	command := &cobra.Command{
		Use:   "drop STORE DIMENSION START:STOP",
		Short: "Remove a range of a dimension from all of a group's arrays",
		Long: `Remove a range of positions along a named dimension from all of a group's arrays that have it, in one write.
The range is a slice as in Python: an end may be left out, and a negative one counts from the dimension's end.
Put -- before a range that starts with a minus sign.`,
		Example: `  zj drop data.zarr time 0:30
  zj drop data.zarr time :-365    # keep the last 365`,
		Args:              cobra.ExactArgs(3),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			start, stop, err := parseRange(args[2])
			if err != nil {
				return err
			}
			return applyAndPrint(command, args[0], job, []client.Op{client.Drop(group, args[1], start, stop), client.Key(key)}, func(result client.Result) (any, string) {
				text := fmt.Sprintf("dropped %s of %s", cli.Count(result.Dropped, "position"), args[1])
				if result.Repeated {
					text = fmt.Sprintf("key %q was applied before, so nothing changed", key)
				}
				return struct {
					Dropped  int64 `json:"dropped"`
					Repeated bool  `json:"repeated"`
				}{result.Dropped, result.Repeated}, text
			})
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		var unknown *pflag.NotExistError
		if errors.As(err, &unknown) && strings.Contains(unknown.GetSpecifiedShortnames(), ":") {
			return fmt.Errorf("put -- before a range that starts with a minus sign, as in -- -%s", unknown.GetSpecifiedShortnames())
		}
		return err
	})
	command.Flags().StringVar(&group, "group", "/", "the `path` of the group")
	command.Flags().StringVar(&key, "key", "", "apply once: do nothing if a drop had this `key`")
	addJobFlag(command, &job)
	return command
}

func parseRange(text string) (start, stop int64, _ error) {
	ends, items := [2]int64{0, client.End}, strings.Split(text, ":")
	malformed := fault.Invalid.Errorf("%q is not a range of positions: give START:STOP, such as 0:30 or :-365", text)
	if len(items) != len(ends) {
		return 0, 0, malformed
	}
	for i, item := range items {
		if item = strings.TrimSpace(item); item != "" {
			var err error
			if ends[i], err = strconv.ParseInt(item, 10, 64); err != nil {
				return 0, 0, malformed
			}
		}
	}
	return ends[0], ends[1], nil
}

// applyAndPrint makes one write, into a job unless its name is empty, and prints what report makes of the result.
func applyAndPrint(command *cobra.Command, location, job string, ops []client.Op, report func(client.Result) (any, string)) error {
	return withStore(command, location, func(ctx context.Context, store *client.Store) error {
		tree, err := treeToWrite(ctx, store, job)
		if err != nil {
			return err
		}
		result, err := tree.Apply(ctx, ops...)
		if err != nil {
			return err
		}
		record, text := report(result)
		if job != "" {
			text += " in job " + job
		} else if !result.Repeated {
			defer remindToCompact(command, store, location)
		}
		return cli.Print(command, record, cli.Line(text))
	})
}
