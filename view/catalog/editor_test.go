package catalog_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/internal/viewtest"
)

const groupDocument = `{"zarr_format": 3, "node_type": "group"}`

// arrayDocument describes an array of int8 in chunks of 4, with some words replaced.
func arrayDocument(length int64, oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(fmt.Sprintf(`{"zarr_format": 3, "node_type": "array", "shape": [%d], "data_type": "int8",
		"fill_value": 0, "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4]}},
		"chunk_key_encoding": {"name": "default"}, "codecs": ["bytes"]}`, length))
}

func create(path, document string) *api.Op {
	return viewtest.PutDocument(path+"/zarr.json", document, api.PutDocument_MODE_CREATE)
}

func overwrite(path, document string) *api.Op {
	return viewtest.PutDocument(path+"/zarr.json", document, api.PutDocument_MODE_OVERWRITE)
}

func merge(path, base, document string) *api.Op {
	op := viewtest.PutDocument(path+"/zarr.json", document, api.PutDocument_MODE_MERGE)
	op.GetPutDocument().Base = []byte(base)
	return op
}

func putKey(key string) *api.Op { return &api.Op{Kind: &api.Op_PutKey{PutKey: &api.PutKey{Key: key}}} }

func deleteKey(key string) *api.Op {
	return &api.Op{Kind: &api.Op_DeleteKey{DeleteKey: &api.DeleteKey{Key: key}}}
}

func putCells(path string, start, count int64, change ...func(*api.PutCells)) *api.Op {
	put := &api.PutCells{Array: &api.ArrayRef{Path: path}, Selection: &api.Selection{Start: []int64{start}, Count: []int64{count}}}
	for _, change := range change {
		change(put)
	}
	return &api.Op{Kind: &api.Op_PutCells{PutCells: put}}
}

func appended(put *api.PutCells) { put.Appended = true }

func putChunk(path, key string, shape ...int64) *api.Op {
	return &api.Op{Kind: &api.Op_PutChunk{PutChunk: &api.PutChunk{Array: &api.ArrayRef{Path: path}, Key: key, Shape: shape}}}
}

func grow(count int64, paths ...string) *api.Op {
	op := &api.Append{Count: count}
	for _, path := range paths {
		op.Targets = append(op.Targets, &api.Append_Target{Array: &api.ArrayRef{Path: path}})
	}
	return &api.Op{Kind: &api.Op_Append{Append: op}}
}

func stepsOf(ops ...*api.Op) (steps []*stored.Step) {
	for _, op := range ops {
		steps = append(steps, &stored.Step{Op: op})
	}
	return steps
}

// edit requires all steps but the last to fit, and returns the error of that one.
func edit(t *testing.T, c *catalog.Catalog, steps []*stored.Step) (editor *catalog.Editor, err error) {
	editor = c.Edit(1, nil)
	for _, step := range steps {
		require.NoError(t, err)
		_, err = editor.Apply(step)
	}
	return editor, err
}

func mustEdit(t *testing.T, c *catalog.Catalog, ops ...*api.Op) *catalog.Catalog {
	editor, err := edit(t, c, stepsOf(ops...))
	require.NoError(t, err)
	return editor.Catalog()
}

func someNodes(t *testing.T) *catalog.Catalog {
	_, c := viewtest.Empty(t)
	return mustEdit(t, c, create("g", groupDocument), create("u", arrayDocument(6)), create("v", arrayDocument(6)),
		create("foreign", arrayDocument(8, `"bytes"`, `"bytes", "lzma"`)))
}

func TestWhatFitsAndWhatIsRefused(t *testing.T) {
	noted := func(length int64, value string) string {
		return arrayDocument(length, `"codecs"`, `"attributes": {"note": `+value+`}, "codecs"`)
	}
	c := someNodes(t)
	for name, each := range map[string]struct {
		want error
		ops  []*api.Op
	}{
		"cells to the end":           {nil, []*api.Op{putCells("u", 2, 4)}},
		"cells past the end":         {fault.OutOfBounds, []*api.Op{putCells("u", 2, 5)}},
		"cells after growing":        {nil, []*api.Op{viewtest.Resize("u", 7), putCells("u", 2, 5)}},
		"cells of another type":      {fault.Invalid, []*api.Op{putCells("u", 0, 1, func(p *api.PutCells) { p.DataType = "uint8" })}},
		"cells of an old array":      {fault.Stale, []*api.Op{putCells("u", 0, 1, func(p *api.PutCells) { p.Array.Generation = 2 })}},
		"cells of a group":           {fault.NotFound, []*api.Op{putCells("g", 0, 1)}},
		"cells in a foreign codec":   {fault.Unsupported, []*api.Op{putCells("foreign", 0, 4)}},
		"appended cells":             {nil, []*api.Op{grow(2, "u", "v"), putCells("v", 0, 2, appended)}},
		"more than was appended":     {fault.OutOfBounds, []*api.Op{grow(2, "u"), putCells("u", 0, 3, appended)}},
		"appended to another":        {fault.Invalid, []*api.Op{grow(2, "u"), putCells("v", 0, 2, appended)}},
		"appended, then shrunk":      {fault.Invalid, []*api.Op{grow(2, "u"), viewtest.Resize("u", 7), putCells("u", 0, 2, appended)}},
		"appended, then overwritten": {fault.Invalid, []*api.Op{grow(2, "u"), overwrite("u", arrayDocument(3)), putCells("u", 0, 2, appended)}},
		"appended, then noted":       {nil, []*api.Op{grow(2, "u"), overwrite("u", noted(8, "1")), putCells("u", 0, 2, appended)}},
		"appended, then replaced":    {fault.Invalid, []*api.Op{grow(2, "u"), viewtest.DeleteNode("u"), create("u", arrayDocument(8)), putCells("u", 0, 2, appended)}},
		"append to unequal lengths":  {fault.Conflict, []*api.Op{grow(2, "u", "foreign")}},
		"append past any length":     {fault.Invalid, []*api.Op{grow(math.MaxInt64, "u")}},
		"a whole chunk":              {nil, []*api.Op{putChunk("foreign", "c/1")}},
		"an edge chunk":              {nil, []*api.Op{putChunk("u", "c/1", 6)}},
		"an edge that has moved":     {fault.Conflict, []*api.Op{putChunk("u", "c/1", 5)}},
		"a chunk far outside":        {fault.OutOfBounds, []*api.Op{putChunk("u", "c/4611686018427387904")}},
		"a misspelt chunk":           {fault.Invalid, []*api.Op{putChunk("u", "c/01")}},
		"a chunk as a plain key":     {fault.Invalid, []*api.Op{putKey("u/c/0")}},
		"metadata as a plain key":    {fault.Invalid, []*api.Op{putKey("x/zarr.json")}},
		"a file beside chunks":       {nil, []*api.Op{putKey("u/notes.txt")}},
		"shrink by foreign chunks":   {nil, []*api.Op{viewtest.Resize("foreign", 4)}},
		"shrink into a foreign one":  {fault.Unsupported, []*api.Op{viewtest.Resize("foreign", 5)}},
		"another rank":               {fault.Invalid, []*api.Op{viewtest.Resize("u", 2, 3)}},
		"the same array again":       {nil, []*api.Op{create("u", arrayDocument(6, ", ", ","))}},
		"another array in its place": {fault.Exists, []*api.Op{create("u", arrayDocument(7))}},
		"another layout":             {fault.Exists, []*api.Op{overwrite("u", arrayDocument(6, "int8", "uint8"))}},
		"a group over an array":      {fault.Exists, []*api.Op{overwrite("u", groupDocument)}},
		"an array over stray chunks": {fault.Exists, []*api.Op{putKey("x/c/0"), create("x", arrayDocument(6))}},
		"malformed metadata":         {fault.Invalid, []*api.Op{create("x", "{")}},
		"any bytes, as in a folder":  {nil, []*api.Op{overwrite("x", "{")}},
		"a note beside a resize":     {nil, []*api.Op{viewtest.Resize("u", 9), merge("u", arrayDocument(6), noted(6, "1")), putCells("u", 8, 1)}},
		"two notes":                  {fault.Conflict, []*api.Op{merge("u", arrayDocument(6), noted(6, "1")), merge("u", arrayDocument(6), noted(6, "2"))}},
		"a note on what is gone":     {fault.Stale, []*api.Op{deleteKey("u/zarr.json"), merge("u", arrayDocument(6), noted(6, "1"))}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := edit(t, c, stepsOf(each.ops...))
			assert.ErrorIs(t, err, each.want)
		})
	}
}

func TestAnAppendThatIsCheckedAgainLandsAtTheNewEnd(t *testing.T) {
	c := someNodes(t)
	relative, absolute := stepsOf(grow(2, "u"), putCells("u", 0, 2, appended), putCells("u", 0, 6)), stepsOf(grow(2, "u"), putCells("u", 6, 2))
	whole := stepsOf(grow(6, "u"), putChunk("u", "c/2", 12))
	for _, steps := range [][]*stored.Step{relative, absolute, whole} {
		_, err := edit(t, c, steps)
		require.NoError(t, err)
	}
	c = mustEdit(t, c, grow(3, "u"))

	editor, err := edit(t, c, relative)
	require.NoError(t, err)
	assert.EqualValues(t, 9, editor.Effects().Placements[0].Offset)
	for _, steps := range [][]*stored.Step{absolute, whole} {
		_, err = edit(t, c, steps)
		assert.ErrorIs(t, err, fault.Conflict, "those cells are now another writer's")
	}
}

func TestTwoWritersThatCreateOneArrayBothWriteToIt(t *testing.T) {
	c := someNodes(t)
	steps := stepsOf(create("x", arrayDocument(6)), putCells("x", 0, 1))
	_, err := edit(t, c, steps)
	require.NoError(t, err)

	_, err = edit(t, mustEdit(t, c, create("x", arrayDocument(6))), steps)
	assert.NoError(t, err)
	_, err = edit(t, mustEdit(t, c, create("x", arrayDocument(6))), steps[1:])
	assert.ErrorIs(t, err, fault.Stale, "without its own create, the write is for another array")
}

func TestAWholeChunkIsRefusedIfAnotherWriterGaveItAnotherShape(t *testing.T) {
	_, c := viewtest.Empty(t)
	c = mustEdit(t, c, create("u", arrayDocument(4, "regular", "rectilinear", `"chunk_shape": [4]`, `"kind": "inline", "chunk_shapes": [[4]]`)))
	steps := stepsOf(viewtest.Resize("u", 9), putChunk("u", "c/1", 9))
	for range 2 {
		_, err := edit(t, c, steps)
		require.NoError(t, err)
	}
	_, err := edit(t, mustEdit(t, c, viewtest.Resize("u", 6)), steps)
	assert.ErrorIs(t, err, fault.Conflict)
}
