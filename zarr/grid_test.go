package zarr

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

// randomGrid returns a regular grid, or one in which most axes list their lengths.
func randomGrid(rng *rand.Rand, rank int) *Grid {
	axes, regular := RegularGrid(randomAxes(rng, rank, 6)).Runs(), rng.IntN(2) == 0
	for axis := range axes {
		if !regular && rng.IntN(4) > 0 {
			axes[axis] = nil
			for range 1 + rng.IntN(4) {
				axes[axis] = append(axes[axis], Run{1 + rng.Int64N(5), 1 + rng.Int64N(2)})
			}
		}
	}
	grid, _ := NewGrid(axes)
	return grid
}

func TestGridAgreesWithAListOfLengths(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		grid := randomGrid(rng, 1)
		runs := grid.Runs()[0]
		runs[len(runs)-1].Count += 3 // the last length repeats
		var number, start int64
		for _, run := range runs {
			for range run.Count {
				coords := []int64{number}
				require.Equal(t, [][]int64{{start}, {run.Length}}, [][]int64{grid.Corner(coords), grid.Shape(coords)})
				require.Equal(t, []int64{0}, grid.Inside([]int64{start}, coords))
				for i := range run.Length {
					n, s, length := grid.Find(0, start+i)
					require.Equal(t, []int64{number, start, run.Length}, []int64{n, s, length})
					shape := []int64{start + i + 1}
					require.Equal(t, [][]int64{{number + 1}, {i + 1}}, [][]int64{grid.Count(shape), grid.Inside(shape, coords)})
					require.Equal(t, Box([]int64{start}, []int64{i + 1}), grid.Span(shape, Box(coords, []int64{2})))
				}
				number, start = number+1, start+run.Length
			}
		}
		require.Equal(t, []int64{0}, grid.Inside([]int64{maxAxisLength}, []int64{math.MaxInt64}))
	}
}

func TestAroundKeepsTheBoxesThatARegionMeets(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		shape, r := randomRegion(rng)
		grid := randomGrid(rng, len(shape))
		around, err := NewGrid(grid.Around(r).Runs())
		require.NoError(t, err)
		require.Equal(t, r.CountTiles(grid), r.CountTiles(around))
		for coords := range r.Tiles(grid) {
			require.Equal(t, Box(grid.Corner(coords), grid.Shape(coords)), Box(around.Corner(coords), around.Shape(coords)))
		}
	}
}

func rectilinearDoc(shape, lengths string, codecs ...string) string {
	return edited(v3Doc(`"int16"`, "7", shape, codecs...), `"regular"`, `"rectilinear"`,
		`{"chunk_shape": `+shape+`}}`, `{"kind": "inline", "chunk_shapes": `+lengths+`}}`)
}

func TestRectilinearGridsAreParsed(t *testing.T) {
	want := [][]Run{{{2, 3}, {5, 1}}, {{4, 0}}}
	for _, doc := range []string{
		rectilinearDoc("[9, 9]", "[[2, [2, 2], 5.0], 4]", `"bytes"`),
		edited(rectilinearDoc("[9, 9]", "[[2, 2, 2, 5], 4]", `"bytes"`), "rectilinear", "regular", "chunk_shapes", "chunk_shape"),
	} {
		a := mustParse(t, doc)
		require.NoError(t, a.Unmergeable())
		require.Equal(t, want, a.Chunks.Runs())
	}
	for _, lengths := range []string{
		"[[4, 4]]", "[[]]", "[0]", "[[9, 0]]", "[[[9, 0]]]", "[[[9, 1, 1]]]", "[[-9]]", "[9, 9]", "9", "[[[4611686018427387904, 2]]]",
	} {
		_, err := ParseArray(V3Document, []byte(rectilinearDoc("[9]", lengths, `"bytes"`)))
		require.ErrorIs(t, err, fault.Invalid, lengths)
	}
	_, err := ParseArray(V3Document, []byte(rectilinearDoc("[9]", "[[3, 6]]", sharding("[2]", "end", `"bytes"`))))
	require.ErrorContains(t, err, "does not divide")
}

func TestAChunkOfARectilinearGridIsStoredAsOnARegularOne(t *testing.T) {
	for _, codecs := range [][]string{
		{transposing("[1, 0]"), `{"name": "numcodecs.delta", "configuration": {"dtype": "<i2", "astype": "<i4"}}`, bigEndian, `"zstd"`},
		{transposing("[1, 0]"), sharding("[3, 2]", "start", sharding("[1, 2]", "end", `"bytes"`))},
	} {
		a := mustParse(t, rectilinearDoc("[12, 9]", "[[2, 6, 4], [6, 3]]", codecs...))
		for coords := range Whole(a.Shape).Tiles(a.Chunks) {
			regular, mine := mustParse(t, v3Doc(`"int16"`, "7", string(axesValue(a.Chunks.Shape(coords))), codecs...)), *a
			mine.form = a.Form(coords)
			cells := randomUnits(regular)
			stored := mustRewrite(t, regular, nil, cells)
			require.Equal(t, stored, mustRewrite(t, &mine, nil, cells))
			require.Equal(t, wireOf(cells[0]), readUnit(t, openBytes(&mine, stored), 0))
		}
	}
}

func TestARectilinearGridGrowsWithItsArray(t *testing.T) {
	shards := sharding("[2]", "end", `"bytes"`)
	for _, c := range []struct {
		codec  string
		length int64
		want   []Run
	}{
		{`"bytes"`, 1, []Run{{4, 1}, {2, 1}}},
		{`"bytes"`, 6, []Run{{4, 1}, {2, 1}}},
		{`"bytes"`, 8, []Run{{4, 1}, {2, 2}}},
		{`"bytes"`, 15, []Run{{4, 1}, {2, 1}, {9, 1}}},
		{shards, 15, []Run{{4, 1}, {2, 1}, {10, 1}}},
		{`"bytes"`, 1<<40 + 6, []Run{{4, 1}, {2, 1}, {4, 1 << 38}}}, // one chunk would be too large
	} {
		doc := []byte(rectilinearDoc("[5]", "[[4, 2]]", c.codec))
		resized, err := WithShape(doc, []int64{c.length})
		require.NoError(t, err)
		require.Equal(t, [][]Run{c.want}, mustParse(t, string(resized)).Chunks.Runs())
		require.True(t, SameLayout(V3Document, doc, resized))
	}
}

func TestOnlyGridsThatAgreeHaveTheSameLayout(t *testing.T) {
	for lengths, same := range map[string]bool{
		"[[2, 2]]": true, "[[2]]": true, "[[[2, 3], 1]]": true, "[[2, 2, 7]]": true, "[[2, 3]]": false, "[[4]]": false, "[2]": false,
	} {
		for _, codecs := range []string{`"bytes"`, `"bytes", "lzma"`} {
			a, b := rectilinearDoc("[2]", "[[[2, 2]]]", codecs), rectilinearDoc("[2]", lengths, codecs)
			require.Equal(t, same, SameLayout(V3Document, []byte(a), []byte(b)), lengths)
		}
	}
}

func TestMergingKeepsTheChunksThatOthersAdded(t *testing.T) {
	doc := func(length int, lengths string) []byte {
		return []byte(rectilinearDoc(fmt.Sprintf("[%d]", length), lengths, `"bytes"`))
	}
	base := doc(4, "[[2, 2]]")
	respelled := []byte(edited(string(doc(4, "[[[2, 2]]]")), `"codecs"`, `"attributes": {"a": 1}, "codecs"`))
	merged, err := MergeDocument(V3Document, base, respelled, doc(7, "[[2, 2, 3]]"))
	require.NoError(t, err)
	require.Equal(t, [][]Run{{{2, 2}, {3, 1}}}, mustParse(t, string(merged)).Chunks.Runs())

	merged, err = MergeDocument(V3Document, base, doc(7, "[[2, 2, 3]]"), respelled)
	require.NoError(t, err)
	require.Equal(t, [][]Run{{{2, 2}, {3, 1}}}, mustParse(t, string(merged)).Chunks.Runs())

	_, err = MergeDocument(V3Document, base, doc(7, "[[2, 2, 3]]"), doc(4, "[[2, 2, 5]]"))
	require.ErrorIs(t, err, fault.Conflict)
}
