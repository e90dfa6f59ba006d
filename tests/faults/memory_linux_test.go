package faults_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

func TestMemoryDoesNotFollowWhatClientsSendAtOnce(t *testing.T) { onEachSocket(t, sendAllAtOnce) }

func sendAllAtOnce(t *testing.T, closeOther func(*site)) {
	const clients, length = 256, wire.FrameSize / 4
	s, spec := newSite(t), layout(length, length/4)
	spec.Compressor = "zstd"
	journald := s.serve("--max-journal-size=256MiB")
	closeOther(s)
	s.do(create("u", spec))
	cells, begin := slices.Repeat([]int32{7}, length), make(chan struct{})
	var group errgroup.Group
	for range clients {
		store := s.connect()
		group.Go(func() error {
			<-begin
			return writeIn(t.Context(), store, "u", 0, cells)
		})
	}
	close(begin)
	require.NoError(t, group.Wait())
	require.Less(t, peakMiB(t, journald), 512.0, "with 1 GiB on its way")
	s.endsWith(contents{"u": cells})
}

func TestMemoryDoesNotFollowTheWritersOfLargeChunks(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends 2 GiB")
	}
	const writers, length = 32, 16 * mebibyte
	t.Setenv("GOMAXPROCS", "2")
	s, spec := newSite(t), layout(length, length)
	spec.Compressor = "zstd"
	journald := s.serve()
	s.do(create("u", spec))
	cells := slices.Repeat([]int32{7}, length)
	whole := frame("u", 0, cells...)
	var group errgroup.Group
	for range writers {
		_, pipe := s.beginWrite()
		request, response := frame("u", 0), &api.WriteResponse{}
		request.Ops, request.Data = whole.Ops, whole.Data
		group.Go(func() error {
			return errors.Join(pipe.WriteMessage(request), pipe.Flush(), pipe.ReadMessage(response), response.GetOutcome().Err())
		})
	}
	require.NoError(t, group.Wait())
	require.Less(t, peakMiB(t, journald), 1024.0, "with 32 chunks of 64 MiB on their way")
	s.endsWith(contents{"u": cells})
}

func TestMemoryDoesNotFollowTheNumberOfChunks(t *testing.T) {
	if testing.Short() || os.Getenv("FULL") != "1" {
		t.Skip("it mounts 4 GiB of memory, to spare the disk a million files")
	}
	if !hasOwnMounts(t) {
		return
	}
	fewCommit, fewCopy := peaksWith(t, 30_000)
	manyCommit, manyCopy := peaksWith(t, 300_000)
	t.Logf("commit: %.0f and %.0f MiB; copy: %.0f and %.0f MiB", fewCommit, manyCommit, fewCopy, manyCopy)
	require.Less(t, manyCommit, 1.5*fewCommit, "to commit")
	require.Less(t, manyCopy, 1.5*fewCopy, "to start after cp -r")
}

// peaksWith returns the MiB that journald takes to commit so many chunks, and to take over a copy of them.
func peaksWith(t *testing.T, chunks int) (toCommit, toTakeCopy float64) {
	s, copied := newSite(t), newSite(t)
	for _, place := range []*site{s, copied} {
		mountMemory(t, filepath.Dir(place.path), "nr_inodes=0")
	}
	journald, cells := s.serve(), slices.Repeat([]int32{7}, chunks)
	s.do(create("u", layout(int64(chunks), 1)), write("u", 0, cells...))
	s.run("compact").succeeds()
	toCommit = peakMiB(t, journald)
	journald.End(syscall.SIGTERM)

	s.carryTo(copied, "cp", "-r")
	journald = copied.serve()
	copied.run("compact").succeeds() // It finds each file's stamp changed.
	toTakeCopy = peakMiB(t, journald)
	requireContents(t, contents{"u": cells}, copied.live(), "the copy")
	return toCommit, toTakeCopy
}

func peakMiB(t *testing.T, of *process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", of.PID()))
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(line, &kibibytes)
	require.NoError(t, err)
	return kibibytes / 1024
}
