package zj

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
)

// A lister names things in a store from its files alone, so that pressing Tab changes nothing.
type lister func(context.Context, *client.History) ([]string, error)

// completes completes a STORE, and then one argument with each lister; a nil one stands for files.
func completes(listers ...lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) == 0:
			return nil, cobra.ShellCompDirectiveFilterDirs
		case len(args) > len(listers):
			return nil, cobra.ShellCompDirectiveNoFileComp
		case listers[len(args)-1] == nil:
			return nil, cobra.ShellCompDirectiveDefault
		}
		return listers[len(args)-1].complete(command, args, "")
	}
}

func (list lister) complete(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	// A shell has no place to show an error.
	_ = withHistory(command, argument(args, 0, ""), func(ctx context.Context, history *client.History) (err error) {
		names, err = list(ctx, history)
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}

func arrayNames(ctx context.Context, history *client.History) ([]string, error) {
	snapshot, err := history.At(ctx, client.Latest)
	if err != nil {
		return nil, err
	}
	paths, err := snapshot.Arrays(ctx)
	for i, path := range paths {
		paths[i] = nodeName(path)
	}
	return paths, err
}

func nodeNames(ctx context.Context, history *client.History) (names []string, _ error) {
	snapshot, err := history.At(ctx, client.Latest)
	if err != nil {
		return nil, err
	}
	nodes, err := snapshot.Nodes(ctx, "")
	for _, node := range nodes {
		names = append(names, nodeName(node.Path))
	}
	return names, err
}

func versionNames(ctx context.Context, history *client.History) ([]string, error) {
	tags, err := history.Tags(ctx)
	return append(slices.Sorted(maps.Keys(tags)), client.Latest), err
}

// completeFlag offers fixed values for a flag that has just been defined, which cannot fail.
func completeFlag(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}
