package zarr

// walk visits two equally shaped regions of two C-order buffers as runs that are contiguous in both.
type walk struct {
	to, from int // where the first run starts
	run      int // its length; 0 if the regions are empty
	axes     []walkAxis
}

// walkAxis repeats all the axes before it. The innermost comes first.
type walkAxis struct{ count, toStride, fromStride int }

func newWalk(itemSize int, toShape []int64, to Region, fromShape []int64, from Region) walk {
	if Cells(to.Count) == 0 {
		return walk{}
	}
	w := walk{run: itemSize, axes: make([]walkAxis, 0, len(toShape)+1)}
	toStride, fromStride := itemSize, itemSize
	for axis := len(toShape) - 1; axis >= 0; axis-- {
		w.to += int(to.Start[axis]) * toStride
		w.from += int(from.Start[axis]) * fromStride
		next := walkAxis{int(to.Count[axis]), toStride * int(to.step(axis)), fromStride * int(from.step(axis))}
		if len(w.axes) == 0 && next.toStride == w.run && next.fromStride == w.run {
			w.run *= next.count
		} else if next.count > 1 {
			w.axes = append(w.axes, next)
		}
		toStride *= int(toShape[axis])
		fromStride *= int(fromShape[axis])
	}
	if len(w.axes) == 0 {
		w.axes = append(w.axes, walkAxis{count: 1})
	}
	return w
}

// rows calls visit with the start of each repetition of the innermost axis.
func (w walk) rows(level, to, from int, visit func(to, from int)) {
	if level == 0 {
		visit(to, from)
		return
	}
	axis := w.axes[level]
	for i := range axis.count {
		w.rows(level-1, to+i*axis.toStride, from+i*axis.fromStride, visit)
	}
}

// Runs calls visit with the C-order index and the length of each contiguous run of a region.
func Runs(shape []int64, region Region, visit func(first, count int)) {
	PairedRuns(shape, region, shape, region, func(first, _, count int) { visit(first, count) })
}

// PairedRuns is [Runs] for two regions with the same Count. Each run is contiguous in both.
func PairedRuns(toShape []int64, to Region, fromShape []int64, from Region, visit func(to, from, count int)) {
	w := newWalk(1, toShape, to, fromShape, from)
	if w.run == 0 {
		return
	}
	inner := w.axes[0]
	w.rows(len(w.axes)-1, w.to, w.from, func(to, from int) {
		for i := range inner.count {
			visit(to+i*inner.toStride, from+i*inner.fromStride, w.run)
		}
	})
}

func (w walk) copy(dst, src *Block) {
	if dst.ItemSize == 0 {
		copyRuns(dst.Items, src.Items, w)
		return
	}
	copyRuns(dst.Data, src.Data, w)
}

func copyRuns[T any](dst, src []T, w walk) {
	if w.run == 0 {
		return
	}
	inner, run := w.axes[0], w.run
	w.rows(len(w.axes)-1, w.to, w.from, func(to, from int) {
		for range inner.count {
			// Runs of a few cells, as in a column, are too short for a call to memmove.
			switch run {
			case 1:
				dst[to] = src[from]
			case 2:
				*(*[2]T)(dst[to:]) = [2]T(src[from:])
			case 4:
				*(*[4]T)(dst[to:]) = [4]T(src[from:])
			case 8:
				*(*[8]T)(dst[to:]) = [8]T(src[from:])
			case 16:
				*(*[16]T)(dst[to:]) = [16]T(src[from:])
			case 32:
				*(*[16]T)(dst[to:]), *(*[16]T)(dst[to+16:]) = [16]T(src[from:]), [16]T(src[from+16:])
			default:
				copy(dst[to:to+run], src[from:])
			}
			to += inner.toStride
			from += inner.fromStride
		}
	})
}
