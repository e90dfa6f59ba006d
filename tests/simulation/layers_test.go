package simulation

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// liveFiles returns what a plain store would hold, as far as the live view's listing and keys tell.
func (r *run) liveFiles() map[string][]byte {
	view, err := r.owner.Journal().View()
	require.NoError(r.t, err)
	defer view.Close()
	files := map[string][]byte{}
	for key, err := range view.List(ctx, "", false) {
		require.NoError(r.t, err)
		value, err := view.Open(ctx, key)
		if require.NoError(r.t, err); value != nil {
			var contents bytes.Buffer
			_, err = value.WriteTo(&contents)
			require.NoError(r.t, errors.Join(err, value.Close()))
			files[key] = contents.Bytes()
		}
	}
	return files
}

func (r *run) compactInParts() {
	_, err := r.owner.Compact(ctx, &api.CompactRequest{Phase: api.CompactRequest_PHASE_PLAN}, nil)
	require.NoError(r.t, err)
	_, err = compactor.RunPart(ctx, r.owner.store, r.place.disk, 0, 1)
	require.NoError(r.t, err)
	r.do(r.writeAction(0, r.model)) // It may shift what the part has built.
	result, err := r.owner.Compact(ctx, &api.CompactRequest{Phase: api.CompactRequest_PHASE_COMMIT}, nil)
	require.NoError(r.t, err)
	r.remember(result.Version)
}

// Many moves and shifts wait at once, and every version is kept through collections, which lend what they can.
func TestManyLayersAgreeWithModel(t *testing.T) {
	eachSeed(t, 12, 200, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		r.rearranges = true
		for round := range 5 {
			for range []int{25, 2, 25, 1, 10}[round] {
				r.do(r.writeAction(0, r.model))
				r.checkLive()
			}
			r.stop()
			if r.do(r.unchanging(func(*run) error { return nil })); round == 2 {
				r.compactInParts()
			}
			live := r.liveFiles()
			r.do(r.compactAction())
			plain, err := plainFiles(r.owner.store)
			require.NoError(t, err)
			require.ElementsMatch(t, slices.Collect(maps.Keys(plain)), slices.Collect(maps.Keys(live)))
			_, err = r.owner.Collect(ctx, &api.CollectRequest{KeepSeconds: math.MaxInt32})
			require.NoError(t, err)
		}
		r.checkAll()
	})
}
