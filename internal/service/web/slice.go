package web

import (
	"context"
	"encoding/binary"
	"math"
	"math/cmplx"
	"net/http"
	"slices"
	"strings"

	"github.com/x448/float16"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// A preview has at most sliceSide cells on a side, and decodes at most so many units and bytes.
const (
	sliceSide  = 384
	sliceUnits = 4096
	sliceBytes = 256 << 20
)

var le = binary.LittleEndian

// magnitudes turn a cell of each type that has a picture into a number.
var magnitudes = map[string]func(cell []byte) float64{
	"bool":    func(c []byte) float64 { return float64(c[0]) },
	"uint8":   func(c []byte) float64 { return float64(c[0]) },
	"uint16":  func(c []byte) float64 { return float64(le.Uint16(c)) },
	"uint32":  func(c []byte) float64 { return float64(le.Uint32(c)) },
	"uint64":  func(c []byte) float64 { return float64(le.Uint64(c)) },
	"int8":    func(c []byte) float64 { return float64(int8(c[0])) },
	"int16":   func(c []byte) float64 { return float64(int16(le.Uint16(c))) },
	"int32":   func(c []byte) float64 { return float64(int32(le.Uint32(c))) },
	"int64":   func(c []byte) float64 { return float64(int64(le.Uint64(c))) },
	"float16": func(c []byte) float64 { return float64(float16.Frombits(le.Uint16(c)).Float32()) },
	"float32": float32At,
	"float64": float64At,

	"complex64":   func(c []byte) float64 { return cmplx.Abs(complex(float32At(c), float32At(c[4:]))) },
	"complex128":  func(c []byte) float64 { return cmplx.Abs(complex(float64At(c), float64At(c[8:]))) },
	"datetime64":  timeAt,
	"timedelta64": timeAt,
}

func float32At(cell []byte) float64 { return float64(math.Float32frombits(le.Uint32(cell))) }

func float64At(cell []byte) float64 { return math.Float64frombits(le.Uint64(cell)) }

func timeAt(cell []byte) float64 {
	if count := int64(le.Uint64(cell)); count != math.MinInt64 {
		return float64(count)
	}
	return math.NaN()
}

// slice samples a plane of an array, as little-endian float64 row by row.
func (s *site) slice(r *http.Request) (result any, _ error) {
	axes, err := numbers[int](r, "axes")
	if err != nil {
		return nil, err
	}
	at, err := numbers[int64](r, "at")
	if err != nil {
		return nil, err
	}
	err = s.view(r.Context(), r.FormValue("version"), func(ctx context.Context, view *merge.View, _ uint64) error {
		array, err := view.Readable(&api.ArrayRef{Path: r.FormValue("path")})
		if err == nil {
			result, err = sample(ctx, view, array, axes, at)
		}
		return err
	})
	return result, err
}

func sample(ctx context.Context, view *merge.View, array *catalog.Array, axes []int, at []int64) (object, error) {
	kind, _, _ := strings.Cut(array.Type.Name, "[")
	magnitude := magnitudes[kind]
	if magnitude == nil {
		return nil, fault.Unsupported.Errorf("cells of type %s have no picture", array.Type.Name)
	}
	rows, columns, err := heatmap.CheckAxes(axes, len(array.Shape))
	if err != nil {
		return nil, err
	}
	region, err := window(array, at, rows, columns)
	if err != nil {
		return nil, err
	}
	cells := zarr.NewBlock(region.Count, array.Type.Size)
	defer cells.Release()
	if err := view.ReadRegion(ctx, array, region, cells, view.Workers(array)); err != nil {
		return nil, err
	}
	down, across := sideOf(region, rows), sideOf(region, columns)
	values := make([]byte, 0, 8*down.Pixels*across.Pixels)
	for y := range down.Pixels {
		for x := range across.Pixels {
			index := y*across.Pixels + x
			if rows > columns {
				index = x*down.Pixels + y
			}
			values = le.AppendUint64(values, math.Float64bits(magnitude(cells.Item(int64(index)))))
		}
	}
	return object{"rows": down, "columns": across, "start": region.Start, "values": values}, nil
}

func sideOf(region zarr.Region, axis int) heatmap.Side {
	if axis == heatmap.NoAxis {
		return heatmap.Side{Axis: axis, Step: 1, Pixels: 1}
	}
	return heatmap.Side{Axis: axis, Step: region.Step[axis], Pixels: int(region.Count[axis])}
}

// window returns samples of the plane through a cell: of all of it or, if that would decode too much,
// of a part around the cell.
func window(array *catalog.Array, at []int64, plane ...int) (zarr.Region, error) {
	rank := len(array.Shape)
	switch {
	case len(at) != rank:
		return zarr.Region{}, fault.Invalid.Errorf("%v has %d axes, and the position %v", array, rank, at)
	case zarr.Cells(array.Shape) == 0:
		return zarr.Region{}, fault.OutOfBounds.Errorf("%v has no cells", array)
	}
	units := min(sliceUnits, sliceBytes/merge.UnitBytes(array))
	if units == 0 {
		return zarr.Region{}, fault.Unsupported.Errorf("a chunk of %v is too large for a preview", array)
	}
	extent := slices.Repeat([]int64{1}, rank)
	for _, axis := range plane {
		if axis != heatmap.NoAxis {
			extent[axis] = array.Shape[axis]
		}
	}
	for {
		region := zarr.Region{Start: make([]int64, rank), Count: make([]int64, rank), Step: make([]int64, rank)}
		widest, grid := 0, array.Units.Count(extent)
		for axis, length := range extent {
			region.Start[axis] = max(min(at[axis]-length/2, array.Shape[axis]-length), 0)
			region.Step[axis] = (length-1)/sliceSide + 1
			region.Count[axis] = (length-1)/region.Step[axis] + 1
			if grid[axis] > grid[widest] || grid[axis] == grid[widest] && length > extent[widest] {
				widest = axis
			}
		}
		if region.CountTiles(array.Units) <= units {
			return region, nil
		}
		extent[widest] -= extent[widest] / 2
	}
}
