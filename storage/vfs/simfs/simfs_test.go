package simfs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func write(fsys vfs.FS, name, text string, offset int64, sync bool) error {
	file, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = file.WriteAt([]byte(text), offset); err == nil && sync {
		err = file.Sync()
	}
	return err
}

func describe(fsys vfs.FS, folder string) (tree string) {
	entries, _ := fsys.ReadDir(folder)
	for _, entry := range entries {
		name := folder + "/" + entry.Name()
		if data, _ := vfs.ReadFile(fsys, name); entry.IsDir() {
			tree += fmt.Sprintf("%s(%s)", entry.Name(), describe(fsys, name))
		} else {
			tree += fmt.Sprintf("%s=%s;", entry.Name(), data)
		}
	}
	return tree
}

func outcomes(disk *simfs.FS) []string {
	seen := map[string]bool{}
	for seed := range uint64(500) {
		seen[describe(disk.Crash(rand.New(rand.NewPCG(seed, 0))), "/")] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestAgreesWithARealFileSystem(t *testing.T) {
	rng, root, disk := rand.New(rand.NewPCG(1, 1)), t.TempDir(), simfs.New(simfs.Options{})
	require.NoError(t, vfs.MkdirAll(disk, root, 0o755))
	names := []string{"/a", "/b", "/c", "/a/a", "/a/b", "/b/a", "/a/a/a"}
	for range 3000 {
		from, to, offset := root+names[rng.IntN(len(names))], root+names[rng.IntN(len(names))], rng.Int64N(4)
		step := []func(vfs.FS) error{
			func(f vfs.FS) error { return f.Mkdir(from, 0o755) },
			func(f vfs.FS) error { return write(f, from, to[len(root):], offset, false) },
			func(f vfs.FS) error { return f.Rename(from, to) },
			func(f vfs.FS) error { return f.Link(from, to) },
			func(f vfs.FS) error { return f.Remove(from) },
			func(f vfs.FS) error { return vfs.RemoveAll(f, from) },
		}[rng.IntN(6)]
		want, got := step(vfs.OS), step(disk)
		require.Equal(t, want == nil, got == nil, "%v, %v", want, got)
		require.Equal(t, describe(vfs.OS, root), describe(disk, root))
	}
}

func TestCrashKeepsWhatWasSyncedAndAnyPartOfTheRest(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	require.NoError(t, write(disk, "/f", "a", 0, true))
	assert.Equal(t, []string{"", "f=a;"}, outcomes(disk))
	require.NoError(t, disk.SyncDir("/"))
	require.NoError(t, errors.Join(write(disk, "/f", "bc", 1, false), write(disk, "/f", "d", 3, false)))
	assert.Subset(t, outcomes(disk), []string{"f=a;", "f=ab;", "f=abc;", "f=a\x00\x00d;", "f=abcd;"})

	require.NoError(t, errors.Join(write(disk, "/f", "x", 0, true), disk.Rename("/f", "/g"), disk.Rename("/g", "/h")))
	assert.Equal(t, []string{"f=xbcd;", "g=xbcd;", "h=xbcd;"}, outcomes(disk))
	require.NoError(t, errors.Join(disk.SyncDir("/"), disk.Link("/h", "/i"), disk.Remove("/h")))
	assert.Equal(t, []string{"", "h=xbcd;", "h=xbcd;i=xbcd;", "i=xbcd;"}, outcomes(disk))
}

func TestFailedSyncDropsTheDataForGood(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	disk.SetHook(func(op simfs.Op) error { return map[simfs.Kind]error{simfs.Sync: syscall.EIO}[op.Kind] })
	require.ErrorIs(t, write(disk, "/f", "a", 0, true), syscall.EIO)
	disk.SetHook(nil)
	require.NoError(t, errors.Join(write(disk, "/f", "b", 1, true), disk.SyncDir("/")))
	assert.Equal(t, "f=ab;", describe(disk, "/"))
	assert.Equal(t, []string{"f=\x00b;"}, outcomes(disk))
}

func TestAHostRemembersMisses(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	view := disk.NFSHost()
	for range 2 {
		_, err := view.Stat("/f")
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoError(t, write(disk, "/f", "a", 0, false))
	}
	assert.Equal(t, "f=a;", describe(view, "/"))
}

func sizeOf(t *testing.T, fsys vfs.FS, name string) int64 {
	info, err := fsys.Stat(name)
	require.NoError(t, err)
	return info.Size()
}

func TestAHostBelievesAttributesUntilItOpensOrTimePasses(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	host := disk.NFSHost()
	require.NoError(t, write(disk, "/f", "a", 0, false))
	for i, refresh := range []func(){
		func() { disk.Advance(simfs.CacheTime) }, func() { _, _ = vfs.ReadFile(host.View(), "/f") }, func() { _ = host.Refresh("/f") },
	} {
		before := sizeOf(t, host, "/f")
		require.NoError(t, write(disk, "/f", "a", before, false))
		assert.Equal(t, before, sizeOf(t, host, "/f"), i)
		refresh()
		assert.Equal(t, before+1, sizeOf(t, host, "/f"), i)
	}
}

func TestAHardLinkKeepsAReplacedFileInAHostsView(t *testing.T) {
	for linked, want := range map[bool]string{false: "new", true: "old"} {
		disk := simfs.New(simfs.Options{})
		host := disk.NFSHost()
		require.NoError(t, errors.Join(write(disk, "/f", "old", 0, false), write(disk, "/g", "new", 0, false)))
		open, err := host.OpenFile("/f", os.O_RDONLY, 0)
		require.NoError(t, err)
		if linked {
			require.NoError(t, disk.Link("/f", "/kept"))
		}
		require.NoError(t, disk.Rename("/g", "/f"))
		data, err := vfs.ReadFile(host, "/f")
		require.NoError(t, err)
		assert.Equal(t, want, string(data))
		_, err = open.ReadAt(data, 0)
		assert.Equal(t, !linked, errors.Is(err, syscall.ESTALE))
		assert.Contains(t, describe(host, "/"), "f=new;", "listing the folder refreshes it")
	}
}

func TestAFileThatIsRemovedWhileOpenKeepsItsFolder(t *testing.T) {
	host := simfs.New(simfs.Options{}).NFSHost()
	require.NoError(t, errors.Join(host.Mkdir("/d", 0o755), write(host, "/d/f", "a", 0, false), write(host, "/d/other", "b", 0, false)))
	process := host.View()
	_, err := process.OpenFile("/d/f", os.O_RDONLY, 0)
	require.NoError(t, err)
	require.ErrorIs(t, vfs.RemoveAll(host, "/d"), syscall.EBUSY)
	assert.Regexp(t, `^d\(\.nfs[0-9a-f]{24}=a;\)$`, describe(host, "/"))
	process.CloseFiles()
	assert.Equal(t, "d()", describe(host, "/"))
}

func TestALazySyncWaitsForTheNextFlush(t *testing.T) {
	disk := simfs.New(simfs.Options{DriveCache: true})
	require.NoError(t, errors.Join(write(disk, "/f", "a", 0, true), disk.SyncDir("/"), write(disk, "/f", "b", 0, false)))
	file, err := disk.OpenFile("/f", os.O_RDONLY, 0)
	require.NoError(t, err)
	require.NoError(t, file.SyncLazily())
	assert.Equal(t, []string{"f=a;", "f=b;"}, outcomes(disk))
	require.NoError(t, disk.SyncDir("/"))
	assert.Equal(t, []string{"f=b;"}, outcomes(disk))
}
