package plainview

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// soleOwner is the claim of a process that nobody replaces.
type soleOwner struct{ publisher storage.Publisher }

func (soleOwner) Epoch() uint64                  { return 1 }
func (soleOwner) CheckFence() error              { return nil }
func (soleOwner) Confirm(context.Context) error  { return nil }
func (o soleOwner) Publisher() storage.Publisher { return o.publisher }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// files are a store's keys with their contents.
type files = map[string]string

// bench is a keeper without a journal. put is how another tool writes a key, or removes it if data is empty.
type bench struct {
	*Keeper
	t      *testing.T
	newest *manifest.Snapshot
	put    func(key, data string)
}

func onEachMedium(t *testing.T, test func(t *testing.T, open func() *bench)) {
	for name, options := range map[string]simfs.Options{"hard links": {}, "no links": {NoHardLinks: true}, "reflinks": {Reflinks: true}} {
		t.Run(name, func(t *testing.T) {
			test(t, func() *bench {
				disk := simfs.New(options)
				return newBench(t, must(storage.OpenFolder(disk, "/data.zarr"))(t), disk, func(key, data string) {
					name := "/data.zarr/" + key
					if data == "" {
						require.NoError(t, vfs.RemoveAll(disk, name))
						return
					}
					require.NoError(t, vfs.MkdirAll(disk, path.Dir(name), 0o755))
					file := must(disk.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644))(t) // in place
					must(file.WriteAt([]byte(data), 0))(t)
					require.NoError(t, file.Close())
				})
			})
		})
	}
	for name, options := range map[string]simbucket.Options{"bucket": {}, "new ETags": {NewETags: true}} {
		t.Run(name, func(t *testing.T) {
			test(t, func() *bench {
				objects := simbucket.New(options)
				return newBench(t, objects.Open("data.zarr"), nil, func(key, data string) {
					if data == "" {
						objects.RemoveAll("data.zarr/" + key)
					} else {
						objects.Write("data.zarr/"+key, []byte(data))
					}
				})
			})
		})
	}
}

func newBench(t *testing.T, store storage.Store, disk vfs.FS, put func(key, data string)) *bench {
	ctx, b := t.Context(), &bench{t: t, put: put}
	require.NoError(t, Prepare(ctx, store, disk))
	claim := soleOwner{must(store.Stage(ctx, "stage"))(t)}
	b.newest = must(must(manifest.OpenAsOwner(ctx, store, claim))(t).Empty().Next("adopt", "").Commit(ctx))(t)
	b.Keeper = must(Open(ctx, func() *manifest.Snapshot { return b.newest }, claim, disk))(t)
	return b
}

// commit makes a version in which some keys differ. It does not publish it.
func (b *bench) commit(changes files) {
	ctx, draft := b.t.Context(), b.newest.Next("compact", "")
	for key, data := range changes {
		var entry *stored.Entry
		if data != "" {
			entry = &stored.Entry{Object: must(b.history.PutObject(ctx, strings.NewReader(data)))(b.t)}
			if manifest.IsDocument(key) {
				entry.Document = []byte(data)
			}
		}
		require.NoError(b.t, draft.SetEntry(ctx, key, must(b.newest.Entry(ctx, key))(b.t), entry))
	}
	b.newest = must(draft.Commit(ctx))(b.t)
}

func (b *bench) publish(changes files) {
	b.commit(changes)
	require.NoError(b.t, b.Publish(b.t.Context(), api.CompactRequest_RESOLUTION_UNSPECIFIED))
}

// takeIn makes a version of the edits, if there are any, and returns their keys.
func (b *bench) takeIn() (keys []string) {
	ctx := b.t.Context()
	found := must(b.Find(ctx, ""))(b.t)
	require.NoError(b.t, found.Judge(ctx, must(merge.Pin(ctx, b.newest))(b.t), false))
	for _, e := range found.clean {
		keys = append(keys, e.key)
	}
	if found.HasClean() {
		draft := b.newest.Next("edits", "")
		require.NoError(b.t, found.RecordClean(ctx, draft))
		b.newest = must(draft.Commit(ctx))(b.t)
		require.NoError(b.t, b.SetPublished(ctx, b.newest))
	}
	return keys
}

func (b *bench) plainFiles() files {
	all := files{}
	for info, err := range b.store.Plain().List(b.t.Context(), "") {
		all[info.Key] = string(must(b.store.Plain().ReadAll(b.t.Context(), must(info, err)(b.t).Key))(b.t))
	}
	return all
}

func (b *bench) filesOf(version *manifest.Snapshot) files {
	all := files{}
	for row, err := range version.Entries(b.t.Context(), "") {
		var data strings.Builder
		require.NoError(b.t, version.UseObject(b.t.Context(), row.Key, must(row, err)(b.t).Value.Object, func(contents io.WriterTo) error {
			_, err := contents.WriteTo(&data)
			return err
		}))
		all[row.Key] = data.String()
	}
	return all
}

func TestOnlyOtherContentsAreEditsAndSeparatedVersionsSurviveThem(t *testing.T) {
	onEachMedium(t, func(t *testing.T, open func() *bench) {
		for seed := range uint64(10) {
			b, rng, model := open(), rand.New(rand.NewPCG(seed, 0)), files{}
			separated := map[*manifest.Snapshot]files{}
			for range 30 {
				changes, differing := files{}, []string(nil)
				for range rng.IntN(4) {
					changes[fmt.Sprint(rng.IntN(2), "/", rng.IntN(3))] = []string{"", "aa", "bb", "ccc"}[rng.IntN(4)]
				}
				for _, key := range slices.Sorted(maps.Keys(changes)) {
					if model[key] != changes[key] {
						differing = append(differing, key)
					}
				}
				maps.Copy(model, changes)
				maps.DeleteFunc(model, func(_, data string) bool { return data == "" })
				if rng.IntN(2) == 0 {
					b.publish(changes)
					differing = nil
				} else {
					for key, data := range changes {
						b.put(key, data)
					}
				}
				suspected := must(b.EditedPaths(t.Context(), nil, nil, []string{""}))(t)
				require.Equal(t, len(differing) > 0, len(suspected) > 0)
				require.Equal(t, differing, b.takeIn())
				require.Equal(t, model, b.plainFiles())
				require.Equal(t, model, b.filesOf(b.newest))
				if rng.IntN(5) == 0 {
					require.NoError(t, b.Separate(t.Context(), b.newest, func(int64) {}))
					separated[b.newest] = maps.Clone(model)
				}
			}
			for version, want := range separated {
				require.Equal(t, want, b.filesOf(version))
			}
		}
	})
}

func TestAnEditBetweenACommitAndItsPublishingIsKeptUntilASideIsChosen(t *testing.T) {
	onEachMedium(t, func(t *testing.T, open func() *bench) {
		for keep, want := range map[api.CompactRequest_Resolution]string{
			api.CompactRequest_RESOLUTION_KEEP_WRITES: "ours", api.CompactRequest_RESOLUTION_KEEP_EDITS: "theirs",
		} {
			b := open()
			b.publish(files{"a": "first", "b": "first"})
			b.commit(files{"a": "ours", "b": "ours"})
			b.put("a", "theirs")
			require.ErrorIs(t, b.Publish(t.Context(), api.CompactRequest_RESOLUTION_UNSPECIFIED), fault.Conflict)
			require.Equal(t, []string{"a"}, b.Conflicts())
			require.Equal(t, files{"a": "theirs", "b": "ours"}, b.plainFiles())
			require.NoError(t, b.Publish(t.Context(), keep))
			require.Equal(t, files{"a": want, "b": "ours"}, b.plainFiles())
			require.True(t, b.IsCurrent())
		}
	})
}

func TestTheVersionsThatLoseAChunkAreNamed(t *testing.T) {
	onEachMedium(t, func(t *testing.T, open func() *bench) {
		b := open()
		b.publish(files{"other": "1"})
		b.put("chunk", "adopted")
		b.takeIn()
		b.publish(files{"other": "2"})
		holder := b.newest
		b.put("chunk", "ADOPTED")
		b.takeIn()
		_, err := holder.CheckObject(t.Context(), "chunk", must(holder.Entry(t.Context(), "chunk"))(t).Object, false)
		if err == nil {
			require.Contains(t, t.Name(), "reflinks")
			require.Empty(t, b.TakeLosses())
			return
		}
		require.Equal(t, []uint64{2, 3}, b.TakeLosses())
		require.Contains(t, b.newest.Message, "chunk (1 chunk in all), in versions 2-3")
	})
}

func TestConsolidatedMetadataIsOutdatedByEditsBelowIt(t *testing.T) {
	const group = `{"zarr_format": 2}`
	for name, c := range map[string]struct {
		edits    files
		outdated []string
	}{
		"a new group":              {files{"h/.zgroup": group}, []string{".zmetadata"}},
		"a removed group":          {files{"g/.zgroup": ""}, []string{".zmetadata"}},
		"a chunk":                  {files{"g/0": "data"}, nil},
		"consolidated by the tool": {files{"h/.zgroup": group, ".zmetadata": `{"metadata": {}}`}, nil},
	} {
		onEachMedium(t, func(t *testing.T, open func() *bench) {
			b := open()
			b.publish(files{".zgroup": group, ".zmetadata": "{}", "g/.zgroup": group})
			for key, data := range c.edits {
				b.put(key, data)
			}
			b.takeIn()
			require.Equal(t, c.outdated, b.newest.OutdatedDocuments, name)
		})
	}
}
