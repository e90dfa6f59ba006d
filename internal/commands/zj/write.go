package zj

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/npy"
	"github.com/zarrjournal/zarrjournal/zarr"
)

type writing struct {
	at             axes
	key, job       string
	axis           int
	appends        bool
	spools         bool
	combine, where string

	file *npy.Reader
	mask *npy.Reader // nil if all cells are written
	bar  cli.Progress
}

func newWrite() *cobra.Command {
	w := writing{bar: cli.Progress{Label: "writing"}}
	command := &cobra.Command{
		Use:   "write STORE ARRAY FILE.npy",
		Short: "Write a .npy file into an array",
		Long: `Write a .npy file of any size into an array of the same type: all of it or none, and durably.
A file with fewer axes than the array counts as having length 1 on the first ones, or on that of --append.
With --combine, any number of writers can add to the same cells. A cell that nobody has written takes its value as it is.`,
		Example: `  zj write data.zarr u block.npy --at 2,0
  zj write data.zarr sst day17.npy --append 0 --key day-17
  zj write mosaic.zarr sum tile7.npy --at 448,896 --combine add --where valid7.npy --key tile-7`,
		Args:              cobra.ExactArgs(3),
		ValidArgsFunction: completes(arrayNames, nil),
		RunE: func(command *cobra.Command, args []string) (err error) {
			w.appends = command.Flags().Changed("append")
			if w.file, err = npy.Open(args[2]); err != nil {
				return err
			}
			defer w.file.Close()
			if command.Flags().Changed("where") {
				if w.mask, err = npy.Open(w.where); err != nil {
					return err
				}
				defer w.mask.Close()
			}
			if err := w.checkCombining(command); err != nil {
				return err
			}
			return withWriter(command, args[0], w.spools, func(ctx context.Context, store *client.Store) error {
				result, err := w.write(ctx, store, args[1])
				w.bar.Clear()
				if err != nil {
					return err
				}
				if w.job == "" && !result.Repeated {
					defer remindToCompact(command, store, args[0])
				}
				return w.print(command, args[1], result)
			})
		},
	}
	flags := command.Flags()
	flags.Var(&w.at, "at", "where the file's first cell goes (default 0 on each axis)")
	flags.IntVar(&w.axis, "append", 0, "grow the array along this `axis`, and write at its end")
	flags.StringVar(&w.key, "key", "", "apply once: do nothing if a write to this array had this `key`")
	addJobFlag(command, &w.job)
	addSpoolFlag(command, &w.spools)
	flags.StringVar(&w.combine, "combine", "", "combine each value with its cell's by this `operator`: add, max or min")
	flags.StringVar(&w.where, "where", "", "write only the cells that are true in this .npy `file` of booleans, of the same shape")
	completeFlag(command, "combine", string(zarr.Add), string(zarr.Max), string(zarr.Min))
	command.MarkFlagsMutuallyExclusive("at", "append")
	command.MarkFlagsMutuallyExclusive("combine", "append")
	command.MarkFlagsMutuallyExclusive("where", "append")
	command.MarkFlagsMutuallyExclusive("spool", "job")
	return command
}

func (w *writing) checkCombining(command *cobra.Command) error {
	switch {
	case command.Flags().Changed("combine") && !slices.Contains([]zarr.Operator{zarr.Add, zarr.Max, zarr.Min}, zarr.Operator(w.combine)):
		return fault.Invalid.Errorf("--combine is add, max or min, not %q", w.combine)
	case w.mask != nil && (w.mask.Type.Name != "bool" || !slices.Equal(w.mask.Shape, w.file.Shape)):
		return fault.Invalid.Errorf("--where needs booleans of shape %v, but %s holds %s of shape %v", w.file.Shape, w.where, w.mask.Type.Name, w.mask.Shape)
	}
	return nil
}

func (w *writing) write(ctx context.Context, store *client.Store, path string) (client.Result, error) {
	tree := store.Tree
	if w.job != "" {
		if job, err := store.FindJob(ctx, w.job); err == nil {
			tree = job.Tree
		} else if !errors.Is(err, fault.NotFound) {
			return client.Result{}, err
		}
	}
	ops, err := w.plan(ctx, tree, path)
	if err != nil {
		return client.Result{}, err
	}
	if tree == store.Tree { // A new job begins only now, so that bad input leaves no empty one.
		if tree, err = treeToWrite(ctx, store, w.job); err != nil {
			return client.Result{}, err
		}
	}
	return tree.Apply(ctx, append(ops, client.Key(w.key))...)
}

func (w *writing) plan(ctx context.Context, tree *client.Tree, path string) ([]client.Op, error) {
	info, err := tree.Describe(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := w.fit(info); err != nil {
		return nil, err
	}
	array, err := openAs[client.Raw](ctx, tree, info)
	if err != nil {
		return nil, err
	}
	var ops []client.Op
	if w.appends {
		ops = append(ops, client.Append(array.EmptyRows(w.axis, w.file.Shape[w.axis])))
	}
	return append(ops, client.Stream(func(yield func(client.Op, error) bool) {
		var done int64
		for part, err := range w.file.Parts(w.at, info.Unit) {
			var op client.Op
			if err == nil {
				op, err = w.put(array, part)
			}
			if !yield(op, err) {
				return
			}
			done += zarr.Cells(part.Region.Count)
			w.bar.Update(uint64(done), uint64(zarr.Cells(w.file.Shape)))
		}
	}).Combined(zarr.Operator(w.combine))), nil
}

func (w *writing) put(array *client.Array[client.Raw], part npy.Part) (client.Op, error) {
	switch values := client.RawOf(part.Data); {
	case w.appends:
		return array.PutAppended(part.Region, values), nil
	case w.mask == nil:
		return array.Put(part.Region, values), nil
	default:
		block, err := w.mask.Read(part.Region.Minus(w.at))
		defer block.Release()
		where := make([]bool, len(block.Data))
		for i, chosen := range block.Data {
			where[i] = chosen != 0
		}
		return array.PutWhere(part.Region, values, where), err
	}
}

// fit gives the file and its place the array's axes, and checks them before anything is sent.
func (w *writing) fit(info client.Info) error {
	name, rank, lacking := nodeName(info.Path), len(info.Shape), len(info.Shape)-len(w.file.Shape)
	switch {
	case info.Unwritable != nil:
		return fmt.Errorf("%s: %w", name, info.Unwritable)
	case w.file.Type.Name != info.DataType:
		return fault.Invalid.Errorf("the file holds %s, but %s holds %s: convert it first", w.file.Type.Name, name, info.DataType)
	case lacking < 0:
		return fault.Invalid.Errorf("the file's shape %v has more axes than shape %v of %s", w.file.Shape, info.Shape, name)
	case w.appends && (w.axis < 0 || w.axis >= rank):
		return fault.Invalid.Errorf("%s has shape %v, and so no axis %d", name, info.Shape, w.axis)
	case w.at != nil && len(w.at) != rank:
		return fault.Invalid.Errorf("--at needs a number for each axis of shape %v", info.Shape)
	case w.at == nil:
		w.at = make(axes, rank)
	}
	if w.appends && lacking == 1 {
		w.file.Shape = slices.Insert(w.file.Shape, w.axis, 1)
	} else {
		w.file.Shape = append(slices.Repeat([]int64{1}, lacking), w.file.Shape...)
	}
	if w.mask != nil {
		w.mask.Shape = w.file.Shape
	}
	if !w.appends {
		return zarr.Box(w.at, w.file.Shape).Check(info.Shape)
	}
	for axis, length := range info.Shape {
		if axis != w.axis && w.file.Shape[axis] != length {
			return fault.Invalid.Errorf("shape %v cannot be appended to shape %v along axis %d: they differ on axis %d", w.file.Shape, info.Shape, w.axis, axis)
		}
	}
	return nil
}

func (w *writing) print(command *cobra.Command, path string, result client.Result) error {
	if w.appends && len(result.Appended) > 0 {
		w.at[w.axis], w.file.Shape[w.axis] = result.Appended[0].Start, result.Appended[0].Count
	}
	report := struct {
		box
		Repeated bool `json:"repeated"`
	}{box{w.at, w.file.Shape}, result.Repeated}
	text := fmt.Sprintf("wrote %s%v", path, zarr.Box(w.at, w.file.Shape))
	if result.Repeated {
		text = fmt.Sprintf("key %q was applied before, so nothing changed", w.key)
	} else if w.job != "" {
		text += " in job " + w.job
	}
	return cli.Print(command, report, cli.Line(text))
}
