package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

func TestNamesThatAFolderCannotTellApartAreRefused(t *testing.T) {
	group := func(path string) *api.Op {
		return &api.Op{Kind: &api.Op_PutDocument{PutDocument: &api.PutDocument{
			Key: path + "/.zgroup", Document: []byte(`{"zarr_format": 2}`), Mode: api.PutDocument_MODE_CREATE,
		}}}
	}
	deletion := &api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{Path: "T"}}}
	for name, c := range map[string]struct {
		ops   []*api.Op
		clash bool
	}{
		"siblings":              {[]*api.Op{group("T"), group("t")}, true},
		"behind similar names":  {[]*api.Op{group("T"), group("t-1"), group("t.1"), group("t0"), group("t")}, true},
		"parents":               {[]*api.Op{group("G/a"), group("g/b")}, true},
		"beyond ASCII":          {[]*api.Op{group("g/Äpfel"), group("g/äpfel")}, true},
		"a separate accent":     {[]*api.Op{group("\u00e9"), group("e\u0301")}, true},
		"a file and a node":     {[]*api.Op{group("T"), putFile("t")}, true},
		"a file and metadata":   {[]*api.Op{group("T"), putFile("T/.ZGROUP")}, true},
		"before its compaction": {[]*api.Op{group("T"), deletion, group("t")}, true},
		"made anew":             {[]*api.Op{group("T"), deletion, group("T")}, false},
		"in different groups":   {[]*api.Op{group("a/T"), group("b/t")}, false},
		"only a common start":   {[]*api.Op{group("Tas"), group("t"), group("t/as")}, false},
	} {
		for _, ignoresCase := range []bool{false, true} {
			current := emptyCatalog(t, simfs.Options{IgnoresCase: ignoresCase})
			var err error
			for i, op := range c.ops {
				require.NoError(t, err, name)
				editor := current.Edit(uint64(i+1), nil)
				_, err = editor.Apply(&stored.Step{Op: op})
				current = current.With(editor.Effects())
			}
			if c.clash && ignoresCase {
				assert.ErrorIs(t, err, fault.Exists, name)
			} else {
				assert.NoError(t, err, name)
			}
		}
	}
}

func TestAKeyThatWouldMakeAJournalIsRefused(t *testing.T) {
	for key, want := range map[string]error{"notes.journal/format": fault.Invalid, "notes.journal/text": nil, "notes/format": nil} {
		_, err := emptyCatalog(t, simfs.Options{}).Edit(1, nil).Apply(&stored.Step{Op: putFile(key)})
		assert.ErrorIs(t, err, want, key)
	}
}

func putFile(key string) *api.Op { return &api.Op{Kind: &api.Op_PutKey{PutKey: &api.PutKey{Key: key}}} }

func emptyCatalog(t *testing.T, options simfs.Options) *catalog.Catalog {
	store, err := storage.OpenFolder(simfs.New(options), "/s")
	require.NoError(t, err)
	require.NoError(t, store.Init(t.Context()))
	require.NoError(t, manifest.WriteFormat(t.Context(), store))
	history, err := manifest.Open(t.Context(), store)
	require.NoError(t, err)
	current, err := catalog.Load(t.Context(), history.Empty())
	require.NoError(t, err)
	return current
}
