package client

import (
	"context"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Combine is [Array.Write] that combines each value with the one that its cell holds. It reads nothing and takes
// no lock, so any number of writers can add to the same cells. See [Op.Combined].
func (a *Array[T]) Combine(ctx context.Context, region zarr.Region, values []T, operator zarr.Operator, more ...Op) error {
	if err := a.checkBounds(ctx, region); err != nil {
		return err
	}
	_, err := a.tree.applyWith(ctx, a.Put(region, values).Combined(operator), more)
	return err
}

// Combined returns the op with all its values combined with those that their cells hold, in the journal's order and
// the array's type. A cell that nobody has written takes its value as it is, and a point that is named twice counts twice.
// [zarr.Add] is refused on booleans and on integers of under 32 bits. Give a write that may be repeated a [Key].
func (o Op) Combined(operator zarr.Operator) Op {
	if err := checkText("operator", string(operator)); err != nil {
		return Op{err: err}
	}
	if operator == "" || len(o.steps) == 0 {
		return o
	}
	plain := o
	o.steps = []func(*framer) error{func(f *framer) error {
		defer func(outer zarr.Operator) { f.operator = outer }(f.operator)
		f.operator = operator
		return plain.pack(f)
	}}
	return o
}

// PutWhere is [Array.Put] for only the cells at which where is true. It has one for each cell of the region.
func (a *Array[T]) PutWhere(region zarr.Region, values []T, where []bool) Op {
	if err := a.checkForm(region); err != nil {
		return Op{err: err}
	}
	if int64(len(where)) != zarr.Cells(region.Count) {
		return Op{err: fault.Invalid.Errorf("a mask of %d cells does not match the %d cells of shape %v", len(where), zarr.Cells(region.Count), region.Count)}
	}
	return a.put(region, values, blockOf(region.Count, 1, where), origin{})
}
