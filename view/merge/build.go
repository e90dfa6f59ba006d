package merge

import (
	"context"
	"io"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Built is what a key holds once its waiting changes are merged.
type Built struct {
	// Unchanged says that the base version's entry still holds: see [View.InheritedEntry]. The other fields are then unset.
	Unchanged bool
	// Contents is nil if the key is absent, or if a write has stored it, and Entry has that object.
	Contents io.WriterTo
	// Entry has the coverage, and the caller adds the object once it has stored Contents.
	// It is nil if nothing is to be recorded for the key.
	Entry *stored.Entry
	// Slicings are for the new object. Derivation is set if that has most of the stored object's bytes.
	Slicings   []*stored.Slicing
	Derivation *stored.Derivation

	release []func()
}

// Release frees what Contents reads from.
func (b *Built) Release() {
	for _, release := range b.release {
		release()
	}
}

// Build merges the changes to a key that is not a document. Encoding a unit takes one of cores.
func (v *View) Build(ctx context.Context, key string, cores *semaphore.Weighted) (*Built, error) {
	b, err := v.baseOf(ctx, key)
	if err != nil {
		return nil, err
	}
	built := &Built{}
	if array, coords := v.Catalog.ChunkAt(key); array != nil && array.Chunks != nil {
		c := newChunk(b, array, coords)
		built.release = append(built.release, c.close)
		err = c.explain(c.build(ctx, built, cores))
	} else if err = b.build(ctx, built); built.Contents != nil {
		built.Entry = &stored.Entry{}
	}
	if err != nil {
		built.Release()
		return nil, err
	}
	return built, nil
}

// build passes the base on as it is.
func (b base) build(ctx context.Context, built *Built) (err error) {
	if built.Unchanged = b.seq == 0 || b.entry != nil; !built.Unchanged && b.exists() {
		built.Contents, err = b.open(ctx)
	}
	return err
}

func (c *chunk) build(ctx context.Context, built *Built, cores *semaphore.Weighted) error {
	if taken, err := c.takeEncoded(ctx, built); taken || err != nil {
		return err
	}
	units, err := c.changedUnits()
	if err != nil {
		return err
	}
	coverage := newCoverageBuilder(c)
	switch {
	case len(units) > 0:
		err = c.rewrite(ctx, units, built, coverage, cores)
	case slices.Equal(c.kept(c.seq), c.form.Shape):
		err = c.base.build(ctx, built)
	}
	if err != nil || built.Unchanged {
		return err
	}
	entry, some, err := coverage.entry()
	if some || built.Contents != nil {
		built.Entry = entry
	}
	return err
}

func (c *chunk) rewrite(ctx context.Context, units []int64, built *Built, coverage *coverageBuilder, cores *semaphore.Weighted) error {
	var old *zarr.Chunk
	if c.hasBase() && c.keepsUnitsBesides(units) {
		var err error
		if old, err = c.stored(ctx); err != nil {
			return err
		}
	}
	var encoded *zarr.Encoded
	var err error
	if c.isAmendable() {
		encoded, err = c.amend(ctx, old, units, built, coverage, cores)
	} else {
		encoded, err = c.form.Rewrite(ctx, old, units, func(unit int64, dst *zarr.Block) error {
			s, err := c.buildUnit(ctx, unit, dst)
			if err != nil {
				return err
			}
			c.keepReduction(unit, dst)
			return coverage.add(unit, s.written)
		}, cores)
	}
	if err != nil {
		return err
	}
	built.release = append(built.release, encoded.Release)
	if !encoded.Empty() && zarr.Cells(c.inside) > 0 {
		built.Contents = explained{encoded, c}
	}
	return nil
}

// keepsUnitsBesides reports whether any unit within the array is not among the sorted units.
func (c *chunk) keepsUnitsBesides(units []int64) bool {
	return slices.ContainsFunc(c.unitsIn(c.inside), func(unit int64) bool {
		_, found := slices.BinarySearch(units, unit)
		return !found
	})
}

// explained names the chunk if copying its untouched units fails.
type explained struct {
	io.WriterTo
	chunk *chunk
}

func (e explained) WriteTo(w io.Writer) (int64, error) {
	n, err := e.WriterTo.WriteTo(w)
	return n, e.chunk.explain(err)
}
