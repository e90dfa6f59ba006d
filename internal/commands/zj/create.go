package zj

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/commands/stores"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func newCreate() *cobra.Command {
	var spec zarr.Spec
	var fill, attributes string
	command := &cobra.Command{
		Use:   "create STORE ARRAY --shape N,N --chunks N,N --dtype TYPE",
		Short: "Create an array, and the store and groups that it needs",
		Long:  "Create an array, and the store and groups that it needs. Creating the same array again is not an error.",
		Example: `  zj create data.zarr u --shape 8,8 --chunks 4,4 --dtype int32
  zj create data.zarr ocean/sst --shape 0,720,1440 --chunks 1,720,1440 --dtype float32 --fill NaN --dims time,lat,lon`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completes(),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("fill") {
				spec.Fill = fill
			}
			if spec.Chunks == nil && len(spec.Shape) > 0 {
				return fault.Invalid.Errorf("give the shape of a chunk with --chunks")
			}
			if err := parseAttributes(attributes, &spec.Attributes); err != nil {
				return err
			}
			// Checked first, so that a mistake does not leave an empty store behind.
			if err := client.CheckArray(args[1], spec); err != nil {
				return err
			}
			return stores.Use(command.Context(), args[0], func(ctx context.Context, store *client.Store) error {
				if err := store.Create(ctx, args[1], spec); err != nil {
					return err
				}
				info, err := store.Describe(ctx, args[1])
				if err != nil {
					return err
				}
				defer remindToCompact(command, store, args[0])
				info.Path = nodeName(info.Path)
				return cli.Print(command, info, fmt.Sprintf("created %s: %s, shape %v", cli.Line(info.Path), info.DataType, info.Shape))
			})
		},
	}
	flags := command.Flags()
	flags.Var((*axes)(&spec.Shape), "shape", `the length of each axis; "" for a scalar`)
	flags.Var((*axes)(&spec.Chunks), "chunks", "the shape of a chunk")
	flags.Var((*axes)(&spec.Shards), "shards", "store chunks in shards of this shape")
	flags.StringVar(&spec.DataType, "dtype", "", "the `type` of a cell, such as int32, float64, bool, string or datetime64[s]")
	flags.StringVar(&fill, "fill", "", "the `value` of cells that were not written (default zero)")
	flags.StringVar(&spec.Compressor, "compressor", "zstd", "`zstd|gzip|blosc|none`")
	flags.IntVar(&spec.Level, "level", 0, "the compressor's level (default its own)")
	flags.IntVar(&spec.Format, "zarr-format", 0, "`2|3` (default the store's, or 3 in a new one)")
	flags.StringSliceVar(&spec.DimensionNames, "dims", nil, "the `names` of the axes")
	flags.StringVar(&attributes, "attributes", "", "attributes, as a `JSON` object")
	_ = command.MarkFlagRequired("shape") // both flags exist
	_ = command.MarkFlagRequired("dtype")
	completeFlag(command, "compressor", "zstd", "gzip", "blosc", "none")
	completeFlag(command, "dtype", strings.Fields("bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128 string")...)
	return command
}

func parseAttributes(text string, attributes *map[string]any) error {
	if text == "" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(attributes); err != nil {
		return fault.Invalid.Errorf("--attributes takes a JSON object: %w", err)
	}
	if _, err := decoder.Token(); err != io.EOF {
		return fault.Invalid.Errorf("--attributes takes one JSON object, and nothing after it")
	}
	return nil
}

// axes is a flag with a number for each axis. Unlike pflag's lists, it can be empty.
type axes []int64

func (a *axes) Type() string { return "N,N" }

func (a *axes) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int64(*a)), "[]"), " ", ",")
}

func (a *axes) Set(text string) error {
	*a = axes{}
	for _, item := range splitAxes(text) {
		number, err := strconv.ParseInt(item, 10, 64)
		if err != nil || number < 0 {
			return fmt.Errorf("%q is not a whole number from 0 up", item)
		}
		*a = append(*a, number)
	}
	return nil
}
