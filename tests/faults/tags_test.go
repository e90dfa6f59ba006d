package faults_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
)

func (s *site) overwriteInPlace(key string, cells ...int32) {
	require.NoError(s.t, os.WriteFile(s.plain(key), bytesOf(cells...), 0o644))
}

// sharesFiles reports whether a plain file is a hard link, as it is where there are no reflinks.
func (s *site) sharesFiles() bool {
	info, err := os.Stat(s.plain("u/c/0"))
	require.NoError(s.t, err)
	return info.Sys().(*syscall.Stat_t).Nlink > 1
}

func TestATagSurvivesOverwritesInPlace(t *testing.T) {
	t.Parallel()
	withAndWithoutJournald(t, func(s *site, _ *process) {
		first := s.start()
		s.run("zj tag", "good").succeeds()
		for range 2 { // a restore must not share the tag's files again
			s.overwriteInPlace("u/c/0", 11, 12, 13, 14)
			require.NotContains(s.t, s.run("compact").succeeds(), "only copy")
			s.run("zj restore", "good").succeeds()
			s.endsWith(first)
		}
	})
}

func TestACompactionNamesTheVersionsThatAnOverwriteHasDamaged(t *testing.T) {
	t.Parallel()
	withAndWithoutJournald(t, func(s *site, _ *process) {
		s.start()
		s.do(write("w", 0, 5), compact)
		s.run("zj tag", "shared", "--no-copy").succeeds()
		if !s.sharesFiles() {
			s.t.Skip("with reflinks, no version shares a file")
		}
		s.overwriteInPlace("u/c/0", 11, 12, 13, 14)
		require.Contains(s.t, s.run("compact").succeeds(), "only copy of chunks of versions 1-2")
		require.Contains(s.t, s.run("zj log").succeeds(), "u/c/0")
		require.Contains(s.t, s.run("zj tag", "late", "1").fails(fault.Damaged), "u/c/0")
	})
}

func TestCommandsAboutTheWholeStoreSeeOtherToolsEdits(t *testing.T) {
	t.Parallel()
	for name, look := range map[string]func(*site) contents{
		"compact": func(s *site) contents { s.run("compact").succeeds(); return s.pinned(client.Latest) },
		"status":  func(s *site) contents { s.run("zj status").succeeds(); return s.pinned(client.Latest) },
		"tag":     func(s *site) contents { s.run("zj tag", "now").succeeds(); return s.pinned("now") },
		"tag latest": func(s *site) contents {
			s.run("zj tag", "now", client.Latest).succeeds()
			return s.pinned("now")
		},
		"restore": func(s *site) contents { s.run("zj restore", "1").succeeds(); return s.pinned("2") },
		"export": func(s *site) contents {
			exported := newSite(s.t)
			s.run("zj export", exported.path).succeeds()
			return exported.live()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAndWithoutJournald(t, func(s *site, _ *process) {
				first, edit := s.start(), outsideEdits["replace another chunk"]
				edit.do(s)
				requireContents(s.t, first.with(edit.edited), look(s), name)
			})
		})
	}
}
