package zj

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
)

func newPyramid() *cobra.Command {
	var pyramid client.Pyramid
	var remove, deleteLevels, spools bool
	var job string
	command := &cobra.Command{
		Use:   "pyramid STORE ARRAY",
		Short: "Declare coarser levels of an array, which then stay current",
		Long: `Declare coarser levels of an array, and list them in the group's OME-NGFF metadata.

Each compaction rebuilds what lies over its changes, and writes to a level are refused.
Declaring the same again changes nothing, and declaring another pyramid replaces the first.`,
		Example: `  zj pyramid image.zarr 0 --levels 3 --factor 2,2,2 --method mean
  zj pyramid image.zarr labels/cells/0 --method mode
  zj pyramid image.zarr 0 --remove`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completes(arrayNames),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("levels") && pyramid.Levels < 1 {
				return fault.Invalid.Errorf("--levels takes a number from 1 up, and --delete deletes the levels")
			}
			return withWriter(command, args[0], spools, func(ctx context.Context, store *client.Store) error {
				tree, err := treeToWrite(ctx, store, job)
				if err != nil {
					return err
				}
				var levels []string
				var outcome string
				switch {
				case remove:
					outcome = "now ordinary arrays"
					levels, err = store.RemovePyramid(ctx, args[1])
				case deleteLevels:
					outcome = "deleted"
					levels, err = tree.DeletePyramid(ctx, args[1])
				default:
					outcome = "levels"
					levels, err = tree.Pyramid(ctx, args[1], pyramid)
				}
				if err != nil {
					return err
				}
				text := fmt.Sprintf("%s: %s", outcome, cli.Line(strings.Join(levels, ", ")))
				if len(levels) == 0 {
					text = cli.Line(args[1]) + " has no pyramid"
				} else if !remove && job == "" {
					defer remindToCompact(command, store, args[0])
				}
				return cli.Print(command, map[string]any{"levels": append([]string{}, levels...)}, text)
			})
		},
	}
	flags := command.Flags()
	flags.IntVar(&pyramid.Levels, "levels", 0, "how many to add (default until one fits in a chunk)")
	flags.Var((*axes)(&pyramid.Factor), "factor", "cells for one of the next level, on each axis or on all those of space (default 2)")
	flags.StringVar(&pyramid.Method, "method", downsample.Mean, "`"+strings.Join(downsample.Methods, "|")+"`")
	flags.BoolVar(&remove, "remove", false, "remove the declaration, and keep the levels as ordinary arrays")
	flags.BoolVar(&deleteLevels, "delete", false, "remove the declaration, and delete the levels")
	addJobFlag(command, &job)
	addSpoolFlag(command, &spools)
	for _, flag := range []string{"levels", "factor", "method"} {
		command.MarkFlagsMutuallyExclusive(flag, "remove", "delete")
	}
	command.MarkFlagsMutuallyExclusive("job", "spool", "remove")
	completeFlag(command, "method", downsample.Methods...)
	return command
}
