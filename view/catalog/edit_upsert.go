package catalog

import (
	"fmt"
	"iter"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// placedUpsert is an upsert whose cells may be yet to come. It never changes.
type placedUpsert struct {
	// labels is the array that holds the dimension's labels, and given are the upsert's.
	labels *Array
	given  *zarr.Block
	// targets are its arrays as it left them, by path.
	targets map[string]Axis
	// handles are the generations by which it named them.
	handles map[string]uint64
	places  []zarr.Stretch
}

// Targets returns the axes of an upsert, of which the first is that of the labels, and the labels that it gives.
func (e *Editor) Targets(op *api.Upsert) (axes []Axis, given *zarr.Block, err error) {
	if len(op.GetTargets()) == 0 || op.Count < 0 || op.Id == 0 {
		return nil, nil, fault.Invalid.Errorf("an upsert needs an array of labels, an id, and a count that is not negative")
	}
	seen := map[string]bool{}
	for _, target := range op.Targets {
		_, err := e.onAxis(&target.Array, target.Axis, func(array *Array) error {
			if int(target.Axis) >= len(array.Shape) || seen[array.Path] {
				return fault.Invalid.Errorf("it has no axis %d to upsert along, or is named twice", target.Axis)
			}
			axes, seen[array.Path] = append(axes, Axis{array, target.Axis}), true
			return array.Unmergeable()
		})
		if err != nil {
			return nil, nil, err
		}
	}
	if labels := axes[0]; len(labels.Shape) != 1 {
		return nil, nil, fault.Invalid.Errorf("%v has %d dimensions, and labels have one", labels.Array, len(labels.Shape))
	}
	if given, err = zarr.ParseBlock([]int64{op.Count}, axes[0].Type.Size, op.Labels); err != nil {
		return nil, nil, err
	}
	return axes, given, checkEquallyLong(axes)
}

func (e *Editor) upsert(step *stored.Step, op *api.Upsert) error {
	axes, given, err := e.Targets(op)
	if err != nil {
		return err
	}
	labels, length := axes[0].Array, axes[0].Length()
	if step.NewGeneration == 0 {
		step.NewGeneration = NewGeneration()
	}
	if step.AppendedAt == nil {
		step.AppendedAt = &length
	}
	placed := &placedUpsert{labels: labels, given: given, targets: map[string]Axis{}, handles: map[string]uint64{}}
	for i, axis := range axes {
		placed.targets[axis.Path], placed.handles[axis.Path] = axis, op.Targets[i].Array.Generation
	}
	put(&e.upserts, op.Id, placed)
	if e.keys == nil {
		return nil // The places are decided when the write takes its own in the order.
	}
	have, placing, err := e.place(labels, given)
	if err != nil {
		return err
	}
	if len(placing.Splices) > 0 {
		if err := e.checkNoneLeftBehind(placed); err != nil {
			return err
		}
	}
	for _, axis := range axes {
		if placed.targets[axis.Path], err = e.insert(step, axis, placing.Splices); err != nil {
			return err
		}
		if _, earlier := e.moved[axis.Generation]; !earlier && *step.AppendedAt != length {
			put(&e.moved, axis.Generation, placedAppend{axis: axis.Number, start: *step.AppendedAt})
		}
	}
	grown := placed.targets[labels.Path].Length()
	if placed.places = placing.Places; grown > length {
		have = zarr.Gather(grown, given.ItemSize, map[*zarr.Block][]zarr.Stretch{have: zarr.Stretches(length, placing.Splices), given: placing.Places})
	}
	put(&e.labels, labels.Identity(), have)
	e.restated, e.outcome.Inserted = append(e.restated, labels.Key), e.outcome.Inserted+grown-length
	return nil
}

// Labels yields the arrays that upserts gave labels to, with all their cells after the steps so far, if those are known.
func (e *Editor) Labels() iter.Seq2[*Array, *zarr.Block] {
	return func(yield func(*Array, *zarr.Block) bool) {
		for _, placed := range e.upserts {
			if array, _ := e.current.ArrayAt(placed.labels.Path); array != nil {
				if cells := e.labels[array.Identity()]; cells != nil && cells.Shape[0] == array.Shape[0] && !yield(array, cells) {
					return
				}
			}
		}
	}
}

// PlacesBy reports whether an upsert so far may have gone by the cells of the array at a path in another catalog.
func (e *Editor) PlacesBy(c *Catalog, path string) bool {
	if len(e.upserts) == 0 {
		return false
	}
	array, _ := c.ArrayAt(path)
	if array == nil {
		return false
	}
	_, known := e.labels[array.Identity()]
	return known
}

// forgetLabels notes that cells are written to an array, by other means than an upsert to which it gives labels.
func (e *Editor) forgetLabels(array *Array) {
	if len(array.Shape) == 1 && e.keys != nil {
		put(&e.labels, array.Identity(), nil)
	}
}

// place returns an array's labels after the steps so far, and where some belong among them.
func (e *Editor) place(labels *Array, given *zarr.Block) (have *zarr.Block, placing zarr.Placing, err error) {
	have, known := e.labels[labels.Identity()]
	switch {
	case !known:
		have, err = e.keys.Labels(e.current, labels)
	case have == nil || have.Shape[0] != labels.Shape[0]:
		err = fault.Unsupported.Errorf("an upsert cannot follow other changes to its labels in one write or job: commit those first")
	}
	if err == nil {
		placing, err = labels.PlaceLabels(have, given)
	}
	if err != nil {
		err = fmt.Errorf("%v: %w", labels, err)
	}
	return have, placing, err
}

// checkNoneLeftBehind refuses new labels unless the upsert names every array of their dimension.
func (e *Editor) checkNoneLeftBehind(placed *placedUpsert) error {
	group, _ := Split(placed.labels.Path)
	dimension := e.current.DimensionNames(placed.labels)[0]
	if dimension == "" {
		return nil
	}
	lacking, err := e.current.Along(group, dimension, func(array *Array) bool { return placed.targets[array.Path].Array != nil })
	if len(lacking) > 0 {
		return fault.Invalid.Errorf("some labels of %q are new, but the data lacks %v, which must grow too", dimension, lacking[0].Array)
	}
	return err
}

// insert makes room on an axis, and returns it as it is then. Room at the end shifts nothing, like an append.
func (e *Editor) insert(step *stored.Step, axis Axis, splices []zarr.Splice) (Axis, error) {
	var added int64
	if last := len(splices) - 1; last >= 0 && splices[last].At == axis.Length() {
		added, splices = splices[last].Inserted, splices[:last]
	}
	if len(splices) > 0 {
		if err := e.shift(step, axis, splices); err != nil {
			return axis, err
		}
		axis.Array, _ = e.current.Get(axis.Key).Array()
	}
	shape := slices.Clone(axis.Shape)
	shape[axis.Number] += added
	if err := e.setShape(axis.Array, shape); err != nil {
		return axis, fmt.Errorf("%v: %w", axis.Array, err)
	}
	axis.Array, _ = e.current.Get(axis.Key).Array()
	return axis, nil
}

// placeUpserted gives a box that counts in an upsert's labels its places.
func (e *Editor) placeUpserted(array *Array, id uint64, region zarr.Region) error {
	placed := e.upserts[id]
	if placed == nil || placed.targets[array.Path].Array == nil || placed.targets[array.Path].Identity() != array.Identity() {
		return fault.Invalid.Errorf("cells are sent for an upsert, but none to it with that id comes before them in the write or its job")
	}
	target, places := placed.targets[array.Path], placed.places
	shape := slices.Clone(array.Shape)
	shape[target.Number] = placed.given.Shape[0]
	if err := region.Check(shape); err != nil || e.keys == nil {
		return err
	}
	if array.Path != placed.labels.Path {
		e.forgetLabels(array)
	}
	if target.Generation != array.Generation { // A later step of the job has shifted the array.
		labels, err := e.Identify(&api.ArrayRef{Path: placed.labels.Path, Generation: placed.labels.Generation})
		if err != nil {
			return err
		}
		_, placing, err := e.place(labels, placed.given)
		if err != nil {
			return err
		}
		if places = placing.Places; len(placing.Splices) > 0 || labels.Shape[0] != array.Shape[target.Number] {
			return array.shiftedError()
		}
	}
	placement := &stored.Placement{Seq: e.seq, Axis: target.Number, Offset: region.Start[target.Number]}
	for place := range stretchesWithin(places, placement.Offset, region.Extent(int(target.Number)), func(s zarr.Stretch) int64 { return s.From }) {
		if place.To+place.Count > array.Shape[target.Number] {
			return fault.OutOfBounds.Errorf("it has been shrunk since the upsert that these cells are for")
		}
		placement.Places = append(placement.Places, &api.Span{Start: place.To, Count: place.Count})
	}
	e.effects.Placements = append(e.effects.Placements, placement)
	return nil
}

// onPlaced is onArray for a box that counts from an append, or in an upsert's labels.
func (e *Editor) onPlaced(op *api.PutCells, do func(*Array) error) (*Array, error) {
	path, placed := op.Array.GetPath(), e.upserts[op.Upsert]
	if placed == nil || placed.targets[path].Array == nil {
		return e.onAxis(&op.Array, e.appends[path].axis, do)
	}
	ref, target := &op.Array, placed.targets[path]
	if op.Array.GetGeneration() == placed.handles[path] { // The upsert's own shift does not make its handles stale.
		ref = new(&api.ArrayRef{Path: path, Generation: target.Generation})
	}
	return e.onAxis(ref, target.Number, do)
}
