package manifest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func newHistory(t testing.TB) (*History, *simfs.FS) {
	disk := simfs.New(simfs.Options{})
	store, err := storage.OpenFolder(disk, "/data.zarr")
	require.NoError(t, err)
	require.NoError(t, store.Init(t.Context()))
	require.NoError(t, WriteFormat(t.Context(), store))
	return asOwner(t, store, 1), disk
}

// unaware is the claim of an owner that never hears of a takeover.
type unaware uint64

func (epoch unaware) Epoch() uint64           { return uint64(epoch) }
func (unaware) Confirm(context.Context) error { return nil }

func asOwner(t testing.TB, store storage.Store, epoch uint64) *History {
	history, err := OpenAsOwner(t.Context(), store, unaware(epoch))
	require.NoError(t, err)
	return history
}

// commit stores each value as a document field of an entry. An empty value removes the key.
func commit(t testing.TB, base *Snapshot, values map[string]string) *Snapshot {
	draft := base.Next("compact", "")
	for key, value := range values {
		var entry *stored.Entry
		if value != "" {
			entry = &stored.Entry{Document: []byte(value)}
		}
		require.NoError(t, draft.SetEntry(t.Context(), key, nil, entry))
	}
	version, err := draft.Commit(t.Context())
	require.NoError(t, err)
	return version
}

func TestTablesAgreeWithMaps(t *testing.T) {
	for seed := range uint64(4) {
		rng, ctx := rand.New(rand.NewPCG(seed, 0)), t.Context()
		history, _ := newHistory(t)
		version, model := history.Empty(), map[string]string{}
		// Long keys make the trees deep.
		randomKey := func() string { return fmt.Sprint(rng.IntN(3000), strings.Repeat("/k", 400)) }
		for range 12 {
			edits, removals := map[string]string{}, rng.IntN(4)
			for range 1 << rng.IntN(14) {
				if edits[randomKey()] = ""; rng.IntN(3) >= removals {
					edits[randomKey()] = fmt.Sprint(rng.Int(), strings.Repeat("v", rng.IntN(200)/199*pageSize))
				}
			}
			before, old := version, maps.Clone(model)
			version = commit(t, version, edits)
			maps.Copy(model, edits)
			maps.DeleteFunc(model, func(_, value string) bool { return value == "" })

			prefix, from, scanned := fmt.Sprint(rng.IntN(30))[:rng.IntN(2)], randomKey(), []string(nil)
			for row, err := range version.ObjectTable().Scan(ctx, prefix, from) {
				require.NoError(t, err)
				require.Equal(t, model[row.Key], string(row.Value.Document))
				scanned = append(scanned, row.Key)
			}
			wanted := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return key < from || !strings.HasPrefix(key, prefix) })
			require.True(t, slices.Equal(wanted, scanned))

			for change, err := range Changes(ctx, before, version) {
				require.NoError(t, err)
				require.Equal(t, old[change.Key], string(change.Old.GetDocument()))
				require.NotEqual(t, old[change.Key], model[change.Key])
				if old[change.Key] = string(change.New.GetDocument()); change.New == nil {
					delete(old, change.Key)
				}
			}
			require.True(t, maps.Equal(model, old), "the changes lead from one version to the other")

			for range 50 {
				key := randomKey()
				entry, err := version.Entry(ctx, key)
				require.NoError(t, err)
				require.Equal(t, model[key], string(entry.GetDocument()))
			}
		}
	}
}

func TestOneKeyCostsAFewPages(t *testing.T) {
	history, disk := newHistory(t)
	values := map[string]string{}
	for i := range 100_000 {
		values[fmt.Sprint("a/c/", i)] = strings.Repeat("x", 50)
	}
	large := commit(t, history.Empty(), values)
	next := commit(t, large, map[string]string{"a/c/777": "changed"})
	pack, err := history.store.Journal().Stat(t.Context(), tableKey(next.Objects.File))
	require.NoError(t, err)
	assert.Less(t, pack.Size, int64(4*pageSize))

	history.pages.Purge()
	reads := 0
	disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.Read {
			reads++
		}
		return nil
	})
	for change, err := range Changes(t.Context(), large, next) {
		require.NoError(t, err)
		assert.Equal(t, "a/c/777", change.Key)
	}
	assert.LessOrEqual(t, reads, 8)
}

func TestEveryRangeOfAnObjectIsChecked(t *testing.T) {
	history, _ := newHistory(t)
	ctx, rng, data := t.Context(), rand.New(rand.NewPCG(1, 2)), make([]byte, 3*checksumBlock+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	object, err := history.PutObject(ctx, bytes.NewReader(data))
	require.NoError(t, err)
	damaged := slices.Clone(data)
	damaged[checksumBlock+5] ^= 1
	require.NoError(t, history.store.Replace(ctx, ObjectKey(object), damaged, storage.Readers))

	reader, err := history.Empty().OpenObject(ctx, "key", object)
	require.NoError(t, err)
	defer reader.Close()
	for range 200 {
		start := rng.IntN(len(data))
		end := start + 1 + rng.IntN(len(data)-start)
		got, err := io.ReadAll(io.NewSectionReader(reader, int64(start), int64(end-start)))
		if start < 2*checksumBlock && end > checksumBlock {
			require.ErrorIs(t, err, fault.Damaged)
			require.ErrorContains(t, err, ObjectKey(object))
		} else {
			require.NoError(t, err)
			require.Equal(t, data[start:end], got)
		}
	}
}

// FuzzTables gives a version arbitrary bytes, under valid checksums, as its manifest and its root page.
func FuzzTables(f *testing.F) {
	entry, _ := proto.Marshal(&stored.Entry{Object: &stored.Object{Id: []byte("0123456789"), Size: 3, Checksums: []uint32{1}}})
	leaf, _ := proto.Marshal(&stored.Page{Keys: [][]byte{[]byte("a"), []byte("b")}, Values: [][]byte{entry, {}}})
	branch, _ := proto.Marshal(&stored.Page{Keys: [][]byte{[]byte("a")}, Children: []*stored.PageRef{{File: []byte{1}, Size: 4}}})
	f.Add([]byte{}, leaf)
	f.Add([]byte{0x10, 1}, branch)
	f.Fuzz(func(t *testing.T, record, page []byte) {
		history, _ := newHistory(t)
		ctx := t.Context()
		_, err := history.store.Put(ctx, tableKey([]byte{1}), bytes.NewReader(page))
		require.NoError(t, err)
		require.NoError(t, history.store.Create(ctx, manifestKey(0), checksum.Seal(slices.Clone(record)), storage.Readers))
		version, err := history.Load(ctx, 0)
		if err != nil {
			version = history.Empty()
		}
		version.Objects = &stored.PageRef{File: []byte{1}, Size: uint32(len(page)), Checksum: checksum.Of(page)}
		for change, err := range Changes(ctx, history.Empty(), version) {
			if err != nil {
				require.Contains(t, []fault.Kind{fault.Damaged, fault.NotFound, fault.Invalid}, fault.KindOf(err))
			} else if object := change.New.GetObject(); object != nil {
				_, err := version.OpenObject(ctx, change.Key, object)
				require.Error(t, err, "no object was stored")
			}
		}
	})
}
