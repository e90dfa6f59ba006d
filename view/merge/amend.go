package merge

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// isAmendable reports whether the chunk is the key's own stored object with nothing but pieces on top.
func (c *chunk) isAmendable() bool {
	return c.seq == 0 && c.entry.GetObject() != nil && c.array.Type.Size > 0 && slices.Equal(c.kept(c.seq), c.form.Shape)
}

// amend encodes an amendable chunk, and keeps as many of its stored bytes as it can.
func (c *chunk) amend(
	ctx context.Context, old *zarr.Chunk, units []int64, built *Built, coverage *coverageBuilder, cores *semaphore.Weighted,
) (*zarr.Encoded, error) {
	from, slicings := c.entry.Object, map[int64]codec.Slicing{}
	for _, s := range from.Slicings {
		slicings[s.Unit] = codec.Slicing{Slice: int(s.SliceSize), Block: int(s.BlockSize)}
	}
	amended, err := c.form.Amend(ctx, old, slicings, units, func(unit int64) (zarr.Edit, error) { return c.editOf(ctx, unit, coverage) }, cores)
	if err != nil {
		return nil, err
	}
	difference, err := amended.Difference()
	if err != nil {
		amended.Release()
		return nil, err
	}
	for _, unit := range slices.Sorted(maps.Keys(amended.Slicings)) {
		how := amended.Slicings[unit]
		built.Slicings = append(built.Slicings, &stored.Slicing{Unit: unit, SliceSize: int64(how.Slice), BlockSize: int64(how.Block)})
	}
	if difference != nil {
		built.Derivation = &stored.Derivation{From: from, Overwritten: difference.Overwritten}
		for _, r := range difference.Common {
			built.Derivation.Common = append(built.Derivation.Common, &stored.CommonRange{EarlierOffset: r.Old, LaterOffset: r.New, Size: r.Size})
		}
	}
	return amended.Encoded, nil
}

func (c *chunk) editOf(ctx context.Context, unit int64, coverage *coverageBuilder) (zarr.Edit, error) {
	s, err := c.overlayOf(ctx, unit)
	if err == nil {
		err = coverage.add(unit, s.written)
	}
	if err != nil || s.covers {
		return zarr.Edit{Apply: func(dst *zarr.Block) error {
			err := c.buildFrom(ctx, unit, s, dst)
			if err == nil {
				c.keepReduction(unit, dst)
			}
			return err
		}}, err
	}
	base, err := c.stored(ctx)
	return zarr.Edit{Base: base, Touched: s.written.reach, Apply: func(dst *zarr.Block) error { return c.applyPieces(ctx, unit, s, dst) }}, err
}
