package faults_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
)

const (
	segmentHeaderSize   = 4096
	segmentHeaderFields = 36
)

// What the store of newVictim holds. Each waiting write changes one cell.
var (
	victimVersions = map[string]contents{
		"1":     {"u": sequence(1, 8), "w": {9, 9}},
		"first": {"u": sequence(1, 8), "w": {9, 9}},
		"2":     {"u": {1, 2, 3, 4, 5, 60, 7, 8}, "w": {9, 9}},
	}
	victimWaiting = []int32{101, 102, 103}
	victimLive    = contents{"u": {101, 102, 103, 4, 5, 60, 7, 8}, "w": {9, 9}}
)

// newVictim returns a store with every kind of file, whose owner was killed.
func newVictim(t *testing.T) *site {
	s := newSite(t)
	journald := s.serve(shortLease)
	s.start()
	s.run("zj tag", "first").succeeds()
	s.do(write("u", 5, 60), compact)
	for i, value := range victimWaiting {
		s.do(write("u", i, value))
	}
	journald.kill()
	return s
}

// harm changes a file's bytes. Nil removes the file.
type harm func(rng *rand.Rand, data []byte, offset int) []byte

var harms = map[string]harm{
	"flip":   func(rng *rand.Rand, data []byte, offset int) []byte { data[offset] ^= 1 << rng.IntN(8); return data },
	"cut":    func(_ *rand.Rand, data []byte, offset int) []byte { return data[:offset] },
	"remove": func(*rand.Rand, []byte, int) []byte { return nil },
}

// damage keeps a file's links and time, as a failing disk would. It returns what restores the file.
func damage(t *testing.T, rng *rand.Rand, name string, do harm) (restore func()) {
	info, err := os.Stat(name)
	require.NoError(t, err)
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	put := func(data []byte) {
		require.NoError(t, os.WriteFile(name, data, info.Mode()))
		require.NoError(t, os.Chtimes(name, time.Time{}, info.ModTime()))
	}
	offset := rng.IntN(len(data))
	for isSegment(name) && offset >= segmentHeaderFields && offset < segmentHeaderSize {
		offset = rng.IntN(len(data)) // padding, or one of two marks that stand in for each other
	}
	if harmed := do(rng, slices.Clone(data), offset); harmed == nil {
		require.NoError(t, os.Remove(name))
	} else {
		put(harmed)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("damaged %s at byte %d of %d", name, offset, len(data))
		}
	})
	counts.damages.Add(1)
	return func() { put(data) }
}

func isSegment(name string) bool { return filepath.Ext(name) == ".log" }

// namesOf returns all paths of a file, since a chunk is in both folders.
func (s *site) namesOf(name string) (names []string) {
	file, err := os.Stat(name)
	require.NoError(s.t, err)
	for _, other := range files(s.t, filepath.Dir(s.path)) {
		if info, err := os.Stat(other); err == nil && os.SameFile(file, info) {
			names = append(names, other)
		}
	}
	return names
}

func requireNamed(t *testing.T, names []string, message string) {
	t.Helper()
	require.True(t, slices.ContainsFunc(names, func(name string) bool { return strings.Contains(message, name) }), "none of %v is named in: %s", names, message)
}

func TestDamageGivesTheRightDataOrNamesTheFile(t *testing.T) {
	t.Parallel()
	victim := newVictim(t)
	for _, kind := range []string{"format", "published", "manifests", "tables", "chunks", "tags", "log", "owner", "plain"} {
		folder := victim.journal(kind)
		if kind == "plain" {
			folder = victim.path
		}
		targets := slices.DeleteFunc(files(t, folder), func(name string) bool { return strings.Contains(name, "fence-") })
		require.NotEmpty(t, targets, kind)
		for how, do := range harms {
			if kind == "plain" && how != "flip" {
				continue // that is how another tool's edit looks
			}
			t.Run(kind+"/"+how, func(t *testing.T) {
				t.Parallel()
				repeat(t, share(1, 4)*min(len(targets), 2), func(t *testing.T, rng *rand.Rand) {
					// A cut through a hard link is an edit in place, so the copy that is cut has none.
					s := victim.carry(t, "cp", map[bool]string{true: "-pR", false: "-a"}[how == "cut"])
					name := strings.Replace(targets[rng.IntN(len(targets))], victim.path, s.path, 1)
					names := s.namesOf(name)
					checked := s.isChecked(names)
					restore := damage(t, rng, name, do)
					if kind == "owner" {
						s.serve(shortLease) // it cannot tell that the last owner is dead, and waits for a lease
					}
					s.checkDamage(kind, how, names, checked)
					if kind != "owner" {
						restore()
					}
					s.endsWith(victimLive)
				})
			})
		}
	}
}

func (s *site) checkDamage(kind, how string, names []string, checked bool) {
	felt := false
	check := func(what string, want, got contents, err error) {
		switch {
		case err == nil:
			requireContents(s.t, want, got, what)
		case how == "remove" && (kind == "tags" || kind == "format"):
			require.ErrorIs(s.t, err, fault.NotFound, what)
		default:
			requireNamed(s.t, names, err.Error())
			felt = true
		}
	}
	for version, want := range victimVersions {
		got, err := s.tryPinned(version)
		check("version "+version, want, got, err)
	}
	verify := s.run("zj verify")
	verify.Wait()
	got, err := s.tryLive()
	check("a live read", victimLive, got, err)

	switch {
	case kind == "format" && how == "remove":
		verify.fails(fault.NotFound) // it is no journal until an owner has written that again
	case verify.Wait().Code != 0:
		requireNamed(s.t, names, verify.Wait().Output())
	case felt:
		require.Fail(s.t, "a read fails, but zj verify finds nothing")
	case how != "remove" && !slices.Contains([]string{"owner", "format", "published"}, kind):
		// Those can be harmless, or are written anew by the next owner.
		require.False(s.t, checked, "zj verify finds nothing")
	}
}

// isChecked leaves out the one copy that nothing reads: metadata is read from its table.
func (s *site) isChecked(names []string) bool {
	if len(names) > 1 || !strings.HasPrefix(names[0], s.journal("chunks")) {
		return true
	}
	info, err := os.Stat(names[0])
	require.NoError(s.t, err)
	return info.Size() <= 16
}

func TestAVersionCollectedUnderItsReaderIsNotCalledDamaged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	err := s.pin("1", func(snapshot *client.Snapshot) error {
		_, err := readAll(t.Context(), snapshot.Tree)
		require.NoError(t, err)
		// The next version's tables have what it overwrote, and stay for as long as it is the newest.
		s.do(write("u", 0, 100), compact, write("u", 0, 200), compact)
		s.run("zj gc", "--keep=0").succeeds()
		_, err = readIn(t.Context(), snapshot, "u")
		return err
	})
	require.ErrorIs(t, err, fault.NotFound)
	require.ErrorContains(t, err, "collected")
}
