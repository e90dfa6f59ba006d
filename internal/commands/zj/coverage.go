package zj

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	// shownBoxes is how many of an array's missing regions are printed for a person.
	shownBoxes = 20
	// The size of a map, in characters.
	mapLines, mapColumns = 16, 72
)

type coverageReport struct {
	// Complete says that every cell is written and published.
	Complete  bool            `json:"complete"`
	Published bool            `json:"published"`
	Arrays    []arrayCoverage `json:"arrays"`
}

type arrayCoverage struct {
	Path         string  `json:"path"`
	Shape        []int64 `json:"shape"`
	Cells        int64   `json:"cells"`
	MissingCells int64   `json:"missing_cells"`
	Missing      []box   `json:"missing"`

	picture string
}

type box struct {
	Start []int64 `json:"start"`
	Count []int64 `json:"count"`
}

func newCoverage() *cobra.Command {
	var check, draw bool
	var axes []uint
	command := &cobra.Command{
		Use:               "coverage STORE [ARRAY]",
		Short:             "Show the regions that nobody has written",
		Long:              "Show the regions of one array, or of all, that nobody has written. A written fill value is not missing.",
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: completes(arrayNames),
		RunE: func(command *cobra.Command, args []string) error {
			return withStore(command, args[0], func(ctx context.Context, store *client.Store) error {
				report, err := measureCoverage(ctx, store, args[1:])
				if err != nil {
					return err
				}
				if (draw || len(axes) > 0) && !cli.WantsJSON(command) {
					if err := report.draw(ctx, store, axes); err != nil {
						return err
					}
				}
				if err := cli.Print(command, report, report.text()); err != nil || !check {
					return err
				}
				return report.check()
			})
		},
	}
	command.Flags().BoolVar(&check, "check", false, "fail unless every cell is written and in the plain view")
	command.Flags().BoolVar(&draw, "map", printsToTerminal(), "draw what is compacted, waiting and never written; on in a terminal")
	command.Flags().UintSliceVar(&axes, "axes", nil, "the two `axes` of the map, such as 0,2 (default: those with most chunks)")
	return command
}

func printsToTerminal() bool { return term.IsTerminal(int(os.Stdout.Fd())) }

func (r coverageReport) draw(ctx context.Context, store *client.Store, axes []uint) (err error) {
	options := client.MapOptions{Lines: mapLines, Columns: mapColumns, Colour: printsToTerminal() && os.Getenv("NO_COLOR") == ""}
	for _, axis := range axes {
		options.Axes = append(options.Axes, uint32(min(axis, math.MaxUint32)))
	}
	for i, array := range r.Arrays {
		if r.Arrays[i].picture, err = store.Map(ctx, array.Path, options); err != nil {
			return fmt.Errorf("%s: %w", array.Path, err)
		}
	}
	return nil
}

func measureCoverage(ctx context.Context, store *client.Store, paths []string) (report coverageReport, err error) {
	if len(paths) == 0 {
		if paths, err = store.Arrays(ctx); err != nil {
			return report, err
		}
	}
	report.Arrays = []arrayCoverage{}
	for _, path := range paths {
		info, err := store.Describe(ctx, path)
		if err != nil {
			return report, err
		}
		regions, err := store.Missing(ctx, path)
		if err != nil {
			return report, err
		}
		array := arrayCoverage{Path: nodeName(info.Path), Shape: info.Shape, Cells: zarr.Cells(info.Shape), Missing: []box{}}
		for _, region := range regions {
			array.Missing = append(array.Missing, box{append([]int64{}, region.Start...), append([]int64{}, region.Count...)})
			array.MissingCells += zarr.Cells(region.Count)
		}
		report.Arrays = append(report.Arrays, array)
	}
	// Asked last, so that it covers every write that was counted.
	status, err := store.Status(ctx)
	report.Published = status.Complete
	report.Complete = report.check() == nil
	return report, err
}

func (r coverageReport) check() error {
	for _, array := range r.Arrays {
		if len(array.Missing) > 0 {
			return fault.NotFound.Errorf("%s lacks %s", array.Path, cli.Count(array.MissingCells, "cell"))
		}
	}
	switch {
	case len(r.Arrays) == 0:
		return fault.NotFound.Errorf("the store has no arrays")
	case !r.Published:
		return fault.NotFound.Errorf("every cell is written, but the plain view lacks some writes: run `compact`")
	}
	return nil
}

func (r coverageReport) text() string {
	var text strings.Builder
	for _, array := range r.Arrays {
		written := humanize.Comma(array.Cells - array.MissingCells)
		fmt.Fprintf(&text, "%s: %s of %s written\n%s", cli.Line(array.Path), written, cli.Count(array.Cells, "cell"), array.picture)
		for _, missing := range array.Missing[:min(len(array.Missing), shownBoxes)] {
			fmt.Fprintf(&text, "  missing %v\n", zarr.Box(missing.Start, missing.Count))
		}
		if more := len(array.Missing) - shownBoxes; more > 0 {
			fmt.Fprintf(&text, "  and %s, which --json lists\n", cli.Count(more, "more region"))
		}
	}
	if !r.Published {
		text.WriteString("Some writes are waiting for a compaction.\n")
	}
	return text.String()
}
