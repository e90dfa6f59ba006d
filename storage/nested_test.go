package storage_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
)

func TestAStoreInsideAnotherIsRefused(t *testing.T) {
	for sign, refused := range map[string]bool{
		"top/outer/.zgroup": true, "top/outer/zarr.json": true, "top/outer/g/.zarray": true, "top/outer.journal/format": true, ".zgroup": true,
		"top/other/.zgroup": false, "top/outer/g/u/.zarray": false, "top/outer/g/u.journal/format": false,
	} {
		disk, bucket := simfs.New(simfs.Options{}), simbucket.New(simbucket.Options{})
		replaceFile(t, disk, "/"+sign, "{}")
		bucket.Write(sign, []byte("{}"))
		for _, store := range []storage.Store{openOn(t, disk, "/top/outer/g/u"), bucket.Open("top/outer/g/u")} {
			if err := storage.CheckOutermost(t.Context(), store); refused {
				assert.ErrorIs(t, err, fault.Invalid, "%s beside %s", store.Location(), sign)
				assert.ErrorContains(t, err, `u" as the path in it`)
			} else {
				assert.NoError(t, err, sign)
			}
		}
	}
}

func TestAFolderThatIgnoresCaseShowsOnlyTrueSpellings(t *testing.T) {
	assert.False(t, onSimulatedDisk(t, simfs.Options{}).Traits().IgnoresCase)
	s := onSimulatedDisk(t, simfs.Options{IgnoresCase: true})
	require.True(t, s.Traits().IgnoresCase)
	s.MustPublish(s.MustStage("1"), "g/T/c/0", "x", nil)
	assert.Equal(t, []string{"g/T/c/0"}, s.Keys(s.Plain(), "g/T"))
	for _, folder := range []string{"g/t", "G/T"} {
		assert.Empty(t, s.Keys(s.Plain(), folder))
		for _, err := range storagetest.ReadErrors(t.Context(), s.Plain(), folder+"/c/0") {
			assert.ErrorIs(t, err, fs.ErrNotExist)
		}
	}
}

func onSimulatedDisk(t *testing.T, options simfs.Options) storagetest.Subject {
	return storagetest.Start(t, openOn(t, simfs.New(options), "/s"))
}
