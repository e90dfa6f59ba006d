package heatmap_test

import (
	"bytes"
	"image"
	"image/png"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/heatmap"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// randomSurvey cuts an array into boxes, gives each a state, and also returns the state of each cell.
func randomSurvey(random *rand.Rand) (*heatmap.Survey, []heatmap.State) {
	s, cut := &heatmap.Survey{}, []int64{}
	for range random.IntN(5) {
		s.Shape, s.Units, cut = append(s.Shape, 1+random.Int64N(14)), zarr.RegularGrid(append(s.Units.Largest(), 1+random.Int64N(8))), append(cut, 1+random.Int64N(9))
	}
	cells := make([]heatmap.State, zarr.Cells(s.Shape))
	for _, tile := range zarr.Whole(s.Shape).Tiles(zarr.RegularGrid(cut)) {
		box, state := tile.Clone().Region, []heatmap.State{heatmap.Unwritten, heatmap.Waiting, heatmap.Compacted}[random.IntN(3)]
		if state == heatmap.Unwritten {
			s.Missing = append(s.Missing, box)
		}
		if state != heatmap.Waiting {
			s.NotWaiting = append(s.NotWaiting, box)
		}
		zarr.Runs(s.Shape, box, func(first, count int) { copy(cells[first:], bytes.Repeat([]byte{state}, count)) })
	}
	return s, cells
}

func TestAMapAgreesWithItsCells(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		survey, cells := randomSurvey(random)
		var axes []int
		if len(survey.Shape) >= 2 && random.IntN(4) > 0 {
			axes = random.Perm(len(survey.Shape))[:2]
		}
		height, width := 1+random.IntN(16), 1+random.IntN(16)
		m, err := survey.Draw(axes, height, width)
		require.NoError(t, err)
		require.True(t, m.Rows.Pixels <= height && m.Columns.Pixels <= width)

		behind := make([][]heatmap.State, m.Rows.Pixels*m.Columns.Pixels)
		for index, state := range cells {
			coords := append([]int64{0}, zarr.Unravel(int64(index), survey.Shape)...) // NoAxis comes first
			pixel := int(coords[m.Rows.Axis+1]/m.Rows.Step)*m.Columns.Pixels + int(coords[m.Columns.Axis+1]/m.Columns.Step)
			behind[pixel] = append(behind[pixel], state)
		}
		var expected []heatmap.State
		for _, states := range behind {
			worst := slices.Min(states)
			if worst == heatmap.Unwritten && slices.Max(states) != worst {
				worst = heatmap.Partial
			}
			expected = append(expected, worst)
		}
		require.Equal(t, expected, m.States, "%+v along %v", survey, axes)

		count := func(state heatmap.State) int64 { return int64(bytes.Count(cells, []byte{state})) }
		require.Equal(t, heatmap.Counts{Compacted: count(heatmap.Compacted), Waiting: count(heatmap.Waiting), Missing: count(heatmap.Unwritten)}, survey.Counts())
	}
}

func TestOneMissingCellShowsInAHugeArray(t *testing.T) {
	shape := []int64{1 << 21, 1 << 20, 1 << 21}
	survey := &heatmap.Survey{
		Shape: shape, Units: zarr.RegularGrid([]int64{64, 64, 64}),
		Missing: []zarr.Region{zarr.Box([]int64{1<<21 - 1, 77, 0}, []int64{1, 1, 1})}, NotWaiting: []zarr.Region{zarr.Whole(shape)},
	}
	m, err := survey.Draw(nil, 2, 3)
	require.NoError(t, err)
	assert.Equal(t, "  ###\n  !##\n", m.Text(false)[:12])
	assert.Equal(t, []int{0, 2}, []int{m.Rows.Axis, m.Columns.Axis})

	data, err := m.PNG()
	require.NoError(t, err)
	picture, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	assert.Equal(t, m.States, picture.(*image.Paletted).Pix)
}

func TestPixelsEndWhereChunksDo(t *testing.T) {
	m, err := (&heatmap.Survey{Shape: []int64{1000, 10_000}, Units: zarr.RegularGrid([]int64{100, 30})}).Draw(nil, 72, 72)
	require.NoError(t, err)
	assert.Equal(t, []int64{20, 150}, []int64{m.Rows.Step, m.Columns.Step})
}

func TestAnArrayWithoutCellsHasAMap(t *testing.T) {
	m, err := (&heatmap.Survey{Shape: []int64{0, 2}, Units: zarr.RegularGrid([]int64{1, 1})}).Draw(nil, 8, 8)
	require.NoError(t, err)
	assert.Equal(t, []heatmap.State{heatmap.Unwritten, heatmap.Unwritten}, m.States)
}

func TestBadAxesAndSizesAreRefused(t *testing.T) {
	survey := &heatmap.Survey{Shape: []int64{4, 4}, Units: zarr.RegularGrid([]int64{2, 2})}
	for _, axes := range [][]int{{0}, {1, 1}, {0, 2}, {-1, 0}, {0, 1, 0}} {
		_, err := survey.Draw(axes, 8, 8)
		assert.ErrorIs(t, err, fault.Invalid, "%v", axes)
	}
	for _, side := range []int{0, heatmap.MaxSide + 1} {
		_, err := survey.Draw(nil, side, 8)
		assert.ErrorIs(t, err, fault.Invalid)
	}
}
