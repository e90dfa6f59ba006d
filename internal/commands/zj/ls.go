package zj

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
)

type listedNode struct {
	Path string `json:"path"`
	// Kind is "group" or "array".
	Kind string `json:"kind"`
	*client.Info
	Dimensions []string `json:"dimensions,omitempty"`
	Problem    string   `json:"problem,omitempty"`
}

func newLs() *cobra.Command {
	var r reading
	command := &cobra.Command{
		Use:   "ls STORE [PATH]",
		Short: "List the groups and arrays, with their types, shapes and chunks",
		Long: `List the groups and arrays of a store, or those at and below a path. That includes every acknowledged write,
compacted or not. With --version it lists that version instead, which needs no journald and no write permission.`,
		Example: `  zj ls data.zarr
  zj ls data.zarr ocean --version 3`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completes(nodeNames),
		RunE: func(command *cobra.Command, args []string) error {
			return r.open(command, args[0], func(tree *client.Tree) error {
				nodes, err := tree.Nodes(command.Context(), argument(args, 1, ""))
				if err != nil {
					return err
				}
				return printNodes(command, nodes)
			})
		},
	}
	command.Flags().StringVar(&r.job, "job", "", "include the writes of the open job of this `name`")
	addVersionFlag(command, &r.version, "list this `version`")
	command.MarkFlagsMutuallyExclusive("version", "job")
	return command
}

func printNodes(command *cobra.Command, nodes []client.Node) error {
	var text strings.Builder
	listed, table := []listedNode{}, tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, node := range nodes {
		row, name := listedNode{Path: node.Path, Kind: "array", Info: node.Array, Dimensions: node.Dimensions}, cli.Line(nodeName(node.Path))
		switch info := node.Array; {
		case node.Problem != nil:
			row.Problem = node.Problem.Error()
			_, _ = fmt.Fprintf(table, "%s\t%s\n", name, cli.Line(row.Problem))
		case info == nil:
			row.Kind = "group"
			_, _ = fmt.Fprintf(table, "%s\tgroup\n", name)
		default:
			_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", name, cli.Line(cmp.Or(info.DataType, "unknown")), spellLengths(info.Shape, node.Dimensions), spellChunks(info))
		}
		listed = append(listed, row)
	}
	_ = table.Flush() // Writing to a strings.Builder never fails.
	return cli.Print(command, struct {
		Nodes []listedNode `json:"nodes"`
	}{listed}, text.String())
}

// spellLengths spells a shape, with the names of those axes that have one.
func spellLengths(lengths []int64, names []string) string {
	items := make([]string, len(lengths))
	for axis, length := range lengths {
		if items[axis] = fmt.Sprint(length); axis < len(names) && names[axis] != "" {
			items[axis] = cli.Line(names[axis]) + ": " + items[axis]
		}
	}
	return "(" + strings.Join(items, ", ") + ")"
}

func spellChunks(info *client.Info) string {
	stored := spellLengths(info.Chunks, nil)
	if info.ChunkLengths != nil {
		stored = "up to " + stored
	}
	if slices.Equal(info.Chunks, info.Unit) {
		return "chunks " + stored
	}
	return "chunks " + spellLengths(info.Unit, nil) + " in shards " + stored
}
