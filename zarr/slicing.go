package zarr

import (
	"math/bits"
	"slices"

	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// A unit is sliced when an edit changes little of it. Slices compress less well than a whole, above all where
// rows resemble each other. So the slicing is chosen by trial, and tried again as appends fill the unit.
const (
	// An append's block is one step along the slowest axis where that is of a fair size, so that it replaces only fill.
	leastAppendGrain = 2 << 10
	leastEditGrain   = 16 << 10
	mostGrain        = 64 << 10
	// smallEdit is how many times as large as an edit a unit must be for slicing to begin.
	smallEdit = 4
)

// slicer returns the unit's codec, if that alone turns cells in C order into stored bytes, and can slice them.
func (u *unitCodec) slicer() codec.Slicer {
	if len(u.chain) != 1 || u.transposed() || len(u.swap) > 0 || u.delta != nil || u.size < smallEdit*leastAppendGrain || Cells(u.shape) == 1 {
		return nil
	}
	slicer, _ := u.chain[0].(codec.Slicer)
	return slicer
}

// grain returns a size of at least least bytes that whole steps along the slowest axis make up, or are made of.
func (u *unitCodec) grain(least int) int {
	step := u.size / int(u.shape[slices.IndexFunc(u.shape, func(length int64) bool { return length > 1 })])
	if step <= mostGrain {
		return (least + step - 1) / step * step
	}
	for parts := (step + mostGrain - 1) / mostGrain; step/parts >= leastEditGrain; parts++ {
		if step%(parts*u.cell.Size) == 0 {
			return step / parts
		}
	}
	return mostGrain / 2
}

// touchedSlices returns, in order, the slices of a size that the edit touches.
func (u *unitEdit) touchedSlices(size int) (touched []int) {
	cell, marks := u.form.unit.cell.Size, make([]bool, (u.form.unit.size+size-1)/size)
	for first, end := range u.Touched {
		for i := int(first) * cell / size; i*size < int(end)*cell; i++ {
			marks[i] = true
		}
	}
	for i, marked := range marks {
		if marked {
			touched = append(touched, i)
		}
	}
	return touched
}

// lastTouched returns the last range of bytes that the edit touches.
func (u *unitEdit) lastTouched() (from, to int) {
	for first, end := range u.Touched {
		if cell := u.form.unit.cell.Size; int(end)*cell > to {
			from, to = int(first)*cell, int(end)*cell
		}
	}
	return from, to
}

// isFill reports whether whole cells all have the fill value.
func (u *unitEdit) isFill(cells []byte) bool {
	size := u.form.unit.cell.Size
	return len(cells)%size == 0 && (&Block{ItemSize: size, Data: cells}).IsAll(u.form.array.Fill)
}

// encodeSlices returns the edited unit in slices, or nil if it is to be encoded as a whole.
func (u *unitEdit) encodeSlices() (*sliced, error) {
	c := &u.form.unit
	slicer := c.slicer()
	if slicer == nil {
		u.tried = false
		return nil, nil
	}
	touchedBytes := (len(u.touchedSlices(leastAppendGrain)) - 1) * leastAppendGrain
	if 2*touchedBytes > c.size || !u.tried && smallEdit*touchedBytes > c.size {
		u.tried = false
		return nil, nil
	}
	// Appends repeat the trial each time that they double the filled part. Another slicing leaves a whole old
	// chunk in the history, which would not pay in the second half.
	from, to := u.lastTouched()
	doubles := bits.Len(uint(from)) != bits.Len(uint(to)) && 2*from < c.size
	old := u.split(slicer)
	if old == nil && u.tried && !doubles {
		return nil, nil
	}
	cells := c.newBlock()
	defer cells.Release()
	var touched []int
	var err error
	if old == nil {
		err = c.decode(cells, memorySpan(u.old))
	} else {
		touched = u.touchedSlices(u.how.Slice)
		err = old.decode(slicer, cells.Data, func(i int) bool { return isAmong(touched, i) })
	}
	appends := u.isFill(cells.Data[from:to])
	if err == nil {
		err = u.Apply(cells)
	}
	if err != nil {
		return nil, err
	}
	if old != nil {
		if err := old.replace(slicer, cells.Data, touched); err != nil {
			return nil, err
		}
		mayBeAllFill := old.isUniform() && u.isFill(cells.Data[from:to])
		if !mayBeAllFill && (!appends || !doubles) {
			return old.enclosed(slicer), nil
		}
		if err := old.decode(slicer, cells.Data, func(i int) bool { return !isAmong(touched, i) }); err != nil {
			return nil, err
		}
	}
	if u.isFill(cells.Data) {
		return nil, nil
	}
	u.tried = true
	return u.newTrial(slicer, cells.Data, old, appends).choose()
}

func isAmong(sorted []int, i int) bool {
	_, found := slices.BinarySearch(sorted, i)
	return found
}

// split returns the slices of the old bytes, or nil if they have none.
func (u *unitEdit) split(slicer codec.Slicer) *sliced {
	if u.how.Slice <= 0 || u.how.Block <= 0 {
		return nil
	}
	bounds, ok := slicer.Split(u.old, u.how)
	if !ok {
		return nil
	}
	s := &sliced{how: u.how, starts: bounds[:len(bounds)-1]}
	for i, start := range s.starts {
		s.slices, s.kept = append(s.slices, u.old[start:bounds[i+1]]), append(s.kept, bounds[i+1]-start)
	}
	return s
}
