// Package downsample makes the cells of a pyramid's level from those of its source, the next finer array.
//
// Each cell of the level comes from a window: a box of the source, as long as the factor on each axis, or
// shorter where the source ends. The results are those of TensorStore's downsample, with one exception.
// A window that holds only the fill value gives the fill value, so that what nobody wrote takes no space.
package downsample

import (
	"bytes"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The methods.
const (
	// Mean rounds a tie between two integers to the even one.
	Mean = "mean"
	// Mode takes the most frequent value, and the least of those that tie.
	Mode = "mode"
	// Max and Min pass over NaN.
	Max = "max"
	Min = "min"
	// Stride takes a window's first cell.
	Stride = "stride"
)

// Methods lists the methods.
var Methods = []string{Mean, Mode, Max, Min, Stride}

// maxWindow is the most cells in a window.
const maxWindow = 1 << 20

// Rule says how a level comes from its source.
type Rule struct {
	// Factor is the shape of a window.
	Factor []int64
	Method string
}

// Check returns an error unless the rule can be applied to an array. The other methods take that for granted.
func (r Rule) Check(array *zarr.Array) error {
	switch {
	case !slices.Contains(Methods, r.Method):
		return fault.Invalid.Errorf("there is no method %q: use one of %s", r.Method, strings.Join(Methods, ", "))
	case len(r.Factor) != len(array.Shape):
		return fault.Invalid.Errorf("factor %v does not fit the %d dimensions of shape %v", r.Factor, len(array.Shape), array.Shape)
	case len(r.Factor) == 0 || slices.Min(r.Factor) < 1 || slices.Max(r.Factor) == 1:
		return fault.Invalid.Errorf("factor %v must be at least 1 on each axis, and more on some", r.Factor)
	case zarr.Cells(r.Factor) > maxWindow:
		return fault.Invalid.Errorf("factor %v would make one cell of more than %d: use more levels and a smaller factor", r.Factor, maxWindow)
	case r.Method != Stride && kernelOf(array.Type.Name, r.Method) == nil:
		return fault.Invalid.Errorf("cells of type %s have no %s: use the method %q", array.Type.Name, r.Method, Stride)
	}
	return nil
}

// Shape returns the level's shape for that of the source.
func (r Rule) Shape(source []int64) []int64 { return r.Over(zarr.Whole(source)).Count }

// Over returns the cells of the level whose windows meet a box of the source.
func (r Rule) Over(box zarr.Region) zarr.Region {
	over := zarr.Whole(make([]int64, len(r.Factor)))
	for axis, factor := range r.Factor {
		if over.Start[axis] = box.Start[axis] / factor; box.Count[axis] > 0 {
			over.Count[axis] = (box.Start[axis]+box.Count[axis]-1)/factor + 1 - over.Start[axis]
		}
	}
	return over
}

// MadeFrom returns the cells of the level that depend on a box of the source.
func (r Rule) MadeFrom(box zarr.Region) zarr.Region {
	over := r.Over(box)
	for axis, factor := range r.Factor {
		if r.Method == Stride && box.Start[axis]%factor != 0 && over.Count[axis] > 0 {
			over.Start[axis], over.Count[axis] = over.Start[axis]+1, over.Count[axis]-1
		}
	}
	return over
}

// Under returns the windows of a box of the level, within a source of some shape.
func (r Rule) Under(box zarr.Region, source []int64) zarr.Region {
	under := zarr.Whole(make([]int64, len(r.Factor)))
	for axis, factor := range r.Factor {
		under.Start[axis] = box.Start[axis] * factor
		under.Count[axis] = min(box.Count[axis]*factor, source[axis]-under.Start[axis])
	}
	return under
}

// Apply reduces a box of src, which holds cells of an array, into dst from a corner on. The box starts where a window does.
func (r Rule) Apply(array *zarr.Array, dst *zarr.Block, corner []int64, src *zarr.Block, box zarr.Region) {
	if r.Method == Stride {
		count := r.Shape(box.Count)
		zarr.Copy(dst, zarr.Box(corner, count), src, zarr.Region{Start: box.Start, Count: count, Step: r.Factor})
		return
	}
	rank := len(r.Factor)
	p := pass{
		reduce: kernelOf(array.Type.Name, r.Method), fill: array.Fill, factor: r.Factor,
		dstStrides: strides(dst), srcStrides: strides(src), window: make([]int64, rank), count: make([]int64, rank),
	}
	p.divide(0, box.Count, dst.Data[int(zarr.Ravel(corner, dst.Shape))*dst.ItemSize:], src.Data[int(zarr.Ravel(box.Start, src.Shape))*src.ItemSize:])
}

// strides returns the bytes from one cell to the next on each axis.
func strides(b *zarr.Block) []int {
	all, stride := make([]int, len(b.Shape)), b.ItemSize
	for axis := len(all) - 1; axis >= 0; axis-- {
		all[axis], stride = stride, stride*int(b.Shape[axis])
	}
	return all
}

// pass is one [Rule.Apply] under way.
type pass struct {
	reduce                 kernel
	fill                   []byte
	factor                 []int64
	dstStrides, srcStrides []int

	// The part in hand has count windows on each axis, all of one shape.
	window, count []int64
	lines         []int
	// ofFill is what the kernel makes of such a window of fill values, or nil if that is the fill value.
	ofFill []byte
}

// divide splits the axes from one on into their whole windows and their last, shorter one.
func (p *pass) divide(axis int, shape []int64, dst, src []byte) {
	if axis == len(shape) {
		p.prepare()
		p.rows(0, dst, src)
		return
	}
	whole, rest := shape[axis]/p.factor[axis], shape[axis]%p.factor[axis]
	if whole > 0 {
		p.window[axis], p.count[axis] = p.factor[axis], whole
		p.divide(axis+1, shape, dst, src)
	}
	if rest > 0 {
		p.window[axis], p.count[axis] = rest, 1
		p.divide(axis+1, shape, dst[int(whole)*p.dstStrides[axis]:], src[int(shape[axis]-rest)*p.srcStrides[axis]:])
	}
}

func (p *pass) prepare() {
	last := len(p.window) - 1
	p.lines = append(p.lines[:0], 0)
	for axis := last - 1; axis >= 0; axis-- {
		inner := len(p.lines)
		for i := 1; i < int(p.window[axis]); i++ {
			for _, line := range p.lines[:inner] {
				p.lines = append(p.lines, line+i*p.srcStrides[axis])
			}
		}
	}
	// A sum of floats can round or overflow, and the greatest of no numbers is infinite.
	width := int(p.window[last])
	p.ofFill = make([]byte, len(p.fill))
	if p.reduce(p.ofFill, bytes.Repeat(p.fill, width), make([]int, len(p.lines)), width); bytes.Equal(p.ofFill, p.fill) {
		p.ofFill = nil
	}
}

func (p *pass) rows(axis int, dst, src []byte) {
	if axis < len(p.count)-1 {
		for i := range int(p.count[axis]) {
			p.rows(axis+1, dst[i*p.dstStrides[axis]:], src[i*int(p.factor[axis])*p.srcStrides[axis]:])
		}
		return
	}
	dst, width := dst[:int(p.count[axis])*len(p.fill)], int(p.window[axis])
	if p.reduce(dst, src, p.lines, width); p.ofFill != nil {
		p.keepFill(dst, src, width)
	}
}

// keepFill gives the fill value to the cells of a row whose windows hold nothing else.
func (p *pass) keepFill(dst, src []byte, width int) {
	size := len(p.fill)
	for at := 0; at < len(dst); at += size {
		hasOthers := func(line int) bool {
			cells := zarr.Block{ItemSize: size, Data: src[line+at*width:][:width*size]}
			return !cells.IsAll(p.fill)
		}
		if bytes.Equal(dst[at:at+size], p.ofFill) && !slices.ContainsFunc(p.lines, hasOthers) {
			copy(dst[at:], p.fill)
		}
	}
}
