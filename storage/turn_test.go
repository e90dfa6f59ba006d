package storage_test

import (
	"fmt"
	"io/fs"
	"sync"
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
