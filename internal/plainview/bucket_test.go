package plainview

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
)

func TestNewETagsAreNeitherEditsNorAReasonToDownload(t *testing.T) {
	ctx, objects := t.Context(), simbucket.New(simbucket.Options{NewETags: true})
	b := newBench(t, objects.Open("data.zarr"), nil, nil)
	b.commit(files{"u/0": "first", "u/1": "second"})
	require.NoError(t, b.Publish(ctx, api.CompactRequest_RESOLUTION_UNSPECIFIED))

	objects.SetHook(func(request simbucket.Request) error {
		assert.False(t, request.Kind == simbucket.Get && strings.HasPrefix(request.Key, "data.zarr/"), request.Key)
		return nil
	})
	head := must(must(manifest.OpenAsOwner(ctx, objects.Open("data.zarr"), soleOwner{}))(t).Head(ctx))(t)
	successor := must(Open(ctx, func() *manifest.Snapshot { return head }, b.claim, nil))(t)
	assert.Empty(t, must(successor.findEdits(ctx, []string{""}))(t))
}
