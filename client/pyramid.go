package client

import (
	"context"
	"math"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Pyramid describes the coarser levels of an array. The zero value halves the axes of space by the mean.
type Pyramid struct {
	// Levels is how many to add. Zero means until one fits in a chunk.
	Levels int
	// Factor is how many cells make one of the next level: on each axis or, if it has one number, on the axes of space.
	Factor []int64
	// Method is "mean", "mode", "max", "min" or "stride".
	Method string
}

// Pyramid declares levels beside an array, and lists them in the group's OME-NGFF metadata. It returns their paths.
// From then on they follow the array, and writes to them are refused. Declaring the same again changes nothing,
// and declaring another pyramid replaces the first.
func (t *Tree) Pyramid(ctx context.Context, path string, pyramid Pyramid) ([]string, error) {
	if pyramid.Levels < 0 {
		return nil, fault.Invalid.Errorf("a pyramid cannot have %d levels", pyramid.Levels)
	}
	if err := checkText("method", pyramid.Method); err != nil {
		return nil, err
	}
	op := &api.Pyramid{Factor: pyramid.Factor, Method: pyramid.Method}
	if pyramid.Levels > 0 {
		op.Levels = new(uint32(min(pyramid.Levels, math.MaxUint32)))
	}
	return t.declare(ctx, path, op)
}

// DeletePyramid deletes the levels of an array, and returns their paths.
func (t *Tree) DeletePyramid(ctx context.Context, path string) ([]string, error) {
	return t.declare(ctx, path, &api.Pyramid{Levels: new(uint32)})
}

func (t *Tree) declare(ctx context.Context, path string, op *api.Pyramid) ([]string, error) {
	// Describing the array takes in other tools' edits to it.
	info, err := t.Describe(ctx, path)
	if err != nil {
		return nil, err
	}
	op.Array = &api.ArrayRef{Path: info.Path}
	outcome, err := t.apply(ctx, plainOp(&api.Op{Kind: &api.Op_Pyramid{Pyramid: op}}))
	return outcome.GetLevels(), err
}

// RemovePyramid compacts, and then makes the levels of an array ordinary arrays, which no longer follow it.
// It returns their paths.
func (s *Store) RemovePyramid(ctx context.Context, path string) ([]string, error) {
	path, err := cleanPath(path)
	if err != nil {
		return nil, err
	}
	response, err := call(ctx, s.link, &api.RemovePyramidRequest{Path: path}, api.JournalServiceClient.RemovePyramid)
	return response.GetLevels(), err
}

// Changed returns disjoint boxes that hold every cell that may differ from what it was in a version: a number, a tag
// or [Latest]. They are the chunks that were written to, and all that the array has grown by.
func (a *Array[T]) Changed(ctx context.Context, since string) ([]zarr.Region, error) {
	return a.tree.source.changed(ctx, a.ref, since)
}

// Changed is [Array.Changed] for an array of any type.
func (t *Tree) Changed(ctx context.Context, path, since string) ([]zarr.Region, error) {
	path, err := cleanPath(path)
	if err != nil {
		return nil, err
	}
	return t.source.changed(ctx, &api.ArrayRef{Path: path}, since)
}

func (s live) changed(ctx context.Context, array *api.ArrayRef, since string) ([]zarr.Region, error) {
	if err := checkText("version", since); err != nil {
		return nil, err
	}
	return gather(ctx, s.link, &api.ChangedRequest{View: s.view, Array: array, Since: since}, api.JournalServiceClient.Changed,
		func(boxes *[]zarr.Region, part *api.ChangedResponse) error {
			for _, box := range part.Boxes {
				*boxes = append(*boxes, catalog.RegionOf(box))
			}
			return nil
		})
}

func (p pinned) changed(ctx context.Context, array *api.ArrayRef, since string) ([]zarr.Region, error) {
	version, err := HistoryOf(p.view.Base.History().Store()).load(ctx, since)
	if err != nil {
		return nil, err
	}
	then, err := merge.Pin(ctx, version)
	if err != nil {
		return nil, err
	}
	return p.view.Changed(ctx, array, then)
}
