package client

import (
	"context"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// scanPart is how much of a version Scan holds at a time, unless one chunk is larger.
const scanPart = 32 << 20

// Snapshot is one version of a store. A read gives that version's cells or an error, whatever has
// happened since. Writes are refused.
type Snapshot struct {
	*Tree
	version uint64
}

// At pins a version: a number, a tag or [Latest]. Writes that wait for a compaction are in none.
func (h *History) At(ctx context.Context, version string) (*Snapshot, error) {
	snapshot, err := h.load(ctx, version)
	if err != nil {
		return nil, err
	}
	view, err := merge.Pin(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	return &Snapshot{&Tree{source: pinned{view}}, snapshot.Version}, nil
}

// Version returns the version's number.
func (s *Snapshot) Version() uint64 { return s.version }

// pinned reads a version from its files.
type pinned struct{ view *merge.View }

func (p pinned) describe(_ context.Context, path string) (*api.DescribeResponse, error) {
	return p.view.Describe(path)
}

func (p pinned) document(_ context.Context, key string) (document, error) {
	data, found := p.view.Document(key)
	return document{data: data, found: found}, nil
}

func (p pinned) children(ctx context.Context, prefix string) (keys []string, _ error) {
	for key, err := range p.view.List(ctx, prefix, true) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (p pinned) missing(ctx context.Context, array *api.ArrayRef) ([]zarr.Region, error) {
	return p.view.Missing(ctx, array)
}

func (p pinned) readInto(ctx context.Context, array *api.ArrayRef, selection *api.Selection, dst *zarr.Block) error {
	return p.view.ReadInto(ctx, array, selection, dst)
}

func (p pinned) scan(ctx context.Context, array *api.ArrayRef, layout *api.DescribeResponse, region zarr.Region, visit visitor) error {
	itemSize := int(layout.ItemSize)
	for part := range region.Split(unitsOf(layout), max(scanPart/cellMemory(itemSize), zarr.Cells(layout.Unit))) {
		block := zarr.NewBlock(part.Count, itemSize)
		err := p.readInto(ctx, array, selectionOf(part.Region), block)
		if err == nil {
			err = visit(part.At, block)
		}
		block.Release()
		if err != nil {
			return err
		}
	}
	return nil
}
