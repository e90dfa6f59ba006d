package merge

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The units here are larger than those of the other tests, so that masks span words and outgrow their boxes.
func TestMasksAgreeWithASliceOfFlags(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		shape := []int64{1 + r.Int64N(40), 1 + r.Int64N(70)}
		m, flags, longest := newMask(shape), make([]bool, zarr.Cells(shape)), 1+r.Int64N(1<<r.IntN(7))
		for range r.IntN(150) {
			box := zarr.Whole([]int64{0, 0})
			for axis, size := range shape {
				box.Start[axis] = r.Int64N(size)
				box.Count[axis] = 1 + r.Int64N(min(size-box.Start[axis], longest))
			}
			if r.IntN(20) == 0 {
				other := newMask(shape)
				other.set(box)
				m = m.union(other)
			} else {
				m.set(box)
			}
			zarr.Runs(shape, box, func(first, count int) {
				for i := range count {
					flags[first+i] = true
				}
			})
		}
		if !m.full() && r.IntN(2) == 0 {
			var err error
			m, err = decodeMask(shape, m.encode())
			require.NoError(t, err)
		}
		var gaps boxes
		for first, count := range m.gaps() {
			runBoxes(shape, first, count, gaps.add)
		}
		left := m.size - m.count
		for _, box := range gaps.joined() {
			zarr.Runs(shape, box, func(first, count int) {
				require.NotContains(t, flags[first:first+count], true)
				for i := range count {
					flags[first+i] = true
				}
				left -= int64(count)
			})
		}
		require.NotContains(t, flags, false)
		require.Zero(t, left)
	}
}

func TestAMaskOfAnotherShapeIsDamage(t *testing.T) {
	_, err := decodeMask([]int64{200}, boxMask([]int64{100}, []int64{3}).encode())
	require.ErrorIs(t, err, fault.Damaged)
}
