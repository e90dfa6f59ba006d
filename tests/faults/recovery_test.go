package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
)

func TestSalvageKeepsTheWritesBeforeTheDamage(t *testing.T) {
	t.Parallel()
	victim := newVictim(t)
	for how, do := range harms {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			repeat(t, share(2, 12), func(t *testing.T, rng *rand.Rand) {
				s := victim.carry(t, "cp", "-a")
				segments := slices.DeleteFunc(files(t, s.journal("log")), func(name string) bool { return !isSegment(name) })
				require.Len(t, segments, 1)
				damage(t, rng, segments[0], do)
				refusal := s.run("compact").fails(fault.Damaged)
				require.Contains(t, refusal, segments[0])
				require.Contains(t, refusal, "--salvage-log")

				journald := s.serve("--salvage-log")
				left := s.live()
				want := victimVersions["2"].with(contents{"u": slices.Clone(victimVersions["2"]["u"])})
				for i := 0; i < len(victimWaiting)-1 && left["u"][i] == victimWaiting[i]; i++ {
					want["u"][i] = victimWaiting[i]
				}
				requireContents(t, want, left, "what is left")
				s.do(write("w", 0, 77))
				journald.kill()
				require.Contains(t, journald.Wait().Output(), segments[0], "it does not say what it gave up")
				s.endsWith(want.with(contents{"w": {77, 9}}))
			})
		})
	}
}

func TestSalvageGivesUpNoMoreThanItMust(t *testing.T) {
	t.Parallel()
	s := newVictim(t)
	segments, err := filepath.Glob(s.journal("log/*.log"))
	require.NoError(t, err)
	damage(t, random(t), segments[0], func(_ *rand.Rand, data []byte, _ int) []byte { return data[:len(data)-1] })
	s.serve("--salvage-log")
	s.endsWith(victimLive.with(contents{"u": {101, 102, 3, 4, 5, 60, 7, 8}}))
}

func TestSalvageGivesUpADamagedJobForGood(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	journald := s.serve()
	first := s.start()
	job, err := s.connect().Job(t.Context(), "doomed")
	require.NoError(t, err)
	require.NoError(t, writeIn(t.Context(), job, "u", 0, []int32{-1}))
	s.do(write("w", 0, 77), compact)
	journald.kill()
	segments, err := filepath.Glob(s.journal("log/*.log"))
	require.NoError(t, err)
	damage(t, random(t), segments[0], harms["remove"])
	require.Contains(t, s.run("compact").fails(fault.Damaged), segments[0])

	journald = s.serve("--salvage-log")
	s.run("zj job commit", "doomed").fails(fault.NotFound)
	journald.Signal(syscall.SIGTERM)
	journald.succeeds()
	s.endsWith(first.with(contents{"w": {77, 9}}))
}

// TestRecoveryWithoutABackup follows the table in docs/recovery.md.
func TestRecoveryWithoutABackup(t *testing.T) {
	t.Parallel()
	victim := newVictim(t)
	collect := func(s *site) {
		s.do(compact, func(ctx context.Context, store *client.Store) error { return store.Untag(ctx, "first") })
		s.run("zj gc", "--keep=0").succeeds()
	}
	for key, test := range map[string]struct {
		recover func(*site)
		want    contents
	}{
		".journal/format": {func(s *site) {
			require.NoError(s.t, os.WriteFile(s.journal("format"), []byte("zarrjournal format 1\n"), 0o644))
		}, victimLive},
		".journal/published":                     {func(s *site) { s.run("zj status").succeeds() }, victimLive},
		fmt.Sprintf(".journal/tags/%x", "first"): {func(s *site) { s.run("zj tag", "first", "--delete").succeeds() }, victimLive},
		"/u/c/0":                                 {func(s *site) { s.do(write("u", 0, 101, 102, 103, 4)); collect(s) }, victimLive},
		".journal/manifests/2/record":            {func(s *site) { require.NoError(s.t, os.RemoveAll(s.journal(""))) }, victimVersions["2"]},
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			s := victim.carry(t, "cp", "-a")
			damage(t, random(t), s.path+key, func(_ *rand.Rand, data []byte, _ int) []byte { data[0]++; return data })
			test.recover(s)
			s.endsWith(test.want)
		})
	}
}
