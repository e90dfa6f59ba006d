package storage_test

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

// promises are what each file may hold after a crash. "" is absent.
type promises map[string][]string

func (p promises) check(t *testing.T, disk *simfs.FS) {
	for name, allowed := range p {
		data, err := vfs.ReadFile(disk, name)
		if err == nil {
			require.NotEmpty(t, data, name)
		} else {
			require.ErrorIs(t, err, fs.ErrNotExist)
		}
		require.Contains(t, allowed, string(data), name)
	}
}

// commitTwice goes through a store's whole life, keeping p up to date, until something fails.
func commitTwice(t *testing.T, disk vfs.FS, p promises) error {
	store, err := storage.OpenFolder(disk, "/home/s")
	if err != nil {
		return err
	}
	ctx := t.Context()
	// change runs a step that is atomic, and durable once it returns.
	change := func(name, text string, step func() error) {
		if err != nil {
			return
		}
		if p[name] == nil {
			p[name] = []string{""}
		}
		p[name] = append(p[name], text)
		if err = step(); err == nil {
			p[name] = []string{text}
		}
	}
	synced := func(err error) error {
		if err != nil {
			return err
		}
		return store.Sync(ctx)
	}
	if err := store.Init(ctx); err != nil {
		return err
	}
	publisher, err := store.Stage(ctx, "1")
	for _, version := range []string{"1", "2"} {
		chunk, text := "chunks/"+version+"/x", strings.Repeat(version, 1500)
		if err != nil {
			return err
		}
		if _, err = store.Put(ctx, chunk, strings.NewReader(text)); synced(err) != nil {
			return errors.Join(err, errors.New("not synced"))
		}
		p["/home/s.journal/"+chunk] = []string{text}
		manifest := "manifests/" + version + "/manifest"
		change("/home/s.journal/"+manifest, text, func() error { return store.Create(ctx, manifest, []byte(text), storage.Readers) })
		change("/home/s/u/c/0", text, func() error { return synced(publisher.Publish(ctx, chunk, "u/c/0", nil)) })
		change("/home/s.journal/published", text, func() error { return store.Replace(ctx, "published", []byte(text), storage.Readers) })
		if err != nil {
			return err
		}
		var plain storage.Info
		plain, err = store.Plain().Stat(ctx, "u/c/0")
		change("/home/s.journal/kept/"+version, text, func() error { return synced(store.Keep(ctx, plain, "kept/"+version)) })
		change("/home/s.journal/"+chunk, text, func() error {
			_, err := store.Unshare(ctx, chunk)
			return synced(err)
		})
	}
	change("/home/s.journal/chunks/1/x", "", func() error { return synced(store.Delete(ctx, "chunks/1/x")) })
	change("/home/s/u/c/0", "", func() error { return synced(publisher.Unpublish(ctx, "u/c/0", nil)) })
	return err
}

var disks = map[string]simfs.Options{
	"hard links": {}, "copies": {NoHardLinks: true}, "reflinks": {Reflinks: true}, "symbolic links": {LinksAreSymbolic: true},
	"drive cache": {DriveCache: true}, "drive cache and reflinks": {DriveCache: true, Reflinks: true},
}

func TestCrashAtEveryOperation(t *testing.T) {
	for name, options := range disks {
		t.Run(name, func(t *testing.T) {
			type snapshot struct {
				disk *simfs.FS
				p    promises
			}
			var mu sync.Mutex
			var crashes []snapshot
			disk, p, rng := simfs.New(options), promises{}, rand.New(rand.NewPCG(1, 2))
			disk.SetHook(func(op simfs.Op) error {
				mu.Lock()
				defer mu.Unlock()
				for i := 0; i < 20 && op.Kind.Mutates(); i++ {
					crashes = append(crashes, snapshot{disk.Crash(rng), maps.Clone(p)})
				}
				return nil
			})
			require.NoError(t, commitTwice(t, disk, p))
			for _, crash := range append(crashes, snapshot{disk.Crash(rng), p}) {
				crash.p.check(t, crash.disk)
				s := storagetest.Start(t, openOn(t, crash.disk, "/home/s"))
				require.NoError(t, s.Fence(t.Context(), "1"))
				s.MustPublish(s.MustStage("2"), "u/c/0", "after", nil)
			}
		})
	}
}

func TestFaultAtEveryOperation(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, options := range disks {
		clean := simfs.New(options)
		require.NoError(t, commitTwice(t, clean, promises{}))
		for k := range clean.Count() {
			for _, failure := range []error{syscall.EIO, syscall.ENOSPC, simfs.LostReply(syscall.EIO)} {
				disk, p := simfs.New(options), promises{}
				disk.SetHook(func(op simfs.Op) error {
					if op.Count == k+1 {
						return failure
					}
					return nil
				})
				assert.NotErrorIs(t, commitTwice(t, disk, p), fs.ErrNotExist)
				for range 10 {
					p.check(t, disk.Crash(rng))
				}
			}
		}
	}
}

func TestResentRequestsSucceed(t *testing.T) {
	disk := simfs.New(simfs.Options{}).NFSHost()
	s := storagetest.Start(t, openOn(t, disk, "/s"))
	disk.SetHook(func(op simfs.Op) error {
		return map[simfs.Kind]error{
			simfs.Rename: simfs.LostReply(syscall.ENOENT), simfs.Link: simfs.LostReply(syscall.EEXIST), simfs.Mkdir: simfs.LostReply(syscall.EEXIST),
		}[op.Kind]
	})
	require.NoError(t, s.Create(t.Context(), "manifests/1/manifest", []byte("mine"), storage.Readers))
	require.NoError(t, s.Replace(t.Context(), "published", []byte("1"), storage.Readers))
	info := s.MustPublish(s.MustStage("1"), "u/0", "x", nil)
	require.NoError(t, s.Keep(t.Context(), info, "kept/1"))
	_, err := s.Unshare(t.Context(), "kept/1")
	require.NoError(t, err)
	assert.ErrorIs(t, s.Create(t.Context(), "manifests/1/manifest", []byte("other"), storage.Readers), fs.ErrExist)
}

func TestFailedSyncIsNeverForgotten(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	s := storagetest.Start(t, openOn(t, disk, "/s"))
	s.MustPut("x")
	disk.SetHook(func(simfs.Op) error { return syscall.EINVAL })
	require.Error(t, s.Sync(t.Context()))
	disk.SetHook(nil)
	assert.ErrorIs(t, s.Sync(t.Context()), syscall.EINVAL)
}

func TestFullDiskLeavesNothing(t *testing.T) {
	s := storagetest.Start(t, openOn(t, simfs.New(simfs.Options{Capacity: 4}), "/s"))
	_, err := s.Put(t.Context(), "chunks/a", strings.NewReader("too long"))
	assert.Equal(t, fault.NoSpace, fault.KindOf(err))
	assert.Equal(t, fault.NoSpace, fault.KindOf(s.Create(t.Context(), "a/b/c", []byte("too long"), storage.Readers)))
	assert.Equal(t, []string{s.MustPut("fits").Key}, s.Keys(s.Journal(), ""))
}

func TestCachedMissIsNotBelieved(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	here, there := storagetest.Start(t, openOn(t, disk.NFSHost(), "/s")), openOn(t, disk, "/s")
	for _, key := range []string{"manifests/1/manifest", "manifests/2/manifest"} {
		_, err := here.Journal().Stat(t.Context(), key)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoError(t, there.Create(t.Context(), key, []byte("theirs"), storage.Readers))
		assert.Equal(t, "theirs", here.Text(here.Journal(), key))
	}
}

func TestPublisherPausedAnywhereIsFenced(t *testing.T) {
	for _, options := range disks {
		for _, wrap := range []func(vfs.FS) vfs.FS{func(f vfs.FS) vfs.FS { return f }, func(f vfs.FS) vfs.FS { return mounted{f} }} {
			for k, paused := 1, true; paused; k++ {
				disk := simfs.New(options)
				view := disk.View()
				old, successor := storagetest.Start(t, openOn(t, wrap(view), "/s")), storagetest.Start(t, openOn(t, wrap(disk), "/s"))
				publisher, late := old.MustStage("1"), old.MustPut("late").Key
				old.MustPublish(publisher, "u/0", "first", nil)
				paused = false
				start := view.Count()
				view.SetHook(func(op simfs.Op) error {
					if op.Count == start+k {
						paused = true
						require.NoError(t, successor.Fence(t.Context(), "1"))
						successor.MustPublish(successor.MustStage("2"), "u/0", "successor", nil)
					}
					return nil
				})
				err := errors.Join(publisher.Publish(t.Context(), late, "u/0", nil), publisher.Unpublish(t.Context(), "u/0", nil))
				if paused {
					assert.Equal(t, "successor", successor.Text(successor.Plain(), "u/0"), k)
					assert.True(t, err == nil || errors.Is(err, fault.Unavailable), err)
				}
			}
		}
	}
}

func TestAKillNeverLeavesAFolderInTheWrongGroup(t *testing.T) {
	for k, killed := 1, true; killed; k++ {
		disk := simfs.New(simfs.Options{})
		require.NoError(t, errors.Join(disk.Mkdir("/s", 0o770), disk.SetGroup("/s", 42)))
		view := disk.View()
		old := storagetest.Start(t, openOn(t, view, "/s"))
		publisher, chunk := old.MustStage("1"), old.MustPut("x").Key
		require.NoError(t, disk.Remove("/s"))
		end := view.Count() + k
		view.SetHook(func(op simfs.Op) error {
			if op.Count >= end {
				return syscall.EIO
			}
			return nil
		})
		killed = publisher.Publish(t.Context(), chunk, "u/c/0", nil) != nil

		successor := storagetest.Start(t, openOn(t, disk, "/s"))
		successor.MustPublish(successor.MustStage("2"), "u/c/0", "x", nil)
		for _, folder := range []string{"/s", "/s/u", "/s/u/c"} {
			info, err := disk.Stat(folder)
			require.NoError(t, err)
			require.Equal(t, 42, vfs.Group(info), "%s after %d operations", folder, k)
			entries, err := disk.ReadDir(folder)
			require.NoError(t, err)
			require.Len(t, entries, 1, "no temporary stays in %s", folder)
		}
	}
}

func TestInitClearsOnlyOldTemporaries(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	s := storagetest.Start(t, openOn(t, disk, "/s"))
	for _, name := range []string{".tmp-old/x", ".tmp-new/x"} {
		require.NoError(t, vfs.MkdirAll(disk, "/s.journal/manifests/"+name, 0o755))
	}
	require.NoError(t, disk.SetModTime("/s.journal/manifests/.tmp-old", time.Now().Add(-48*time.Hour)))
	require.NoError(t, s.Init(t.Context()))
	entries, err := disk.ReadDir("/s.journal/manifests")
	require.NoError(t, err)
	require.Len(t, entries, 1)
	assert.Equal(t, ".tmp-new", entries[0].Name())
}
