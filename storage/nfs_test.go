package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

// replaceFile writes as zarr-python does.
func replaceFile(t *testing.T, fsys vfs.FS, name, text string) {
	require.NoError(t, vfs.MkdirAll(fsys, path.Dir(name), 0o755))
	file, err := fsys.OpenFile(name+".partial", os.O_WRONLY|os.O_CREATE, 0o644)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte(text), 0)
	require.NoError(t, errors.Join(err, file.Close(), fsys.Rename(name+".partial", name)))
}

// Another host edits at random, and no time passes. The files that it replaces live on in the journal.
func TestEveryLookShowsAnotherHostsEdits(t *testing.T) {
	for seed := range uint64(20) {
		rng, disk := rand.New(rand.NewPCG(seed, 0)), simfs.New(simfs.Options{})
		s, want := storagetest.Start(t, openOn(t, disk.NFSHost(), "/s")), map[string]string{}
		for step := range 60 {
			key, text := fmt.Sprintf("u%d/c/%d/%d", rng.IntN(2), rng.IntN(2), rng.IntN(2)), strings.Repeat("x", step+1)
			ctx, array := []context.Context{t.Context(), storage.AsOfNow(t.Context())}[rng.IntN(2)], key[:2]
			switch edit := rng.IntN(5); {
			case edit == 0 && want[key] != "":
				overwriteInPlace(t, disk, "/s/"+key, text)
				want[key] = text
			case edit == 1:
				require.NoError(t, vfs.RemoveAll(disk, "/s/"+key))
				delete(want, key)
			case edit == 2 && want[key] != "":
				if rng.IntN(2) == 0 {
					require.NoError(t, vfs.RemoveAll(disk, "/s/"+array))
				} else {
					require.NoError(t, disk.Rename("/s/"+array, fmt.Sprint("/moved-", step)))
					ctx = storage.AsOfNow(ctx)
				}
				for other := range want {
					if strings.HasPrefix(other, array) {
						delete(want, other)
					}
				}
			default:
				replaceFile(t, disk, "/s/"+key, text)
				want[key] = text
			}
			var got []byte
			switch rng.IntN(3) {
			case 0:
				got, _ = s.Plain().ReadAll(ctx, key)
			case 1:
				info, _ := s.Plain().Stat(ctx, key)
				got = make([]byte, info.Size)
			default:
				for info, err := range s.Plain().List(ctx, array) {
					if require.NoError(t, err); info.Key == key {
						got = make([]byte, info.Size)
					}
				}
			}
			require.Len(t, got, len(want[key]), "seed %d, step %d", seed, step)
			if info, err := s.Plain().Stat(ctx, key); err == nil {
				require.NoError(t, s.Keep(ctx, info, fmt.Sprint("kept/", step)))
			}
		}
	}
}

func TestOtherHostsSeeAReplacementOnceTheOldFileIsUnshared(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	s, there := storagetest.Start(t, openOn(t, disk.NFSHost(), "/s")), disk.NFSHost()
	require.True(t, s.Traits().CachesNames)
	publisher, old := s.MustStage("1"), s.MustPut("old")
	require.NoError(t, publisher.Publish(t.Context(), old.Key, "c", nil))
	_, err := vfs.ReadFile(there, "/s/c")
	require.NoError(t, err)
	pinned, err := openOn(t, there, "/s").Journal().Open(t.Context(), old.Key)
	require.NoError(t, err)
	defer pinned.Close()

	_, err = s.Unshare(t.Context(), old.Key)
	require.NoError(t, err)
	s.MustPublish(publisher, "c", "new", nil)
	data, err := vfs.ReadFile(there, "/s/c")
	require.NoError(t, err)
	assert.Equal(t, "new", string(data))
	_, err = pinned.ReadAt(data, 0)
	require.NoError(t, err)
	assert.Equal(t, "old", string(data), "a reader of the old version goes on")
}

func TestAJournalIsRemovedThoughAFileInItIsOpen(t *testing.T) {
	host := simfs.New(simfs.Options{}).NFSHost()
	s := storagetest.Start(t, openOn(t, host, "/s"))
	var open []storage.File
	for range 2 {
		file, err := s.Journal().Open(t.Context(), s.MustPut("x").Key)
		require.NoError(t, err)
		open = append(open, file)
		require.NoError(t, s.RemoveJournal(t.Context(), storage.Removal{}))
		_, err = host.Stat("/s.journal")
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoError(t, s.Init(t.Context()))
	}
	require.NoError(t, errors.Join(open[0].Close(), open[1].Close(), s.RemoveJournal(t.Context(), storage.Removal{})))
	entries, err := host.ReadDir("/")
	require.NoError(t, err)
	assert.Len(t, entries, 1, "only the store is left")
}

func TestACommitFlushesTheDriveAFewTimesWhateverItsSize(t *testing.T) {
	disk := simfs.New(simfs.Options{DriveCache: true, Reflinks: true})
	s := storagetest.Start(t, openOn(t, disk, "/s"))
	publisher := s.MustStage("1")
	var flushes atomic.Int64
	disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.Sync || op.Kind == simfs.SyncDir {
			flushes.Add(1)
		}
		return nil
	})
	var keys []string
	for range 50 {
		keys = append(keys, s.MustPut("x").Key)
	}
	require.NoError(t, s.Sync(t.Context()))
	for i, key := range keys {
		require.NoError(t, publisher.Publish(t.Context(), key, fmt.Sprintf("u/c/%d/0", i), nil))
	}
	require.NoError(t, s.Sync(t.Context()))
	assert.EqualValues(t, 2, flushes.Load())
}

// The server's clock moves in ticks, and the overwrite follows at once.
func TestAnOverwriteInPlaceAlwaysChangesTheStamp(t *testing.T) {
	for _, tick := range []time.Duration{0, 10 * time.Millisecond, time.Second} {
		disk := simfs.New(simfs.Options{TimeStep: tick})
		s := storagetest.Start(t, openOn(t, disk.NFSHost(), "/s"))
		old := s.MustPublish(s.MustStage("1"), "c", "old", nil)
		overwriteInPlace(t, disk, "/s/c", "new")
		now, err := s.Plain().Stat(t.Context(), "c")
		require.NoError(t, err)
		assert.NotEqual(t, old.Stamp, now.Stamp, tick)
	}
}
