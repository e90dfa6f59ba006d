package spool_test

import (
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func TestASpoolThatIsAcknowledgedJustBeforeItsRoundEndsIsTaken(t *testing.T) {
	s := newSite(t, true)
	s.leave()
	task := s.task()
	task.mustPut(0, 1)
	var once sync.Once
	s.watch = func(_ *simfs.FS, bucket *simbucket.Bucket) {
		bucket.SetHook(func(request simbucket.Request) error {
			if request.Kind == simbucket.Put && strings.HasSuffix(request.Key, ".closed") {
				once.Do(func() { task.mustPut(0, 2) })
			}
			return nil
		})
	}
	_, err := s.owner().Collect(t.Context(), &api.CollectRequest{})
	require.NoError(t, err)
	assert.EqualValues(t, 2, s.read()[0])
}

func TestASpoolWithTwoTicketsInOneListingIsTakenAtTheFirst(t *testing.T) {
	s := newSite(t, true)
	s.leave()
	task := s.task()
	task.mustPut(0, 1)
	task.mustPut(0, 2)
	first := s.files("tickets")[0]
	second := path.Join(path.Dir(path.Dir(first)), "3", path.Base(first))
	require.NoError(t, s.open().Replace(t.Context(), second, nil, storage.Readers))
	assert.EqualValues(t, 2, s.read()[0])
}
