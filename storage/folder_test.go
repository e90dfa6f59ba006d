package storage_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func openOn(t *testing.T, fsys vfs.FS, path string) storage.Store {
	store, err := storage.OpenFolder(fsys, path)
	require.NoError(t, err)
	return store
}

func onDisk(t *testing.T) storagetest.Subject {
	return storagetest.Start(t, openOn(t, vfs.OS, filepath.Join(t.TempDir(), "data.zarr")))
}

// mounted is a file system on which the plain view is a mount point.
type mounted struct{ vfs.FS }

func crosses(from, to string) bool {
	inJournal := regexp.MustCompile(`/(s|data\.zarr)\.journal`).MatchString
	return inJournal(from) != inJournal(to)
}

func (m mounted) Link(from, to string) error {
	if crosses(from, to) {
		return syscall.EXDEV
	}
	return m.FS.Link(from, to)
}

func (m mounted) Rename(from, to string) error {
	if crosses(from, to) {
		return syscall.EXDEV
	}
	return m.FS.Rename(from, to)
}

func TestConformance(t *testing.T) {
	for name, fsys := range map[string]func() vfs.FS{
		"disk":           func() vfs.FS { return vfs.OS },
		"simulated":      func() vfs.FS { return simfs.New(simfs.Options{}) },
		"no hard links":  func() vfs.FS { return simfs.New(simfs.Options{NoHardLinks: true}).NFSHost() },
		"reflinks":       func() vfs.FS { return simfs.New(simfs.Options{Reflinks: true}) },
		"symbolic links": func() vfs.FS { return simfs.New(simfs.Options{LinksAreSymbolic: true}) },
		"NFS":            func() vfs.FS { return simfs.New(simfs.Options{}).NFSHost() },
		"GlusterFS":      func() vfs.FS { return simfs.New(simfs.Options{RacyFolderRenames: true}) },
		"drive cache":    func() vfs.FS { return simfs.New(simfs.Options{DriveCache: true, Reflinks: true}) },
		"mount point":    func() vfs.FS { return mounted{simfs.New(simfs.Options{})} },
	} {
		t.Run(name, func(t *testing.T) {
			storagetest.Run(t, func(t *testing.T) storage.Store { return openOn(t, fsys(), filepath.Join(t.TempDir(), "data.zarr")) })
		})
	}
}

func TestEverySpellingHasOneLocation(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Chdir(root)
	require.NoError(t, os.MkdirAll("real/deep", 0o755))
	require.NoError(t, os.Symlink("real/deep", "link"))
	require.NoError(t, os.Symlink(root+"/real/a b.zarr", "dangling"))
	for _, spelling := range []string{
		"real/a b.zarr", "./real//a b.zarr/", "link/../a b.zarr", "dangling", root + "/dangling/.", "file://" + root + "/real/a%20b.zarr/",
	} {
		store, err := storage.Open(t.Context(), spelling)
		require.NoError(t, err)
		assert.Equal(t, root+"/real/a b.zarr", store.Location(), spelling)
	}
	assert.NoDirExists(t, "real/a b.zarr")
	require.NoError(t, os.Symlink("loop", "loop"))
	for location, kind := range map[string]fault.Kind{"": fault.Invalid, "/": fault.Invalid, "loop": fault.Invalid, "file://host/x": fault.Invalid, "ftp://x/y": fault.Unsupported} {
		_, err := storage.Open(t.Context(), location)
		assert.ErrorIs(t, err, kind, location)
	}
}

func TestSymbolicLinksAreFollowedWithoutLoops(t *testing.T) {
	s, outside := onDisk(t), t.TempDir()
	require.NoError(t, os.WriteFile(outside+"/0", []byte("far"), 0o644))
	require.NoError(t, os.Symlink(s.Location(), outside+"/back"))
	for link, target := range map[string]string{"dir": outside, "file": "dir/0", "self": ".", "up": "..", "loop": "loop", "dangling": "none"} {
		require.NoError(t, os.Symlink(target, s.Plain().Name(link)))
	}
	assert.Equal(t, []string{"dir/0", "file"}, s.Keys(s.Plain(), ""))

	info, err := s.Plain().Stat(t.Context(), "file")
	require.NoError(t, err)
	require.NoError(t, s.Keep(t.Context(), info, "kept/1"))
	require.NoError(t, s.MustStage("1").Unpublish(t.Context(), "dir/0", nil))
	assert.Equal(t, "far", s.Text(s.Journal(), "kept/1"))
	assert.FileExists(t, s.Plain().Name("dir/back"))
}

func TestOverwriteInPlaceChangesTheStampAndFailsOpenReads(t *testing.T) {
	s := onDisk(t)
	old := s.MustPublish(s.MustStage("1"), "c", "old", nil)
	file, err := s.Plain().Open(t.Context(), "c")
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, os.WriteFile(s.Plain().Name("c"), []byte("new"), 0))
	_, err = file.ReadAt(make([]byte, 3), 0)
	assert.ErrorIs(t, err, fault.Conflict)
	now, err := s.Plain().Stat(t.Context(), "c")
	require.NoError(t, err)
	assert.NotEqual(t, old.Stamp[:10], now.Stamp[:10], "the seconds differ")
}

func TestKeyChangesBetweenFileAndFolder(t *testing.T) {
	s := onDisk(t)
	ctx, publisher, chunk := t.Context(), s.MustStage("1"), s.MustPut("x").Key
	s.MustPublish(publisher, "a/b", "x", nil)
	for _, key := range []string{"a", "a/b/c", "a/b/c/d"} {
		assert.ErrorIs(t, publisher.Publish(ctx, chunk, key, nil), fault.Conflict, key)
		assert.NoError(t, publisher.Unpublish(ctx, key, nil), key)
	}
	assert.Equal(t, "x", s.Text(s.Plain(), "a/b"))
	assert.Empty(t, s.Keys(s.Journal(), "stage"))
	require.NoError(t, publisher.Unpublish(ctx, "a/b", nil))
	assert.NoDirExists(t, s.Plain().Name("a"))
	s.MustPublish(publisher, "a", "x", nil)

	require.NoError(t, os.RemoveAll(s.Location()))
	s.MustPublish(publisher, "a/b/c", "x", nil)
}

func TestRemovedJournalStaysRemoved(t *testing.T) {
	s := onDisk(t)
	require.NoError(t, os.RemoveAll(s.Journal().Name("")))
	assert.ErrorIs(t, s.Replace(t.Context(), "owner/1/heartbeat", nil, storage.Readers), fault.Unavailable)
	assert.NoDirExists(t, s.Journal().Name(""))
}

func modeOf(t *testing.T, fsys vfs.FS, name string) fs.FileMode {
	info, err := fsys.Stat(name)
	require.NoError(t, err)
	return info.Mode().Perm()
}

func TestJournalHasTheStoresPermissionsWhateverTheUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	root := filepath.Join(t.TempDir(), "data.zarr")
	require.NoError(t, vfs.OS.Mkdir(root, 0o775))
	s := storagetest.Start(t, openOn(t, vfs.OS, root))
	require.NoError(t, s.Create(t.Context(), "owner/1/record", []byte("token"), storage.Writers))
	s.MustPublish(s.MustStage("1"), "u/0", "x", nil)
	for name, want := range map[string]fs.FileMode{
		".journal": 0o775, ".journal/owner/1": 0o775, ".journal/owner/1/record": 0o660, ".journal/stage/1": 0o775, "/u": 0o775, "/u/0": 0o664,
	} {
		assert.Equal(t, want, modeOf(t, vfs.OS, root+name), name)
	}
	folder, file := storage.Modes(s.Store)
	assert.Equal(t, []fs.FileMode{fs.ModeSetgid | 0o775, 0o660}, []fs.FileMode{folder, file})

	require.NoError(t, os.Chmod(root, 0o750))
	require.NoError(t, s.Init(t.Context()))
	assert.Equal(t, fs.FileMode(0o750), modeOf(t, vfs.OS, root+".journal"))
}

func TestJournalHasTheStoresGroup(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	require.NoError(t, disk.Mkdir("/s", 0o770))
	require.NoError(t, disk.SetGroup("/s", 42))
	s := storagetest.Start(t, openOn(t, disk, "/s"))
	s.MustPublish(s.MustStage("1"), "u/0", "x", nil)
	for _, name := range []string{"/s.journal/chunks", "/s/u", "/s/u/0"} {
		info, err := disk.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, 42, vfs.Group(info), name)
	}
}

func TestReplacedFileKeepsItsReaders(t *testing.T) {
	for name, options := range disks {
		disk := simfs.New(options)
		s := storagetest.Start(t, openOn(t, disk, "/s"))
		publisher := s.MustStage("1")
		old := s.MustPublish(publisher, "c", "old", nil)
		require.NoError(t, disk.SetGroup("/s/c", 42))
		require.NoError(t, disk.Chmod("/s/c", 0o640))
		s.MustPublish(publisher, "c", "new", &old)
		info, err := disk.Stat("/s/c")
		require.NoError(t, err)
		assert.Equal(t, []any{42, fs.FileMode(0o640)}, []any{vfs.Group(info), info.Mode()}, name)
	}
}

func TestPrivateDataStaysPrivate(t *testing.T) {
	for _, private := range []string{"u", "u/c/0"} {
		s := onDisk(t)
		publisher := s.MustStage("1")
		old := s.MustPublish(publisher, "u/c/0", "secret", nil)
		require.NoError(t, os.Chmod(s.Plain().Name(private), 0o700))
		require.NoError(t, s.Keep(t.Context(), old, "kept/1"))
		require.NoError(t, s.Init(t.Context()))
		s.MustPublish(publisher, "u/c/0", "more secret", &old)
		assert.Equal(t, fs.FileMode(0o700), modeOf(t, vfs.OS, s.Journal().Name("")), private)
		assert.Zero(t, modeOf(t, vfs.OS, s.Plain().Name(private))&0o077, private)
	}
}
