package faults_test

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// pausedLength is in enough chunks that a pause can land in each step of a compaction.
const pausedLength = 256

func TestAPausedOwnerAcknowledgesNothingAfterATakeover(t *testing.T) {
	t.Parallel()
	onEachSocket(t, wakeAfterATakeover)
}

func wakeAfterATakeover(t *testing.T, closeOther func(*site)) {
	s, ctx := newSite(t), t.Context()
	// Its heartbeat is too slow to warn it, which leaves the fence.
	old := s.serve("--lease=1h")
	s.do(create("u", layout(4, 4)), write("u", 0, 1))
	closeOther(s)
	service := s.dial()
	writes, err := service.WriteStream(ctx)
	require.NoError(t, err)
	_, err = service.Describe(ctx, &api.DescribeRequest{Path: "u"}) // leaves a connection for the read
	require.NoError(t, err)
	old.pause()
	s.endLease()
	s.serve()
	counts.takeovers.Add(1)
	s.do(write("u", 1, 2))

	// Both wait in its socket, so they are the first that it sees.
	require.NoError(t, writes.Send(frame("u", 0, -1, -1, -1, -1)))
	reads, err := service.Read(ctx, &api.ReadRequest{Array: &api.ArrayRef{Path: "u"}, Selections: []*api.Selection{selection(0, 4)}})
	require.NoError(t, err)
	old.Signal(syscall.SIGCONT)
	response, err := writes.Recv()
	require.Error(t, err, "it answered a write: %v", response)
	stale, err := reads.Recv()
	require.Error(t, err, "it answered a read: %v", stale)
	require.Contains(t, old.fails(fault.Unavailable), "taken over")
	s.endsWith(contents{"u": {1, 2, 0, 0}})
}

// endLease takes the store as a successor would once the lease is over, and leaves it again.
func (s *site) endLease() {
	files, err := storage.Open(s.t.Context(), s.path)
	require.NoError(s.t, err)
	defer files.Close()
	claim, err := owner.Claim(s.t.Context(), files, owner.Options{Force: true})
	require.NoError(s.t, err)
	require.NoError(s.t, claim.Release(s.t.Context()))
}

func TestAJournaldPausedInACompactionHarmsNothing(t *testing.T) {
	t.Parallel()
	repeat(t, share(6, 40), func(t *testing.T, rng *rand.Rand) {
		s := newPausedSite(t)
		old := s.serve(shortLease)
		_, err := s.dial().Compact(t.Context(), &api.CompactRequest{})
		require.NoError(t, err)
		s.overtake(rng, old)
	})
}

func TestACompactPausedPastItsLeaseHarmsNothing(t *testing.T) {
	t.Parallel()
	s := newPausedSite(t)
	s.overtake(random(t), s.run("compact"))
}

func newPausedSite(t *testing.T) *site {
	s := newSite(t)
	s.do(create("u", layout(pausedLength, 4)), write("u", 0, sequence(1000, pausedLength)...), compact, write("u", 0, sequence(2000, pausedLength)...))
	return s
}

// overtake pauses an owner while it merges, swaps or publishes, and wakes it once a successor has got on.
func (s *site) overtake(rng *rand.Rand, old *process) {
	folder, grown := "chunks", 1
	if rng.IntN(2) == 0 {
		folder, grown = "manifests", 2
	}
	await(s.t, "the compaction", func() bool { return len(s.entries(folder)) > grown || old.Ended() })
	nap(rng, 4*time.Millisecond)
	old.pause()
	successor := s.serve()
	counts.takeovers.Add(1)

	want := contents{"u": slices.Concat([]int32{2000}, sequence(3000, pausedLength-1))}
	s.do(write("u", 1, want["u"][1:]...))
	compacted := rng.IntN(3) > 0
	if compacted {
		s.do(compact)
	}
	plain, newest := s.plainView(), s.pinned(client.Latest)
	old.Signal(syscall.SIGCONT)
	require.Contains(s.t, []int{0, cli.ExitCode(fault.Unavailable)}, old.Wait().Code, old.Wait().Output())

	// A `compact` that finds itself replaced asks the successor.
	if compacted || old.Wait().Code != 0 {
		requireContents(s.t, plain, s.plainView(), "the plain view")
	}
	if compacted {
		requireContents(s.t, newest, s.pinned(client.Latest), "the newest version")
	}
	requireContents(s.t, want, s.live(), "a live read")
	requireContents(s.t, contents{"u": sequence(1000, pausedLength)}, s.pinned("1"), "the first version")
	s.endsWith(want)
	require.False(s.t, successor.Ended(), "the paused owner stopped its successor")
}
