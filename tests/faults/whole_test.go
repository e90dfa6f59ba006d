package faults_test

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
)

// A write of largeWrite cells takes several frames, and its chunks are large enough to skip the log.
const (
	largeWrite = 3 * wire.FrameSize / 4
	largeChunk = largeWrite / 12
)

func TestLargeAlignedWritesStayWholeThroughKills(t *testing.T) {
	t.Parallel()
	s, ctx, rng := newSite(t), t.Context(), random(t)
	s.do(create("u", layout(largeWrite, largeChunk)), write("u", 0, sequence(0, largeWrite)...))
	require.GreaterOrEqual(t, len(files(t, s.journal("chunks"))), largeWrite/largeChunk, "the chunks went into the log")
	journald := s.serve()
	writer, reader := s.connect(), s.connect()
	var acknowledged atomic.Int32
	// The writer goes on only while a kill is awaited. Beside a verification, it would fill the disk with versions.
	turns := make(chan struct{}, 1)
	var group errgroup.Group
	group.Go(func() error {
		for range turns {
			round := acknowledged.Load() + 1
			if err := writeIn(ctx, writer, "u", 0, sequence(round, largeWrite)); err != nil {
				return err
			}
			acknowledged.Store(round)
		}
		return nil
	})
	for kill := range share(4, 30) {
		wanted := s.countObjects() + 1 + rng.IntN(largeWrite/largeChunk*3/2)
		await(t, "some new objects", func() bool {
			if len(turns) == 0 {
				turns <- struct{}{}
			}
			return s.countObjects() >= wanted
		})
		journald.kill()
		least := acknowledged.Load()
		if kill%2 == 1 {
			s.run("zj verify").succeeds()
			s.run("zj gc").succeeds()
		}
		journald = s.serve()
		cells, err := readIn(ctx, reader, "u")
		require.NoError(t, err)
		require.GreaterOrEqual(t, cells[0], least, "an acknowledged write is lost")
		requireContents(t, contents{"u": sequence(cells[0], largeWrite)}, contents{"u": cells}, "a read after a kill")
	}
	close(turns)
	require.NoError(t, group.Wait())
	journald.kill()
	want := contents{"u": sequence(acknowledged.Load(), largeWrite)}
	s.carry(t, "cp", "-r").endsWith(want)
	s.endsWith(want)
}

func (s *site) countObjects() (count int) {
	for _, folder := range s.entries("chunks") {
		count += len(s.entries("chunks/" + folder))
	}
	return count
}

func TestSalvageGivesUpAWriteWhoseObjectIsLost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.do(create("u", layout(largeWrite, largeChunk)), compact, write("u", 0, sequence(1, largeWrite)...))
	before := files(t, s.journal("chunks"))
	s.do(write("u", 0, sequence(2, largeWrite)...))
	lost := slices.DeleteFunc(files(t, s.journal("chunks")), func(name string) bool { return slices.Contains(before, name) })[0]
	require.NoError(t, os.Remove(lost))

	require.ErrorIs(t, s.try(func(ctx context.Context, store *client.Store) error {
		_, err := readIn(ctx, store, "u")
		return err
	}), fault.Damaged)
	refusal := s.run("compact").fails(fault.Damaged)
	require.Contains(t, refusal, lost)
	require.Contains(t, refusal, "--salvage-log")
	s.serve("--salvage-log")
	s.endsWith(contents{"u": sequence(1, largeWrite)})
}
