package zj

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/npy"
	"github.com/zarrjournal/zarrjournal/zarr"
)

type reading struct{ region, version, job, output string }

func newRead() *cobra.Command {
	var r reading
	command := &cobra.Command{
		Use:   "read STORE ARRAY",
		Short: "Print an array's cells, or save them as a .npy file",
		Long: `Read an array, or a region of it, as of one instant. That includes every acknowledged write, compacted
or not. With --version it reads that version instead, which needs no journald and no write permission.`,
		Example: `  zj read data.zarr u --region 0:4,:
  zj read data.zarr u --version 3 -o u.npy`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completes(arrayNames),
		RunE: func(command *cobra.Command, args []string) error {
			return r.open(command, args[0], func(tree *client.Tree) error { return r.read(command, tree, args[1]) })
		},
	}
	command.Flags().StringVar(&r.region, "region", "", "NumPy `slices` and indices, such as 0:4,::2,-1 (default all)")
	command.Flags().StringVarP(&r.output, "output", "o", "", "save as this .npy `file`, which appears only once it is whole")
	command.Flags().StringVar(&r.job, "job", "", "include the writes of the open job of this `name`")
	addVersionFlag(command, &r.version, "read this `version`")
	command.MarkFlagsMutuallyExclusive("version", "job")
	return command
}

func (r *reading) open(command *cobra.Command, location string, use func(*client.Tree) error) error {
	if command.Flags().Changed("version") {
		return withHistory(command, location, func(ctx context.Context, history *client.History) error {
			snapshot, err := history.At(ctx, r.version)
			if err != nil {
				return err
			}
			return use(snapshot.Tree)
		})
	}
	opened := false
	err := withStore(command, location, func(ctx context.Context, store *client.Store) error {
		if opened = true; r.job == "" {
			return use(store.Tree)
		}
		job, err := store.FindJob(ctx, r.job)
		if err != nil {
			return err
		}
		return use(job.Tree)
	})
	if !opened && errors.Is(err, fault.Denied) {
		return fmt.Errorf("%w (try --version latest)", err)
	}
	return err
}

func (r *reading) read(command *cobra.Command, tree *client.Tree, path string) error {
	ctx := command.Context()
	info, err := tree.Describe(ctx, path)
	if err != nil {
		return err
	}
	if info.Unreadable != nil {
		return fmt.Errorf("%s: %w", path, info.Unreadable)
	}
	region, shape, err := parseRegion(r.region, info.Shape)
	if err != nil {
		return err
	}
	if r.output == "" {
		return printCells(command, tree, info, region, shape)
	}
	file, err := npy.Create(r.output, zarr.DataType{Name: info.DataType, Size: info.ItemSize}, shape)
	if err != nil {
		return err
	}
	defer file.Discard()
	array, err := openAs[client.Raw](ctx, tree, info)
	if err != nil {
		return err
	}
	bar := cli.Progress{Label: "reading"}
	var done int64
	err = array.Scan(ctx, region, func(at zarr.Region, cells []client.Raw) error {
		done += zarr.Cells(at.Count)
		bar.Update(uint64(done), uint64(zarr.Cells(shape)))
		return file.WriteBox(region.Count, at, client.BytesOf(cells))
	})
	if bar.Clear(); err != nil {
		return err
	}
	if err := file.Commit(); err != nil {
		return err
	}
	return cli.Print(command, map[string]any{"file": r.output, "shape": shape, "data_type": info.DataType},
		fmt.Sprintf("saved %s: %s, shape %v", cli.Line(r.output), info.DataType, shape))
}
