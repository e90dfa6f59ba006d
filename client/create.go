package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// CreateArray is [Tree.Create] and then [OpenArray]. The spec's DataType defaults to that of T.
func CreateArray[T Element](ctx context.Context, in Scope, path string, spec zarr.Spec) (*Array[T], error) {
	spec.DataType = cmp.Or(spec.DataType, typeName[T]())
	err := in.scope().createArray(ctx, path, spec, func(path string, array *zarr.Array) error {
		return checkElement[T](path, &api.DescribeResponse{DataType: array.Type.Name, ItemSize: uint32(array.Type.Size)})
	})
	if err != nil {
		return nil, err
	}
	return OpenArray[T](ctx, in, path)
}

// Create creates an array, and in the same write the groups above it that are missing. Its Zarr
// format is the store's, or in a new store the spec's. Any number of workers may create the same
// array at once; if another node is there, or its metadata has changed since, the error is [fault.Exists].
func (t *Tree) Create(ctx context.Context, path string, spec zarr.Spec) error {
	return t.createArray(ctx, path, spec, func(string, *zarr.Array) error { return nil })
}

func (t *Tree) createArray(ctx context.Context, path string, spec zarr.Spec, check func(string, *zarr.Array) error) error {
	return t.create(ctx, path, spec.Format, func(path string, format int) (map[string][]byte, error) {
		spec.Format = format
		documents, err := spec.Documents()
		if err != nil {
			return nil, err
		}
		name := zarr.V3Document
		if format == 2 {
			name = zarr.V2Array
		}
		array, err := zarr.ParseArray(name, documents[name])
		if err != nil {
			return nil, err
		}
		return documents, check(path, array)
	})
}

// CreateGroup is [Tree.Create] for a group. In a new store it has Zarr format 3.
func (t *Tree) CreateGroup(ctx context.Context, path string, attributes map[string]any) error {
	return t.create(ctx, path, 0, func(_ string, format int) (map[string][]byte, error) {
		return zarr.GroupDocuments(format, attributes)
	})
}

func (t *Tree) create(ctx context.Context, path string, format int, describe func(string, int) (map[string][]byte, error)) error {
	path, err := cleanNewPath(path)
	if err != nil {
		return err
	}
	if format, err = t.formatFor(ctx, format); err != nil {
		return err
	}
	documents, err := describe(path, format)
	if err != nil {
		return err
	}
	group, err := zarr.GroupDocuments(format, nil)
	if err != nil {
		return err
	}
	var ops []Op
	parent := ""
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		ops = append(ops, putDocuments(parent, group, api.PutDocument_MODE_IF_ABSENT)...)
		parent = keyOf(parent, name)
	}
	_, err = t.Apply(ctx, append(ops, putDocuments(path, documents, api.PutDocument_MODE_CREATE)...)...)
	return err
}

// CheckArray returns the error that [Tree.Create] would give in any store.
func CheckArray(path string, spec zarr.Spec) error {
	_, badPath := cleanNewPath(path)
	_, badSpec := spec.Documents()
	return cmp.Or(badPath, badSpec)
}

func cleanNewPath(path string) (string, error) {
	if slices.ContainsFunc(strings.Split(path, "/"), zarr.IsDocument) {
		return "", fault.Invalid.Errorf("%q cannot name a group or an array: Zarr keeps such names for metadata", path)
	}
	return cleanPath(path)
}

// formatFor returns the format of the store's root, which a wanted format other than 0 must match.
func (t *Tree) formatFor(ctx context.Context, wanted int) (int, error) {
	name, _, err := t.node(ctx, "")
	if err != nil || name == "" {
		return cmp.Or(wanted, 3), err
	}
	format := 2
	if name == zarr.V3Document {
		format = 3
	}
	if wanted != 0 && wanted != format {
		return 0, fault.Invalid.Errorf("the store has Zarr format %d, so readers would not find a node of format %d in it", format, wanted)
	}
	return format, nil
}

func putDocuments(path string, documents map[string][]byte, mode api.PutDocument_Mode) (ops []Op) {
	// .zattrs sorts after .zarray but before .zgroup, and belongs after both.
	names := slices.Sorted(maps.Keys(documents))
	if names[0] == zarr.V2Attributes {
		slices.Reverse(names)
	}
	for _, name := range names {
		ops = append(ops, documentOp(&api.PutDocument{Key: keyOf(path, name), Document: documents[name], Mode: mode}))
	}
	return ops
}

func documentOp(put *api.PutDocument) Op {
	return plainOp(&api.Op{Kind: &api.Op_PutDocument{PutDocument: put}})
}
