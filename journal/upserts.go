package journal

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// knownLabels spares upserts from reading a dimension's labels while others wait for their place in the order.
// They hold for one document on one base version, until something but an upsert writes to the array.
type knownLabels struct {
	document *catalog.Document
	base     *manifest.Snapshot
	cells    *zarr.Block
}

// labelsKnown returns an array's labels under a catalog, or nil. The caller holds mu.
func (j *Journal) labelsKnown(c *catalog.Catalog, array *catalog.Array) *zarr.Block {
	if known := j.labels[array.Path]; known.document == c.Get(array.Key) && known.base == j.tip.Load().base {
		return known.cells
	}
	return nil
}

// knowLabels records an array's labels as of the tip. The caller holds mu.
func (j *Journal) knowLabels(array *catalog.Array, cells *zarr.Block) {
	tip := j.tip.Load()
	if j.labels == nil {
		j.labels = map[string]knownLabels{}
	}
	j.labels[array.Path] = knownLabels{tip.catalog.Get(array.Key), tip.base, cells}
}

// learnLabels records the labels that the upserts of a write have left, once that is the tip. The caller holds mu.
func (j *Journal) learnLabels(editor *catalog.Editor) {
	for array, cells := range editor.Labels() {
		j.knowLabels(array, cells)
	}
}

func readLabels(ctx context.Context, view *merge.View, array *catalog.Array) (*zarr.Block, error) {
	if err := array.CheckLabelCount(); err != nil {
		return nil, err
	}
	cells := zarr.Gather(array.Shape[0], array.Type.Size, nil)
	return cells, view.ReadRegion(ctx, array, zarr.Whole(array.Shape), cells, view.Workers(array))
}

func (k tipKeys) Labels(c *catalog.Catalog, array *catalog.Array) (*zarr.Block, error) {
	if cells := k.journal.labelsKnown(c, array); cells != nil {
		return cells, nil
	}
	return readLabels(k.ctx, k.view(c), array)
}

// foresee returns where an upsert's labels would go now. It reads the dimension's without holding up other writers.
func (j *Journal) foresee(ctx context.Context, op *api.Upsert) (axes []catalog.Axis, _ zarr.Placing, err error) {
	j.mu.Lock()
	tip := j.tip.Load()
	var have, given *zarr.Block
	var view *View
	if axes, given, err = tip.catalog.Edit(0, nil).Targets(op); err == nil {
		if have = j.labelsKnown(tip.catalog, axes[0].Array); have == nil {
			view, err = j.open(j.tip.Load, span{})
		}
	}
	j.mu.Unlock()
	if view != nil {
		defer view.Close()
		have, err = readLabels(ctx, &view.View, axes[0].Array)
		j.mu.Lock()
		if now := j.tip.Load(); err == nil && now.seq == tip.seq && now.base == tip.base {
			j.knowLabels(axes[0].Array, have)
		}
		j.mu.Unlock()
	}
	if err != nil {
		return nil, zarr.Placing{}, err
	}
	placing, err := axes[0].PlaceLabels(have, given)
	return axes, placing, err
}

// withLabelPath adds the path of an op's labels, if it is an upsert.
func withLabelPath(paths []string, op *api.Op) []string {
	if targets := op.GetUpsert().GetTargets(); len(targets) > 0 {
		return append(slices.Clip(paths), targets[0].Array.GetPath())
	}
	return paths
}

// LabelPaths returns the arrays of labels that a job reads when it takes some more ops.
func (j *Journal) LabelPaths(id uint64, ops []*api.Op) (paths []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if open := j.jobs[id]; open != nil {
		paths = open.labelPaths
	}
	for _, op := range ops {
		paths = withLabelPath(paths, op)
	}
	return paths
}

// addRearranging adds what a move or a drop changes, and what an upsert reads.
func (t *touched) addRearranging(op *api.Op) {
	t.rearranges = true
	switch op := op.Kind.(type) {
	case *api.Op_Move:
		t.paths = append(t.paths, op.Move.From, op.Move.To)
		t.addKey(catalog.Prefix(op.Move.To) + zarr.V3Document)
	case *api.Op_Drop:
		axes, _ := t.catalog.Dropped(op.Drop)
		t.addShifted(axes)
	case *api.Op_Upsert:
		// An upsert that fails here is to arrays that its own write creates, or is refused later.
		axes, _, err := t.catalog.Edit(0, nil).Targets(op.Upsert)
		if err != nil || axes[0].CheckLabelCount() != nil {
			return
		}
		for _, axis := range axes {
			t.addKey(axis.Key)
		}
		t.addBox(axes[0].Array, zarr.Whole(axes[0].Shape))
		t.upserts = append(t.upserts, op.Upsert)
	}
}

func (t *touched) addShifted(axes []catalog.Axis) {
	for _, axis := range axes {
		// Below a shift that is waiting, any edit is a conflict already.
		if t.addKey(axis.Key); !t.catalog.Inherits(axis.Key) {
			t.paths = append(t.paths, axis.Path)
		}
	}
}

// addUpserted adds what an upsert would change now. If another writer comes first and it changes more, an
// earlier edit to that is taken for a conflict.
func (t *touched) addUpserted(axes []catalog.Axis, placing zarr.Placing) {
	if len(placing.Splices) > 0 && placing.Splices[0].At < axes[0].Length() {
		t.addShifted(axes)
		return
	}
	for _, axis := range axes {
		for _, place := range placing.Places {
			// Only the chunk where the array ends now can exist past that end.
			box := zarr.Whole(slices.Clone(axis.Shape))
			box.Start[axis.Number] = min(place.To, axis.Length())
			box.Count[axis.Number] = min(place.Count, axis.Length()-box.Start[axis.Number])
			if box.Count[axis.Number] == 0 && axis.Chunks.Splits(int(axis.Number), axis.Length()) {
				box.Count[axis.Number] = 1
			}
			t.addBox(axis.Array, box)
		}
	}
}

// placedParts yields, for each of an upsert's places that a box has cells for, where all of the box would lie
// if it went along with them, and those cells.
func placedParts(box zarr.Region, placement *stored.Placement) iter.Seq2[zarr.Region, zarr.Tile] {
	return func(yield func(zarr.Region, zarr.Tile) bool) {
		axis, label := int(placement.Axis), placement.Offset
		for _, place := range placement.Places {
			first := label
			if label += place.Count; label <= box.Start[axis] || first >= box.Start[axis]+box.Extent(axis) {
				continue
			}
			whole := zarr.Region{Start: slices.Clone(box.Start), Count: box.Count, Step: box.Step}
			whole.Start[axis] += place.Start - first
			if part, ok := whole.Between(axis, place.Start, place.Count); ok && !yield(whole, part) {
				return
			}
		}
	}
}

// putUpserted gives the tile in hand to each unit that holds one of the labels that its box is for.
func (in *indexer) putUpserted(array *catalog.Array, box zarr.Region, placement *stored.Placement) error {
	axis := placement.Axis
	for whole, part := range placedParts(box, placement) {
		for unit := range part.Tiles(array.Units) {
			corner := array.Units.Corner(unit)
			seen := whole.Minus(corner)
			in.piece.Start, in.piece.Count, in.piece.Step = seen.Start, seen.Count, seen.Step
			if in.piece.Window = nil; part.Count[axis] < box.Count[axis] {
				in.piece.WindowAxis, in.piece.Window = axis, &api.Span{Start: part.Start[axis] - corner[axis], Count: part.Extent(int(axis))}
			}
			if err := in.putInUnit(array, unit); err != nil {
				return err
			}
		}
	}
	return nil
}

// upserted compares the cells that the step with a sequence number writes, if an upsert has placed them.
func (c baseCheck) upserted(step *stored.Step, effects *stored.Effects, seq uint64) error {
	op := step.Op.GetPutCells()
	at, found := slices.BinarySearchFunc(effects.Placements, seq, func(p *stored.Placement, seq uint64) int { return cmp.Compare(p.Seq, seq) })
	now, _ := c.now.Catalog.ArrayAt(op.GetArray().GetPath())
	if op.GetUpsert() == 0 || !found || now == nil {
		return nil
	}
	then, _ := c.then.Catalog.ArrayAt(now.Path)
	if then == nil || then.Generation != now.Generation {
		return c.changed(now.String())
	}
	for _, part := range placedParts(catalog.RegionOf(op.Selection), effects.Placements[at]) {
		if err := c.region(then, now, part.Region); err != nil {
			return err
		}
	}
	return nil
}
