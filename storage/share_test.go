package storage_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func overwriteInPlace(t *testing.T, fsys vfs.FS, name, text string) {
	file, err := fsys.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte(text), 0)
	require.NoError(t, errors.Join(err, file.Sync(), file.Close()))
}

// shareEveryWay gives the plain key "c" a twin in the journal by each of Publish, Keep and Link.
func shareEveryWay(s storagetest.Subject) (plain storage.Info, twins []string) {
	put := s.MustPut("old")
	require.NoError(s, s.MustStage("1").Publish(s.Context(), put.Key, "c", nil))
	plain, err := s.Plain().Stat(s.Context(), "c")
	require.NoError(s, err)
	require.Equal(s, put.Stamp, plain.Stamp)
	require.NoError(s, s.Keep(s.Context(), plain, "kept/1"))
	linked, err := s.Link(s.Context(), plain, "kept/2")
	require.NoError(s, err)
	require.True(s, linked)
	return plain, []string{put.Key, "kept/1", "kept/2"}
}

func requireTwinsSurviveAnOverwrite(s storagetest.Subject, fsys vfs.FS, plain storage.Info, twins []string) {
	require.NotZero(s, modeOf(s.T, fsys, s.Plain().Name("c"))&0o200, "the plain file is writable")
	overwriteInPlace(s.T, fsys, s.Plain().Name("c"), "edited")
	for _, key := range twins {
		info, err := s.Journal().Stat(s.Context(), key)
		require.NoError(s, err)
		assert.Equal(s, plain.Stamp, info.Stamp, key)
		assert.Equal(s, "old", s.Text(s.Journal(), key))
	}
}

func TestReflinksShareNoFile(t *testing.T) {
	disk := simfs.New(simfs.Options{Reflinks: true})
	s := storagetest.Start(t, openOn(t, disk, "/s"))
	plain, twins := shareEveryWay(s)
	requireTwinsSurviveAnOverwrite(s, disk, plain, twins)
}

func TestUnshareCopiesAHardLinkOnce(t *testing.T) {
	disk := simfs.New(simfs.Options{})
	s := storagetest.Start(t, openOn(t, disk, "/s"))
	plain, twins := shareEveryWay(s)
	for _, want := range []int64{plain.Size, 0} {
		for _, key := range twins {
			copied, err := s.Unshare(t.Context(), key)
			require.NoError(t, err)
			assert.Equal(t, want, copied, key)
		}
	}
	_, err := s.Unshare(t.Context(), "kept/none")
	assert.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, s.Sync(t.Context()))
	for seed := range uint64(20) {
		after := disk.Crash(rand.New(rand.NewPCG(seed, 0)))
		requireTwinsSurviveAnOverwrite(storagetest.Start(t, openOn(t, after, "/s")), after, plain, twins)
	}
}

func TestPublishUnsharedEndsAHardLinkAndMakesNone(t *testing.T) {
	for _, options := range disks {
		disk := simfs.New(options)
		s := storagetest.Start(t, openOn(t, disk, "/s"))
		publisher, put := s.MustStage("1"), s.MustPut("old")
		require.NoError(t, publisher.Publish(t.Context(), put.Key, "c", nil))
		for _, key := range []string{"c", "new"} {
			require.NoError(t, publisher.PublishUnshared(t.Context(), put.Key, key, nil))
			assert.Equal(t, "old", s.Text(s.Plain(), key))
		}
		overwriteInPlace(t, disk, "/s/new", "edited")
		requireTwinsSurviveAnOverwrite(s, disk, put, []string{put.Key})
	}
}

func TestUnshareOnTheRealDisk(t *testing.T) {
	s := onDisk(t)
	plain, twins := shareEveryWay(s)
	for _, key := range twins {
		_, err := s.Unshare(t.Context(), key)
		require.NoError(t, err)
	}
	requireTwinsSurviveAnOverwrite(s, vfs.OS, plain, twins)
}

// symbolicLinks answers link with a symbolic link, as BeeGFS can be set to do, and has no reflinks.
type symbolicLinks struct{ vfs.FS }

func (symbolicLinks) Link(from, to string) error { return os.Symlink(from, to) }

func (symbolicLinks) Clone(vfs.File, string, fs.FileMode) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

func TestLinksThatAreSymbolicGiveWayToRealFiles(t *testing.T) {
	root := t.TempDir()
	s := storagetest.Start(t, openOn(t, symbolicLinks{vfs.OS}, root+"/s"))
	plain := s.MustPublish(s.MustStage("1"), "u/0", "cells", nil)
	// Another process starts with Keep.
	require.NoError(t, openOn(t, symbolicLinks{vfs.OS}, root+"/s").Keep(t.Context(), plain, "kept/1"))
	require.NoError(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		assert.Zero(t, entry.Type()&fs.ModeSymlink, name)
		return err
	}))
	assert.Equal(t, "cells", s.Text(s.Journal(), "kept/1"))
	require.NoError(t, s.RemoveJournal(t.Context(), storage.Removal{}))
	assert.Equal(t, "cells", s.Text(s.Plain(), "u/0"))
}
