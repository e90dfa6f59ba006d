package storage_test

import (
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func TestOneCreatorWinsWhereFolderRenamesRace(t *testing.T) {
	for _, firstDies := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			const key = "manifests/1/record"
			disk := simfs.New(simfs.Options{RacyFolderRenames: true})
			s := storagetest.Start(t, openOn(t, disk, "/s"))
			if firstDies {
				victim := disk.View()
				victim.SetHook(func(op simfs.Op) error {
					if op.Kind != simfs.Rename {
						return nil
					}
					victim.SetHook(func(simfs.Op) error { return simfs.ErrKilled })
					return simfs.ErrKilled
				})
				require.Error(t, openOn(t, victim, "/s").Create(t.Context(), key, []byte("dead"), storage.Readers))
			}
			disk.SetHook(func(op simfs.Op) error {
				if op.Kind == simfs.Rename {
					time.Sleep(time.Second) // so that all renames overlap that can
				}
				return nil
			})
			var racers sync.WaitGroup
			errs := make([]error, 6)
			for i := range errs {
				racers.Go(func() { errs[i] = s.Create(t.Context(), key, fmt.Append(nil, i), storage.Readers) })
			}
			racers.Wait()
			for i, err := range errs {
				if s.Text(s.Journal(), key) == fmt.Sprint(i) {
					assert.NoError(t, err)
				} else {
					assert.ErrorIs(t, err, fs.ErrExist)
				}
			}
		})
	}
}

func TestReplacementsOfOneKeyNeverOverlapWhereRenamesRace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Options{RacyFolderRenames: true})
		s := storagetest.Start(t, openOn(t, disk, "/s"))
		var renaming atomic.Int64
		disk.SetHook(func(op simfs.Op) error {
			if op.Kind == simfs.Rename {
				assert.EqualValues(t, 1, renaming.Add(1))
				time.Sleep(time.Second)
				renaming.Add(-1)
			}
			return nil
		})
		var racers sync.WaitGroup
		for range 4 {
			racers.Go(func() { assert.NoError(t, s.Replace(t.Context(), "format", []byte("same"), storage.Readers)) })
		}
		racers.Wait()
		entries, err := disk.ReadDir("/s.journal")
		require.NoError(t, err)
		assert.Len(t, entries, 1, "no turn is left")
	})
}

func TestANameThatIsStaleForASecondIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Options{})
		s := storagetest.Start(t, openOn(t, disk, "/s"))
		key, start := s.MustPut("beat").Key, time.Now()
		disk.SetHook(func(simfs.Op) error {
			if time.Since(start) < time.Second {
				return syscall.ESTALE
			}
			return nil
		})
		assert.Equal(t, "beat", s.Text(s.Journal(), key))
	})
}

func TestAKeyThatIsBeingReplacedNeverSeemsAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simfs.New(simfs.Options{RacyFolderRenames: true})
		writer, reader := disk.View(), storagetest.Start(t, openOn(t, disk, "/s"))
		require.NoError(t, reader.Replace(t.Context(), "format", []byte("old"), storage.Readers))
		var reading sync.WaitGroup
		writer.SetHook(func(op simfs.Op) error {
			if op.Kind == simfs.Rename { // the old file leaves its brick before the new one has the name
				require.NoError(t, disk.Remove(op.To))
				reading.Go(func() { assert.Equal(t, "new", reader.Text(reader.Journal(), "format")) })
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		require.NoError(t, openOn(t, writer, "/s").Replace(t.Context(), "format", []byte("new"), storage.Readers))
		reading.Wait()
	})
}
