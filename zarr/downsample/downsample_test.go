package downsample_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
)

func newArray(t testing.TB, dataType string, fill any, shape []int64) *zarr.Array {
	documents, err := zarr.Spec{Shape: shape, Chunks: shape, DataType: dataType, Fill: fill}.Documents()
	require.NoError(t, err)
	array, err := zarr.ParseArray(zarr.V3Document, documents[zarr.V3Document])
	require.NoError(t, err)
	return array
}

func integerOf(cell []byte, signed bool) *big.Int {
	bigEndian := slices.Clone(cell)
	slices.Reverse(bigEndian)
	n := new(big.Int).SetBytes(bigEndian)
	if signed && bigEndian[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(cell))))
	}
	return n
}

// reduced is what a method makes of a window, worked out without any limit on the size of a number.
func reduced(method string, window []*big.Int) *big.Int {
	if method == downsample.Stride {
		return window[0]
	}
	slices.SortFunc(window, (*big.Int).Cmp)
	sum, counts, mode := new(big.Int), map[string]int{}, window[0]
	for _, n := range window {
		sum.Add(sum, n)
		if counts[n.String()]++; counts[n.String()] > counts[mode.String()] {
			mode = n
		}
	}
	mean, rest := new(big.Int).DivMod(sum, big.NewInt(int64(len(window))), new(big.Int))
	if twice := 2 * int(rest.Int64()); twice > len(window) || twice == len(window) && mean.Bit(0) == 1 {
		mean.Add(mean, big.NewInt(1))
	}
	return map[string]*big.Int{"mean": mean, "mode": mode, "min": window[0], "max": window[len(window)-1]}[method]
}

func TestIntegersAgreeWithExactArithmetic(t *testing.T) {
	g := rand.New(rand.NewPCG(1, 1))
	for range 600 {
		signed, rank := g.IntN(2) == 0, 1+g.IntN(3)
		dataType := fmt.Sprint(map[bool]string{true: "int", false: "uint"}[signed], 8<<g.IntN(4))
		rule := downsample.Rule{Factor: slices.Repeat([]int64{2}, rank), Method: downsample.Methods[g.IntN(5)*g.IntN(2)]}
		box, shape, corner := zarr.Whole(make([]int64, rank)), make([]int64, rank), make([]int64, rank)
		for axis := range shape {
			if g.IntN(4) == 0 {
				rule.Factor[axis] = 1 + g.Int64N(4)
			}
			box.Start[axis], box.Count[axis], corner[axis] = g.Int64N(3), 1+g.Int64N(5), g.Int64N(2)
			if axis == rank-1 {
				box.Count[axis] += g.Int64N([]int64{200, 80, 60}[axis])
			}
			shape[axis] = box.Start[axis] + box.Count[axis] + g.Int64N(2)
		}
		array := newArray(t, dataType, nil, shape)
		src, dstShape := zarr.NewBlock(shape, array.Type.Size), make([]int64, rank)
		for i := range src.Data {
			src.Data[i] = []byte{0, 0xff, 0x80, 0x7f, byte(g.Uint32())}[g.IntN(5)]
		}
		count := rule.Shape(box.Count)
		for axis := range shape {
			dstShape[axis] = corner[axis] + count[axis]
		}
		dst := zarr.NewBlock(dstShape, src.ItemSize)
		rule.Apply(array, dst, corner, src, box)
		at := func(b *zarr.Block, corner, offset []int64) *big.Int {
			return integerOf(b.Item(zarr.Ravel(corner, b.Shape)+zarr.Ravel(offset, b.Shape)), signed)
		}
		for coords, tile := range zarr.Whole(box.Count).Tiles(zarr.RegularGrid(rule.Factor)) {
			var window []*big.Int
			for i := range zarr.Cells(tile.Count) {
				offset := zarr.Unravel(i, tile.Count)
				for axis := range offset {
					offset[axis] += tile.Start[axis]
				}
				window = append(window, at(src, box.Start, offset))
			}
			if want, got := reduced(rule.Method, window), at(dst, corner, coords); want.Cmp(got) != 0 {
				t.Fatalf("%s %v of %v gives %v, not %v", dataType, rule, window, got, want)
			}
		}
	}
}

func TestAWindowOfFillValuesGivesTheFillValue(t *testing.T) {
	for _, fill := range []any{"NaN", float32(0.1), float32(math.MaxFloat32)} {
		for _, method := range downsample.Methods {
			array := newArray(t, "float32", fill, []int64{3, 7})
			src, dst := zarr.NewBlock(array.Shape, 4), zarr.NewBlock([]int64{1, 3}, 4)
			src.Fill(zarr.Whole(src.Shape), array.Fill)
			src.Fill(zarr.Box([]int64{0, 3}, []int64{3, 3}), binary.LittleEndian.AppendUint32(nil, math.Float32bits(2)))
			downsample.Rule{Factor: []int64{3, 3}, Method: method}.Apply(array, dst, []int64{0, 0}, src, zarr.Whole(src.Shape))
			assert.Equal(t, slices.Concat(array.Fill, src.Item(3), array.Fill), dst.Data, "%s of %v", method, fill)
		}
	}
}

func TestRulesThatDoNotFit(t *testing.T) {
	for dataType, rules := range map[string][]downsample.Rule{
		"uint8":     {{Factor: []int64{2, 2}, Method: "median"}, {Factor: []int64{2}, Method: "mean"}, {Factor: []int64{1, 1}, Method: "mean"}, {Factor: []int64{0, 2}, Method: "mean"}, {Factor: []int64{1 << 40, 1 << 40}, Method: "max"}},
		"string":    {{Factor: []int64{2, 2}, Method: "mean"}},
		"complex64": {{Factor: []int64{2, 2}, Method: "max"}},
	} {
		for _, rule := range rules {
			assert.ErrorIs(t, rule.Check(newArray(t, dataType, nil, []int64{4, 4})), fault.Invalid, "%s %v", dataType, rule)
		}
	}
}

func BenchmarkApply(b *testing.B) {
	for _, c := range [][2]string{{"uint8", "mean"}, {"uint16", "mean"}, {"float32", "mean"}, {"uint16", "max"}, {"uint32", "mode"}} {
		b.Run(c[0]+" "+c[1], func(b *testing.B) {
			array := newArray(b, c[0], nil, []int64{64, 64, 64})
			src, dst := zarr.NewBlock(array.Shape, array.Type.Size), zarr.NewBlock([]int64{32, 32, 32}, array.Type.Size)
			clear(src.Data)
			b.SetBytes(int64(len(src.Data)))
			for b.Loop() {
				downsample.Rule{Factor: []int64{2, 2, 2}, Method: c[1]}.Apply(array, dst, make([]int64, 3), src, zarr.Whole(src.Shape))
			}
		})
	}
}
