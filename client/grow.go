package client

import (
	"context"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Resize sets the array's shape. A shrink clears the cells that it removes. It fails with [fault.Conflict]
// if the array no longer has the shape that [Array.Shape] gives.
func (a *Array[T]) Resize(ctx context.Context, shape []int64) error {
	if _, err := a.tree.Apply(ctx, a.PutShape(shape)); err != nil {
		return err
	}
	a.shape.Store(new(slices.Clone(shape)))
	return nil
}

// PutShape is [Array.Resize] as an op. The handle sees the new shape after [Array.Refresh].
func (a *Array[T]) PutShape(shape []int64) Op {
	return plainOp(&api.Op{Kind: &api.Op_Resize{Resize: &api.Resize{Array: a.ref, Shape: slices.Clone(shape), From: a.Shape()}}})
}

// Append grows the array along an axis by as much as values fill, wherever its end is by then, and
// returns where they landed. It applies any more ops, such as a [Key], in the same write.
func (a *Array[T]) Append(ctx context.Context, axis int, values []T, more ...Op) (Span, error) {
	result, err := a.tree.applyWith(ctx, Append(a.Rows(axis, values)), more)
	if err != nil {
		return Span{}, err
	}
	if len(result.Appended) == 0 {
		return Span{}, fault.Invalid.Errorf("the key was used before by a write that appended nothing")
	}
	span := result.Appended[0]
	for {
		seen := a.shape.Load()
		shape := slices.Clone(*seen)
		shape[axis] = max(shape[axis], span.Start+span.Count)
		if result.Repeated || a.shape.CompareAndSwap(seen, &shape) {
			return span, nil
		}
	}
}

// Rows is one array's share of an [Append] or an [Upsert].
type Rows struct {
	target *api.Append_Target
	count  int64
	fill   Op
	// fillFrom makes fill again, for another origin. It is nil if the rows are empty.
	fillFrom func(origin) Op
}

// Rows returns values as rows to add along an axis. On the other axes they have the handle's shape.
func (a *Array[T]) Rows(axis int, values []T) Rows {
	rows := a.EmptyRows(axis, 0)
	if rows.fill.err != nil {
		return rows
	}
	shape := a.Shape()
	shape[axis] = 1
	perRow, cells := zarr.Cells(shape), int64(len(values)/a.width())
	if perRow == 0 || cells%perRow != 0 {
		rows.fill.err = fault.Invalid.Errorf("%d cells do not make whole rows of shape %v", cells, shape)
		return rows
	}
	shape[axis] = cells / perRow
	rows.count, rows.fill = shape[axis], a.PutAppended(zarr.Whole(shape), values)
	rows.fillFrom = func(from origin) Op { return a.put(zarr.Whole(shape), values, nil, from) }
	return rows
}

// EmptyRows returns count rows to add along an axis, which [Array.PutAppended] can fill.
func (a *Array[T]) EmptyRows(axis int, count int64) Rows {
	if rank := len(a.layout.Shape); axis < 0 || axis >= rank {
		return Rows{fill: Op{err: fault.Invalid.Errorf("array %q has %d dimensions, and so no axis %d", "/"+a.ref.Path, rank, axis)}}
	}
	return Rows{target: &api.Append_Target{Array: a.ref, Axis: uint32(axis)}, count: count}
}

// PutAppended is [Array.Put] for a region that counts from where the same write's latest
// [Append] to the array begins.
func (a *Array[T]) PutAppended(region zarr.Region, values []T) Op {
	return a.put(region, values, nil, origin{appended: true})
}

// Append is an op that adds the same number of rows to equally long arrays, at the same offset.
// The journal picks the offset, so appenders need not agree on anything.
func Append(rows ...Rows) Op {
	if len(rows) == 0 {
		return Op{err: fault.Invalid.Errorf("an append needs an array")}
	}
	grow := &api.Append{Count: rows[0].count}
	ops := []Op{plainOp(&api.Op{Kind: &api.Op_Append{Append: grow}})}
	for _, share := range rows {
		if share.fill.err != nil {
			return share.fill
		}
		if share.count != grow.Count {
			return Op{err: fault.Invalid.Errorf("an append adds as many rows to each array, not %d to %q and %d to %q",
				grow.Count, "/"+rows[0].target.GetArray().GetPath(), share.count, "/"+share.target.GetArray().GetPath())}
		}
		grow.Targets, ops = append(grow.Targets, share.target), append(ops, share.fill)
	}
	return join(ops)
}
