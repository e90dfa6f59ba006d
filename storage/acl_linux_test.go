package storage_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

func TestJournalFollowsTheStoresAccessList(t *testing.T) {
	const nobody = ^uint32(0)
	list := func(owner, writer, reader uint16) vfs.ACL {
		return vfs.ACL{
			{Tag: vfs.ACLOwner, Perm: owner, ID: nobody}, {Tag: vfs.ACLUser, Perm: writer, ID: 1001}, {Tag: vfs.ACLUser, Perm: reader, ID: 1002},
			{Tag: vfs.ACLOwnerGroup, ID: nobody}, {Tag: vfs.ACLMask, Perm: owner, ID: nobody}, {Tag: vfs.ACLOther, ID: nobody},
		}
	}
	root := filepath.Join(t.TempDir(), "s")
	expect := func(want vfs.ACL, name string) {
		got, err := vfs.OS.ACL(root + name)
		require.NoError(t, err)
		assert.Equal(t, want, got, name)
	}
	require.NoError(t, vfs.OS.Mkdir(root, 0o700))
	require.NoError(t, vfs.OS.SetACL(root, list(7, 7, 5), false))
	s := storagetest.Start(t, openOn(t, vfs.OS, root))
	require.NoError(t, s.Create(t.Context(), "owner/1/record", []byte("token"), storage.Writers))
	s.MustPublish(s.MustStage("1"), "u/0", "x", nil)
	for _, folder := range []string{".journal", ".journal/owner/1", "/u"} {
		expect(list(7, 7, 5), folder)
	}
	expect(list(6, 7, 5), "/u/0")
	expect(list(6, 6, 0), ".journal/owner/1/record")

	require.NoError(t, vfs.OS.SetACL(root, nil, false))
	require.NoError(t, s.Init(t.Context()))
	expect(nil, ".journal")
}
