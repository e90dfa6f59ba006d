package client

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// End stands for the end of a dimension in a [Drop].
const End = math.MaxInt64

// Move is an op that renames an array or a group, and copies no chunk. Nothing may be at the new path, and the
// groups above it are created. Handles to what was moved fail with [fault.Stale] from then on.
func Move(from, to string) Op {
	from, fromErr := cleanPath(from)
	to, toErr := cleanPath(to)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return Op{err: err}
	}
	return plainOp(&api.Op{Kind: &api.Op_Move{Move: &api.Move{From: from, To: to}}})
}

// Move applies a [Move].
func (t *Tree) Move(ctx context.Context, from, to string) error {
	_, err := t.Apply(ctx, Move(from, to))
	return err
}

// Drop is an op that removes the positions from start up to stop of a named dimension, from all arrays of a group
// that have it. They count in the length that it has when the write takes effect, and from its end if they are
// negative. Handles that were opened before fail with [fault.Stale] from then on, unless they append or upsert.
func Drop(group, dimension string, start, stop int64) Op {
	group, err := cleanPath(group)
	if err = cmp.Or(err, checkText("dimension", dimension)); err != nil {
		return Op{err: err}
	}
	return plainOp(&api.Op{Kind: &api.Op_Drop{Drop: &api.Drop{Group: group, Dimension: dimension, Start: start, Stop: &stop}}})
}

// Drop applies a [Drop], with any more ops such as a [Key], and returns how many positions it removed.
func (t *Tree) Drop(ctx context.Context, group, dimension string, start, stop int64, more ...Op) (int64, error) {
	result, err := t.applyWith(ctx, Drop(group, dimension, start, stop), more)
	return result.Dropped, err
}

// Upsert is an op that writes rows by label. An array of one axis holds the labels of a dimension, and values has
// one for each row. A row replaces the one that has its label, or else is inserted in sorted order, which the
// journal works out, so writers need not agree on anything. New labels need rows for every array of the group that
// has the dimension. An insertion before the end makes handles stale, as a [Drop] does.
func Upsert[L Element](labels *Array[L], values []L, rows ...Rows) Op {
	own := labels.Rows(0, values)
	if own.fill.err != nil {
		return own.fill
	}
	block, err := labels.block([]int64{own.count}, values)
	if err != nil {
		return Op{err: fault.Invalid.Errorf("array %q cannot hold labels, which have one axis", "/"+labels.ref.Path)}
	}
	upsert := &api.Upsert{Count: own.count, Labels: block.AppendWire(nil, zarr.Whole(block.Shape)), Id: rand.Uint64() | 1}
	place := plainOp(&api.Op{Kind: &api.Op_Upsert{Upsert: upsert}})
	place.size += len(upsert.Labels)
	ops := []Op{place}
	for _, share := range append([]Rows{own}, rows...) {
		if share.fill.err != nil {
			return share.fill
		}
		if share.count != upsert.Count {
			return Op{err: fault.Invalid.Errorf("an upsert has a row for each label, not %d rows of %q for %d labels",
				share.count, "/"+share.target.GetArray().GetPath(), upsert.Count)}
		}
		if upsert.Targets = append(upsert.Targets, share.target); share.fillFrom != nil {
			ops = append(ops, share.fillFrom(origin{appended: true, upsert: upsert.Id}))
		}
	}
	return join(ops)
}
