package zj

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
)

func newDiff() *cobra.Command {
	return &cobra.Command{
		Use:               "diff STORE [FROM [TO]]",
		Short:             "Show the arrays, chunks and metadata that differ between versions",
		Long:              "Compare two versions. TO is by default the latest, and FROM the one before it. --json names each chunk.",
		Args:              cobra.RangeArgs(1, 3),
		ValidArgsFunction: completes(versionNames, versionNames),
		RunE: func(command *cobra.Command, args []string) error {
			return withHistory(command, args[0], func(ctx context.Context, history *client.History) error {
				from, to := argument(args, 1, ""), argument(args, 2, client.Latest)
				if len(args) == 1 {
					latest, err := history.At(ctx, client.Latest)
					if err != nil {
						return err
					}
					from, to = fmt.Sprint(max(latest.Version(), 1)-1), fmt.Sprint(latest.Version())
				}
				difference, err := history.Diff(ctx, from, to)
				if err != nil {
					return err
				}
				return cli.Print(command, difference, differenceText(difference))
			})
		},
	}
}

func differenceText(difference *client.Difference) string {
	var lines []string
	for _, array := range difference.Arrays {
		line := "array " + nodeName(array.Path) + ": "
		switch {
		case array.Change == "added":
			line += fmt.Sprintf("added with shape %v, ", array.ToShape)
		case array.Change != "changed":
			line += array.Change + ", "
		case !slices.Equal(array.FromShape, array.ToShape):
			line += fmt.Sprintf("shape %v to %v, ", array.FromShape, array.ToShape)
		}
		lines = append(lines, line+cli.Count(len(array.Chunks), "chunk")+" changed")
	}
	for _, key := range slices.Concat(difference.Metadata, difference.Other) {
		lines = append(lines, key.Key+": "+key.Change)
	}
	if len(lines) == 0 {
		return fmt.Sprintf("versions %d and %d are the same", difference.From, difference.To)
	}
	return cli.Lines(lines, cli.Line)
}
