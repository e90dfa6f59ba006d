package manifest

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

func TestOfTwoCommittersOneWins(t *testing.T) {
	history, _ := newHistory(t)
	commit(t, history.Empty(), nil)
	var heads []*Snapshot
	for _, epoch := range []uint64{3, 2, 4} {
		head, err := asOwner(t, history.store, epoch).Head(t.Context())
		require.NoError(t, err)
		heads = append(heads, head)
	}
	commit(t, heads[0], nil)
	for _, loser := range heads[1:] {
		_, err := loser.Next("compact", "").Commit(t.Context())
		require.ErrorIs(t, err, fault.Unavailable)
	}
}

// Owners take over, fence and commit in any order, and none ever hears of another.
func TestNoCommitLandsBehindALaterOwnersFence(t *testing.T) {
	for seed := range uint64(50) {
		rng, ctx := rand.New(rand.NewPCG(seed, 0)), t.Context()
		reader, _ := newHistory(t)
		commit(t, reader.Empty(), nil)
		heads, messages, newestFenced := map[uint64]*Snapshot{}, []string{""}, uint64(0)
		for step := range 30 {
			epoch := 2 + rng.Uint64N(6)
			if heads[epoch] == nil {
				history := asOwner(t, reader.store, epoch)
				if err := history.FencePredecessors(ctx); err != nil {
					require.Less(t, epoch, newestFenced)
					require.ErrorIs(t, err, fault.Unavailable)
				} else if epoch > newestFenced { // any other learns from its claim that it is replaced
					newestFenced = epoch
					heads[epoch], err = history.Head(ctx)
					require.NoError(t, err)
				}
				continue
			}
			version, err := heads[epoch].Next("compact", fmt.Sprint(step)).Commit(ctx)
			if epoch < newestFenced {
				require.ErrorIs(t, err, fault.Unavailable)
				continue
			}
			require.NoError(t, err)
			heads[epoch], messages = version, append(messages, version.Message)
		}
		var logged []string
		for record, err := range reader.Log(ctx) {
			require.NoError(t, err)
			logged = append([]string{record.Message}, logged...)
		}
		require.Equal(t, messages, logged, "fences are no versions")
	}
}

func TestAVersionWithAnUnknownFeatureIsRefusedByName(t *testing.T) {
	history, _ := newHistory(t)
	draft := history.Empty().Next("adopt", "")
	draft.Features = []string{"time travel"}
	_, err := draft.Commit(t.Context())
	require.NoError(t, err)
	_, err = history.Head(t.Context())
	require.ErrorIs(t, err, fault.Unsupported)
	require.ErrorContains(t, err, "time travel")
}
