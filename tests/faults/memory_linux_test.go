package faults_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/internal/service/wire"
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
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", journald.PID()))
	require.NoError(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	_, err = fmt.Sscan(line, &peak)
	require.NoError(t, err)
	require.Less(t, peak>>10, 512, "journald's peak in MiB, with 1 GiB on its way")
	s.endsWith(contents{"u": cells})
}
