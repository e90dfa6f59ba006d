package faults_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
)

const shortLease = "--lease=200ms"

func TestHistoryIsLinearizableThroughKillsAndPauses(t *testing.T) {
	t.Parallel()
	repeat(t, share(2, 20), func(t *testing.T, rng *rand.Rand) {
		w := &workload{site: newSite(t), collects: rng.IntN(2) == 0}
		w.createArrays()
		first := w.serve(shortLease)
		w.start(rng)
		first.kill()
		for kills := 1; kills < share(25, 50) && !t.Failed(); {
			if w.killAnOwner(rng) {
				kills++
			}
		}
		last := w.serve()
		want := w.finish()
		last.kill()
		w.endsWith(want)

		w.run("zj gc", "--keep=0").succeeds()
		require.LessOrEqual(t, len(files(t, w.journal("chunks"))), len(files(t, w.path)), "what killed owners left is never collected")
		w.endsWith(want)
	})
}

// killAnOwner starts journald or `compact`, and kills it as it claims, as it recovers, or at work.
func (w *workload) killAnOwner(rng *rand.Rand) bool {
	switch choice := rng.IntN(20); {
	case choice < 2:
		epochs := w.entries("stage")
		starting := w.run("journald", shortLease)
		await(w.t, "a claim", func() bool { return !slices.Equal(epochs, w.entries("stage")) || starting.Ended() })
		nap(rng, 15*time.Millisecond)
		return starting.kill()
	case choice < 7:
		alone := w.run("compact")
		w.awaitOwner(alone)
		nap(rng, 50*time.Millisecond)
		return alone.kill()
	}
	journald := w.serve(shortLease)
	w.awaitProgress(rng, journald)
	switch rng.IntN(12) {
	case 0:
		journald.pause()
		nap(rng, 50*time.Millisecond)
		journald.Signal(syscall.SIGCONT)
		w.awaitProgress(rng, journald)
	case 1:
		journald = w.replacePaused(rng, journald)
	case 2:
		journald.Signal(syscall.SIGTERM)
		nap(rng, 10*time.Millisecond)
	}
	return journald.kill()
}

// replacePaused has a successor write, read and perhaps compact, before the paused owner wakes.
func (w *workload) replacePaused(rng *rand.Rand, paused *process) *process {
	paused.pause()
	successor := w.serve(shortLease)
	counts.takeovers.Add(1)
	a, ctx := w.join(rng), w.t.Context()
	require.NoError(w.t, errors.Join(a.readLive(ctx), a.paint(ctx), a.appendRun(ctx)))
	if rng.IntN(2) == 0 {
		require.NoError(w.t, a.compactAndRead(ctx))
	}
	paused.Signal(syscall.SIGCONT)
	paused.fails(fault.Unavailable)
	w.awaitProgress(rng, successor)
	return successor
}

func (w *workload) awaitProgress(rng *rand.Rand, journald *process) {
	goal := w.length() + 1 + rng.IntN(25)
	await(w.t, "the clients to get on", func() bool { return w.length() >= goal || journald.Ended() || w.t.Failed() })
	nap(rng, 3*time.Millisecond)
}

// entries lists a folder of the journal.
func (s *site) entries(folder string) (names []string) {
	entries, err := os.ReadDir(s.journal(folder))
	if !errors.Is(err, os.ErrNotExist) {
		require.NoError(s.t, err)
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func Test256ClientsWriteThroughKills(t *testing.T) {
	t.Parallel()
	const clients = 256
	rounds, rng, ctx := share(4, 20), random(t), t.Context()
	w := &workload{site: newSite(t)}
	w.createArrays()
	w.do(create("cells", layout(int64(clients*rounds), 100)))
	journald := w.serve()
	actors := make([]*actor, clients)
	for i := range actors {
		actors[i] = w.join(rng)
	}
	var group errgroup.Group
	for i, a := range actors {
		group.Go(func() (err error) {
			for at := i; at < clients*rounds && err == nil; at += clients {
				err = errors.Join(writeIn(ctx, a.store, "cells", at, []int32{int32(at + 1)}), a.appendRun(ctx))
			}
			return err
		})
	}
	for kill := range rounds / 2 {
		await(t, "the clients to get on", func() bool {
			done := 0
			for range w.runs.Range {
				done++
			}
			return done > (kill+1)*clients
		})
		journald.kill()
		journald = w.serve()
	}
	require.NoError(t, group.Wait())
	want := w.finish()
	want["cells"] = sequence(1, clients*rounds)
	w.endsWith(want)
}

func TestOpenJobsOutliveKillsAndCompactions(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), t.Context()
	journald := s.serve()
	s.do(create("u", layout(8, 4)), create("w", layout(4, 4)))
	store := s.connect()
	inJob := func(name string, at int, values ...int32) *client.Job {
		job, err := store.Job(ctx, name)
		require.NoError(t, err)
		require.NoError(t, writeIn(ctx, job, "u", at, values))
		return job
	}
	for round := range 4 {
		inJob("kept", 2*round, int32(round+1), int32(round+1))
		inJob("dropped", round, -1)
		s.do(write("w", round, 7))
		journald.kill()
		if round%2 == 0 {
			s.run("compact").succeeds()
		}
		journald = s.serve()
		require.Equal(t, make([]int32, 8), s.live()["u"], "an open job shows")
	}
	want := contents{"u": {1, 1, 2, 2, 3, 3, 4, 9}, "w": {7, 7, 7, 7}}
	inside, err := readAll(ctx, inJob("kept", 7, 9).Tree)
	require.NoError(t, err)
	require.Equal(t, want, inside)

	journald.kill()
	s.run("zj job abort", "dropped").succeeds()
	s.run("zj job commit", "kept").succeeds()
	s.endsWith(want)
	s.run("zj job commit", "kept").fails(fault.NotFound)
}

func TestAKilledWorkerAndAKilledCompactorNeedNoRepair(t *testing.T) {
	const length, workerVariable = wire.FrameSize, "ZJ_TEST_WORKER"
	if path := os.Getenv(workerVariable); path != "" {
		dieMidWrite(&site{t: t, path: path}, length)
	}
	t.Parallel()
	s, sharded := newSite(t), layout(length, length/256)
	sharded.Shards, sharded.Compressor = []int64{length / 16}, "gzip"
	old := contents{"u": sequence(0, length)}
	s.do(create("u", sharded), write("u", 0, old["u"]...), compact)

	journald := s.serve()
	worker := launch(t, thisTest(t, workerVariable, s.path))
	require.Equal(t, -1, worker.Wait().Code, worker.Wait().Output())
	requireContents(t, old, s.live(), "a live read after half a write")
	want := contents{"u": sequence(5, length)}
	s.do(write("u", 0, want["u"]...))
	journald.kill()

	versions, batches := s.run("zj log").succeeds(), s.entries("chunks")
	compactor := s.run("compact")
	await(t, "the first new shard", func() bool { return !slices.Equal(batches, s.entries("chunks")) || compactor.Ended() })
	require.True(t, compactor.kill())
	require.Equal(t, versions, s.run("zj log").succeeds(), "the kill came after the swap")
	requireContents(t, old, s.pinned(client.Latest), "the old version")
	requireContents(t, old, s.plainView(), "the old plain view")
	s.endsWith(want)
	requireContents(t, old, s.pinned("1"), "the old version")
}

// dieMidWrite kills this process once the log holds a frame of its write, and before the last one.
func dieMidWrite(s *site, length int) {
	s.do(func(ctx context.Context, store *client.Store) error {
		u, err := client.OpenArray[int32](ctx, store, "u")
		require.NoError(s.t, err)
		_, err = store.Apply(ctx, client.Stream(func(yield func(client.Op, error) bool) {
			yield(u.Put(span(1, length-1), slices.Repeat([]int32{-1}, length-1)), nil)
			await(s.t, "a frame in the log", func() bool {
				status, err := store.Status(ctx)
				return err == nil && status.LogBytes > wire.FrameSize
			})
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}))
		return err
	})
}

// As under a scheduler that gives each job its own temporary folder, only the owner's record leads to them.
func TestASuccessorRemovesAKilledOwnersSockets(t *testing.T) {
	s := newSite(t)
	elsewhere, err := os.MkdirTemp("/tmp", "zj") // short enough for a socket
	require.NoError(t, err)
	defer os.RemoveAll(elsewhere)
	killed := s.serve()
	folder := filepath.Dir(s.owner().Socket)
	killed.kill()
	require.DirExists(t, folder)
	t.Setenv("TMPDIR", elsewhere)
	s.serve()
	s.dial() // returns once it serves, and so has tidied up
	require.NoDirExists(t, folder)
}
