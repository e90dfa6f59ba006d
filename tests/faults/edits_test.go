package faults_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// withAndWithoutJournald runs a test beside one journald, and then with a new owner for each step.
func withAndWithoutJournald(t *testing.T, test func(*site, *process)) {
	t.Helper()
	for _, name := range []string{"journald", "alone"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			if name == "alone" {
				test(s, nil)
			} else {
				test(s, s.serve())
			}
		})
	}
}

// start gives a store version 1, which it returns.
func (s *site) start() contents {
	first := contents{"u": sequence(1, 8), "w": {9, 9}}
	s.do(create("u", layout(8, 4)), create("w", layout(2, 2)), write("u", 0, first["u"]...), write("w", 0, first["w"]...), compact)
	return first
}

// replace writes a plain key as zarr-python does: aside, and then by a rename.
func (s *site) replace(key string, data []byte) {
	name := s.plain(key)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(s.t, os.WriteFile(name+".partial", data, 0o644))
	require.NoError(s.t, os.Rename(name+".partial", name))
}

func (s *site) remove(key string) { require.NoError(s.t, os.RemoveAll(s.plain(key))) }

func (s *site) plainArray(name string, spec zarr.Spec, firstChunk ...int32) {
	documents, err := spec.Documents()
	require.NoError(s.t, err)
	s.replace(name+"/zarr.json", documents["zarr.json"])
	s.replace(name+"/c/0", bytesOf(firstChunk...))
}

func (s *site) metadata(name string) (document map[string]any) {
	data, err := os.ReadFile(s.plain(name + "/zarr.json"))
	require.NoError(s.t, err)
	require.NoError(s.t, json.Unmarshal(data, &document))
	return document
}

func (s *site) setField(name, field string, value any) {
	document := s.metadata(name)
	document[field] = value
	data, err := json.Marshal(document)
	require.NoError(s.t, err)
	s.replace(name+"/zarr.json", data)
}

// with returns contents in which some arrays differ, or are gone if they are nil.
func (c contents) with(changes contents) contents {
	all := maps.Clone(c)
	maps.Copy(all, changes)
	maps.DeleteFunc(all, func(_ string, cells []int32) bool { return cells == nil })
	return all
}

// outsideEdit is what another tool does to the store that [site.start] makes.
type outsideEdit struct {
	do     func(*site)
	edited contents
	// merged is what differs from that once a waiting write of u[1] = 100 is kept.
	merged contents
	// conflict is what `zj resolve` lists if that write is waiting.
	conflict string
	// inPlace says that the edit reaches version 1 through a hard link.
	inPlace bool
}

var (
	uAsWritten   = contents{"u": {1, 100, 3, 4, 5, 6, 7, 8}}
	outsideEdits = map[string]outsideEdit{
		"replace a chunk": {
			do:     func(s *site) { s.replace("u/c/0", bytesOf(11, 12, 13, 14)) },
			edited: contents{"u": {11, 12, 13, 14, 5, 6, 7, 8}}, merged: contents{"u": {11, 100, 13, 14, 5, 6, 7, 8}}, conflict: "u/c/0",
		},
		"replace another chunk": {
			do:     func(s *site) { s.replace("u/c/1", bytesOf(15, 16, 17, 18)) },
			edited: contents{"u": {1, 2, 3, 4, 15, 16, 17, 18}}, merged: contents{"u": {1, 100, 3, 4, 15, 16, 17, 18}},
		},
		"overwrite a chunk in place": {
			do:     func(s *site) { require.NoError(s.t, os.WriteFile(s.plain("u/c/0"), bytesOf(11, 12, 13, 14), 0o644)) },
			edited: contents{"u": {11, 12, 13, 14, 5, 6, 7, 8}}, merged: contents{"u": {11, 100, 13, 14, 5, 6, 7, 8}}, conflict: "u/c/0", inPlace: true,
		},
		"rename a chunk": {
			do:     func(s *site) { require.NoError(s.t, os.Rename(s.plain("u/c/1"), s.plain("u/c/0"))) },
			edited: contents{"u": {5, 6, 7, 8, 0, 0, 0, 0}}, merged: contents{"u": {5, 100, 7, 8, 0, 0, 0, 0}}, conflict: "u/c/0",
		},
		"delete a chunk": {
			do:     func(s *site) { s.remove("u/c/0") },
			edited: contents{"u": {0, 0, 0, 0, 5, 6, 7, 8}}, merged: contents{"u": {0, 100, 0, 0, 5, 6, 7, 8}}, conflict: "u/c/0",
		},
		"delete the array": {
			do:     func(s *site) { s.remove("u") },
			edited: contents{"u": nil}, merged: uAsWritten, conflict: "u/",
		},
		"rename the array": {
			do:     func(s *site) { require.NoError(s.t, os.Rename(s.plain("u"), s.plain("v"))) },
			edited: contents{"u": nil, "v": sequence(1, 8)}, merged: uAsWritten, conflict: "u/",
		},
		"recreate the array in another layout": {
			do:     func(s *site) { s.remove("u"); s.plainArray("u", layout(3, 2), 21, 22) },
			edited: contents{"u": {21, 22, 0}}, merged: uAsWritten, conflict: "u/",
		},
		"recreate the array in the same layout": {
			do:     func(s *site) { s.remove("u"); s.plainArray("u", layout(8, 4), 21, 22, 23, 24) },
			edited: contents{"u": {21, 22, 23, 24, 0, 0, 0, 0}}, merged: uAsWritten, conflict: "u/",
		},
		"grow the array": {
			do:     func(s *site) { s.setField("u", "shape", []int{10}) },
			edited: contents{"u": {1, 2, 3, 4, 5, 6, 7, 8, 0, 0}}, merged: contents{"u": {1, 100, 3, 4, 5, 6, 7, 8, 0, 0}},
		},
		"shrink the array": {
			do:     func(s *site) { s.setField("u", "shape", []int{4}); s.remove("u/c/1") },
			edited: contents{"u": {1, 2, 3, 4}}, merged: uAsWritten, conflict: "u/",
		},
		"add an array": {
			do:     func(s *site) { s.plainArray("v", layout(2, 2), 31, 32) },
			edited: contents{"v": {31, 32}}, merged: uAsWritten,
		},
	}
)

func TestOutsideEditsAreKeptOrReported(t *testing.T) {
	t.Parallel()
	for name, edit := range outsideEdits {
		situations := []string{"nothing waits", "writes"}
		if edit.conflict != "" {
			situations = append(situations, "edits")
		}
		for _, keep := range situations {
			t.Run(name+"/"+keep, func(t *testing.T) {
				t.Parallel()
				withAndWithoutJournald(t, func(s *site, _ *process) { edit.check(s, keep) })
			})
		}
	}
}

func (edit outsideEdit) check(s *site, keep string) {
	first := s.start()
	want := first.with(edit.edited)
	if keep != "nothing waits" {
		s.do(write("u", 1, 100), write("w", 0, 200))
	}
	edit.do(s)
	if keep != "nothing waits" && edit.conflict != "" {
		require.Contains(s.t, s.run("compact").fails(fault.Conflict), "zj resolve")
		requireContents(s.t, want, s.plainView(), "the plain view during the conflict")
		require.Equal(s.t, edit.conflict, strings.TrimSpace(s.run("zj resolve").succeeds()))
		s.run("zj resolve", "--keep", keep).succeeds()
	}
	if keep == "writes" {
		want = want.with(edit.merged)
	}
	if keep != "nothing waits" {
		want["w"] = []int32{200, 9}
	}

	// A later write to the edited chunk must build on it.
	if cells := want["u"]; cells != nil {
		s.do(write("u", 2, 300))
		want["u"] = append(append(cells[:2:2], 300), cells[3:]...)
	}
	requireContents(s.t, want, s.live(), "a live read")
	if old, err := s.tryPinned("1"); edit.inPlace {
		require.ErrorIs(s.t, err, fault.Damaged, "version 1 reads as %v", old)
		s.compactsTo(want)
		require.Contains(s.t, s.run("zj verify").fails(fault.Damaged), "in place")
		s.run("zj gc", "--keep=0").succeeds()
	} else {
		require.NoError(s.t, err)
		requireContents(s.t, first, old, "version 1")
	}
	s.endsWith(want)
}

func setAttribute(name, value string) step {
	return func(ctx context.Context, store *client.Store) error {
		return store.SetAttributes(ctx, "u", map[string]any{name: value})
	}
}

func TestOutsideAttributesAreKeptOrReported(t *testing.T) {
	t.Parallel()
	for keep, want := range map[string]map[string]any{"": {"theirs": "a", "ours": "b"}, "edits": {"theirs": "a"}, "writes": {"ours": "b"}} {
		t.Run("keep "+keep, func(t *testing.T) {
			t.Parallel()
			withAndWithoutJournald(t, func(s *site, _ *process) {
				cells := s.start()
				if keep != "" {
					s.do(setAttribute("ours", "b"))
				}
				s.setField("u", "attributes", map[string]any{"theirs": "a"})
				if keep == "" {
					s.do(setAttribute("ours", "b"))
				} else {
					require.Contains(s.t, s.run("compact").fails(fault.Conflict), "u/zarr.json")
					s.run("zj resolve", "--keep", keep).succeeds()
				}
				s.endsWith(cells)
				require.Equal(s.t, want, s.metadata("u")["attributes"])
			})
		})
	}
}

func TestACopiedOrMovedStoreWorks(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"cp -r", "cp -a", "mv"} {
		for _, waiting := range []bool{false, true} {
			t.Run(fmt.Sprint(command, "/waiting ", waiting), func(t *testing.T) {
				t.Parallel()
				withAndWithoutJournald(t, func(s *site, journald *process) {
					first := s.start()
					want := first
					if waiting {
						s.do(write("u", 1, 100))
						want = first.with(uAsWritten)
					}
					there := s.carry(s.t, strings.Fields(command)...)
					requireContents(s.t, first, there.pinned("1"), "version 1 before any owner")
					there.do(write("w", 1, 50))
					there.endsWith(want.with(contents{"w": {9, 50}}))
					requireContents(s.t, first, there.pinned("1"), "version 1")
					if command != "mv" {
						s.endsWith(want)
					} else if journald != nil {
						journald.fails(fault.Unavailable)
						require.Empty(s.t, files(s.t, filepath.Dir(s.path)), "journald wrote where the store was")
					}
				})
			})
		}
	}
}

func TestNothingComesBackAfterThePlainViewIsRemoved(t *testing.T) {
	t.Parallel()
	for _, waiting := range []bool{false, true} {
		t.Run(fmt.Sprint("waiting ", waiting), func(t *testing.T) {
			t.Parallel()
			withAndWithoutJournald(t, func(s *site, _ *process) {
				first := s.start()
				if waiting {
					s.do(write("u", 6, 100))
				}
				s.remove("")
				if waiting {
					require.ErrorIs(s.t, s.try(create("u", layout(8, 4))), fault.Conflict)
					s.run("zj resolve", "--keep", "edits").succeeds()
				}
				s.do(create("u", layout(8, 4)), write("u", 1, 42))
				s.endsWith(contents{"u": {0, 42, 0, 0, 0, 0, 0, 0}})
				requireContents(s.t, first, s.pinned("1"), "version 1")
			})
		})
	}
}

func TestAChunkCutShortKeepsItsWritesUntilItIsCovered(t *testing.T) {
	t.Parallel()
	withAndWithoutJournald(t, func(s *site, _ *process) {
		first := s.start()
		s.replace("u/c/0", bytesOf(1, 2, 3, 4)[:7])
		s.do(write("u", 1, 100), write("w", 0, 200))
		require.Contains(s.t, s.run("compact").fails(fault.Damaged), "u/c/0")
		require.Contains(s.t, s.run("zj status", "--json").succeeds(), `"waiting_writes":2`)
		s.do(write("u", 0, 40), write("u", 2, 42, 43))
		s.compactsTo(first.with(contents{"u": {40, 100, 42, 43, 5, 6, 7, 8}, "w": {200, 9}}))
	})
}
