package zj

import (
	"context"
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/zarr"
)

type rechunking struct {
	zarrjournal.RechunkOptions
	memory, part        string
	plan, progressLines bool
}

func newRechunk() *cobra.Command {
	var r rechunking
	command := &cobra.Command{
		Use:   "rechunk SOURCE DESTINATION",
		Short: "Copy an array or a group to new chunks, shards, compressor or format",
		Long: `Copy an array or a group to a new, ordinary Zarr store, with new chunks, shards, compressor or format.

Give lengths by dimension name, for every array that has that dimension, or by position, for every array that has
so many axes. -1 is the whole axis, and an axis that you leave out, or give as 0, keeps its length.

SOURCE is only read, unless writes may be waiting in its journal: then it is compacted first. DESTINATION cannot be
opened until it is whole. If the command is interrupted, run it again, and it goes on with what is left.`,
		Example: `  zj rechunk maps.zarr series.zarr --chunks time=-1,y=20,x=20
  zj rechunk old.zarr s3://bucket/new.zarr --zarr-format 3 --chunks 64,64,64 --shards 512,512,512`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completes(nil),
		RunE:              r.run,
	}
	flags := command.Flags()
	flags.Var((*lengths)(&r.Chunks), "chunks", "the new chunks, such as time=-1,y=20,x=20 or -1,20,20")
	flags.Var((*lengths)(&r.Shards), "shards", "store chunks in shards of these lengths; new chunks otherwise have no shards")
	flags.StringVar(&r.Compressor, "compressor", "", "`zstd|gzip|blosc|none` (default the source's)")
	flags.IntVar(&r.Level, "level", 0, "that compressor's level (default its own)")
	flags.IntVar(&r.Format, "zarr-format", 0, "`2|3` (default the source's)")
	flags.StringVar(&r.memory, "memory", "", "hold at most this `size` of cells in memory (default 768MiB)")
	flags.BoolVar(&r.Journal, "journal", false, "give the copy a journal, with the copy as its version 0")
	flags.BoolVar(&r.plan, "plan", false, "only check the copy, and ready DESTINATION for --part")
	flags.StringVar(&r.part, "part", "", "only do part `I/N` of a planned copy, from 0/N to N-1/N")
	flags.BoolVar(&r.progressLines, "progress-lines", false, "print the progress as lines of JSON, for the Python package")
	_ = flags.MarkHidden("progress-lines") // the flag exists
	command.MarkFlagsMutuallyExclusive("plan", "part")
	addVersionFlag(command, &r.Version, "copy this `version` of SOURCE's journal")
	addDestinationFlag(command)
	completeFlag(command, "compressor", "zstd", "gzip", "blosc", "none")
	return command
}

func (r *rechunking) run(command *cobra.Command, args []string) (err error) {
	if r.memory != "" {
		size, err := humanize.ParseBytes(r.memory)
		if r.Memory = int64(size); err != nil || r.Memory < leastMemory {
			return fault.Invalid.Errorf("%q is not a size of memory from 64KiB up, such as 2GiB", r.memory)
		}
	}
	r.Storage = cli.StorageOptions(command.Context())
	if r.DestinationStorage, err = cli.ReadStorageOptions(command, destinationFlag); err != nil {
		return err
	}
	bar := cli.Progress{Label: "rechunking"}
	if r.Progress = bar.Update; r.progressLines {
		r.Progress = printProgress(command)
	}
	result, text, err := r.copy(command.Context(), args[0], args[1])
	bar.Clear()
	if err != nil && fault.KindOf(err) == fault.Canceled {
		return fault.Canceled.Errorf("interrupted: run the same command again to go on")
	}
	if err != nil {
		return err
	}
	return cli.Print(command, result, text)
}

// leastMemory catches a size that lacks its unit.
const leastMemory = 64 << 10

func (r *rechunking) copy(ctx context.Context, source, destination string) (result zarrjournal.Rechunked, text string, err error) {
	switch {
	case r.plan:
		result, err = zarrjournal.PlanRechunk(ctx, source, destination, r.RechunkOptions)
		times := map[int]string{1: "once", 2: "twice"}[result.Passes]
		return result, fmt.Sprintf("planned for up to %s: run all parts %s, and then the command without --part", cli.Count(result.Parts, "part"), times), err
	case r.part != "":
		var part, parts uint64
		if part, parts, err = cli.ParsePart(r.part); err == nil {
			result, err = zarrjournal.RechunkPart(ctx, source, destination, r.RechunkOptions, int(part), int(parts))
		}
		text = "part " + cli.Line(r.part)
	default:
		result, err = zarrjournal.Rechunk(ctx, source, destination, r.RechunkOptions)
		text = fmt.Sprintf("copied %s to %s", cli.Count(result.Arrays, "array"), cli.Line(destination))
	}
	text += fmt.Sprintf(": stored %s (%s) in %v", cli.Count(result.StoredKeys, "key"), humanize.IBytes(result.StoredBytes),
		time.Duration(result.Seconds*float64(time.Second)).Round(time.Millisecond))
	if result.ReusedKeys > 0 {
		text += fmt.Sprintf(", and kept %s from earlier runs", cli.Count(result.ReusedKeys, "key"))
	}
	return result, text, err
}

func printProgress(command *cobra.Command) func(done, total uint64) {
	var printed time.Time
	return func(done, total uint64) {
		if time.Since(printed) > 100*time.Millisecond {
			printed = time.Now()
			_ = cli.Print(command, map[string]uint64{"done": done, "total": total}, "") // the result's line reports a failure
		}
	}
}

// lengths is a flag with a length for some axes. It is a line of CSV, so that a name with a comma can be quoted.
type lengths zarr.Lengths

func (l *lengths) Type() string   { return "lengths" }
func (l *lengths) String() string { return "" }

func (l *lengths) Set(text string) error {
	reader := csv.NewReader(strings.NewReader(text))
	reader.TrimLeadingSpace = true
	items, err := reader.Read()
	if err != nil {
		return fmt.Errorf("give a list such as time=-1,y=20 or -1,20: %w", err)
	}
	if !strings.Contains(text, "=") {
		l.ByPosition, items = nil, splitAxes(text)
	}
	for _, item := range items {
		sign := strings.LastIndexByte(item, '=')
		length, err := strconv.ParseInt(strings.TrimSpace(item[sign+1:]), 10, 64)
		switch {
		case err != nil:
			return fmt.Errorf("%q does not end in a whole number, as time=-1 or 20 does", item)
		case sign < 0:
			l.ByPosition = append(l.ByPosition, length)
		case l.ByName == nil:
			l.ByName = map[string]int64{item[:sign]: length}
		default:
			l.ByName[item[:sign]] = length
		}
	}
	return nil
}
