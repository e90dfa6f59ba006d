package manifest

import (
	"context"

	"google.golang.org/protobuf/proto"
)

// Preview returns what the draft holds so far, as a version that is not committed. Nothing else may use the draft meanwhile.
func (d *Draft) Preview(ctx context.Context) (*Snapshot, error) {
	if err := d.applyEdits(ctx); err != nil {
		return nil, err
	}
	if err := d.pack.flush(ctx); err != nil {
		return nil, err
	}
	return &Snapshot{Manifest: proto.CloneOf(d.Manifest), history: d.pack.base.history}, nil
}
