package catalog

import (
	"bytes"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Document is one metadata file.
type Document struct {
	Key  string
	Data []byte
	// Generation is set if the document describes an array.
	Generation uint64
	// FirstGeneration is the generation that the array had before it was shifted, or 0 if it never was.
	FirstGeneration uint64
	// Level is set if the array was declared to be a level of a pyramid: see [Catalog.SourceOf].
	Level *stored.Level
	// Seq is when a waiting change last wrote or deleted the document, or 0.
	Seq     uint64
	Deleted bool

	parse func() (*Array, error)
}

// Array is an array of the store.
type Array struct {
	*zarr.Array
	Path       string
	Generation uint64
	// FirstGeneration and Level are as in its [Document].
	FirstGeneration uint64
	Level           *stored.Level
	// Key is the key of the array's document.
	Key string
}

// ArrayDocuments are the names of the documents that can describe an array, in order of precedence.
var ArrayDocuments = [...]string{zarr.V3Document, zarr.V2Array}

// NewDocument returns a document, which is parsed when first needed.
func NewDocument(key string, data []byte, generation uint64) *Document {
	return storedDocument(key, &stored.Entry{Document: data, Generation: generation})
}

func storedDocument(key string, entry *stored.Entry) *Document {
	data, generation, first, level := entry.Document, entry.Generation, entry.FirstGeneration, entry.Level
	return &Document{Key: key, Data: data, Generation: generation, FirstGeneration: first, Level: level, parse: sync.OnceValues(func() (*Array, error) {
		path, name := Split(key)
		array, err := parseArray(name, data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		if array == nil {
			return nil, nil
		}
		return &Array{Array: array, Path: path, Generation: generation, FirstGeneration: first, Level: level, Key: key}, nil
	})}
}

func changedDocument(change *stored.DocumentChange) *Document {
	document := storedDocument(change.Key, &stored.Entry{Document: change.Document, Generation: change.Generation, FirstGeneration: change.FirstGeneration, Level: change.Level})
	document.Seq, document.Deleted = change.Seq, change.Deleted
	return document
}

// Array returns the array that the document describes, or nil.
func (d *Document) Array() (*Array, error) {
	if d == nil {
		return nil, nil
	}
	return d.parse()
}

// String names the array in messages.
func (a *Array) String() string { return Describe(a.Path) }

// Describe names the array at a path in messages.
func Describe(path string) string {
	if path == "" {
		return "the root array"
	}
	return fmt.Sprintf("array %q", path)
}

// ChunkKey returns the store key of a chunk.
func (a *Array) ChunkKey(coords []int64) string {
	var room [96]byte
	return string(a.AppendChunkKey(append(room[:0], Prefix(a.Path)...), coords))
}

// ArrayAt returns the array at a path, or nil.
func (c *Catalog) ArrayAt(path string) (*Array, error) {
	for _, name := range ArrayDocuments {
		if document := c.Get(Prefix(path) + name); document != nil {
			return document.Array()
		}
	}
	return nil, nil
}

// Resolve returns the array that a handle names.
func (c *Catalog) Resolve(ref *api.ArrayRef) (*Array, error) {
	path, generation := ref.GetPath(), ref.GetGeneration()
	array, err := c.ArrayAt(path)
	switch {
	case err != nil:
		return nil, err
	case generation != 0 && array.wasShiftedSince(generation):
		return nil, array.shiftedError()
	case generation != 0 && (array == nil || array.Generation != generation):
		return nil, fault.Stale.Errorf("%s was replaced, moved or removed since this handle was opened: open it again", Describe(path))
	case array != nil:
		return array, nil
	case c.Get(Prefix(path)+zarr.V3Document) != nil || c.Get(Prefix(path)+zarr.V2Group) != nil:
		return nil, fault.NotFound.Errorf("%q is a group, not an array: name an array in it", "/"+path)
	}
	return nil, fault.NotFound.Errorf("there is no array at %q: check the path, or create it first", "/"+path)
}

// HasArraysOf reports whether every array of another catalog is still here, with the same chunks.
func (c *Catalog) HasArraysOf(other *Catalog) bool {
	for document := range other.Documents("", "") {
		mine := c.Get(document.Key)
		if document.Generation != 0 && (mine == nil || mine.Generation != document.Generation || !mine.hasGridOf(document)) {
			return false
		}
	}
	return true
}

// hasGridOf compares two documents of one array. A rectilinear grid changes with the array's shape.
func (d *Document) hasGridOf(other *Document) bool {
	if d == other || bytes.Equal(d.Data, other.Data) {
		return true
	}
	mine, _ := d.Array()
	theirs, _ := other.Array()
	return mine == nil || theirs == nil || proto.Equal(GridMessage(mine.Chunks), GridMessage(theirs.Chunks))
}

// ArrayAbove returns the array that a key is below, or nil.
func (c *Catalog) ArrayAbove(key string) *Array {
	for folder := range Folders(key) {
		// Below malformed metadata, keys are carried along as opaque.
		if array, _ := c.ArrayAt(folder); array != nil {
			return array
		}
	}
	return nil
}

// ChunkAt returns the array and the coordinates of the chunk that a key names, or a nil array.
func (c *Catalog) ChunkAt(key string) (*Array, []int64) {
	if array := c.ArrayAbove(key); array != nil {
		if coords, ok := array.ParseChunkKey(key[len(Prefix(array.Path)):]); ok {
			return array, coords
		}
	}
	return nil, nil
}

// RegionOf returns the box of a selection.
func RegionOf(selection *api.Selection) zarr.Region {
	return zarr.Region{Start: selection.GetStart(), Count: selection.GetCount(), Step: selection.GetStep()}
}

// SelectionsOf is the inverse of [RegionOf], for some regions.
func SelectionsOf(regions []zarr.Region) (selections []*api.Selection) {
	for _, region := range regions {
		selections = append(selections, &api.Selection{Start: region.Start, Count: region.Count, Step: region.Step})
	}
	return selections
}
