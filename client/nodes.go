package client

import (
	"context"
	"errors"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Node is a group or an array.
type Node struct {
	// Path has no "/" at either end; that of the root is "".
	Path string
	// Array is nil for a group, and for an array whose metadata cannot be read. Problem then says why.
	Array   *Info
	Problem error
	// Dimensions has a name for each axis of an array, or "" for one that has none.
	Dimensions []string
}

// Nodes returns the node at a path and all below it, each group before its members.
func (t *Tree) Nodes(ctx context.Context, path string) (nodes []Node, _ error) {
	path, err := cleanPath(path)
	if err != nil {
		return nil, err
	}
	err = t.walk(ctx, path, func(node Node) error {
		name, found, err := t.node(ctx, node.Path)
		if err != nil || !found.found {
			return err
		}
		if array, _ := zarr.ParseArray(name, found.data); array != nil && node.Array != nil {
			var attributes document
			if name == zarr.V2Array {
				attributes, err = t.source.document(ctx, keyOf(node.Path, zarr.V2Attributes))
			}
			node.Dimensions = array.DimensionNames(found.data, attributes.data)
		}
		nodes = append(nodes, node)
		return err
	})
	if err == nil && len(nodes) == 0 && path != "" {
		err = fault.NotFound.Errorf("there is no group or array at %q", "/"+path)
	}
	return nodes, err
}

// walk visits a path and the folders below it, but for those inside arrays.
func (t *Tree) walk(ctx context.Context, path string, visit func(Node) error) error {
	switch layout, err := t.source.describe(ctx, path); {
	case err == nil:
		return visit(Node{Path: path, Array: new(infoOf(path, layout))})
	case errors.Is(err, fault.Unsupported):
		return visit(Node{Path: path, Problem: err})
	case !errors.Is(err, fault.NotFound):
		return err
	}
	keys, err := t.source.children(ctx, keyOf(path, ""))
	if err == nil {
		err = visit(Node{Path: path})
	}
	for _, key := range keys {
		if child, isFolder := strings.CutSuffix(key, "/"); isFolder && err == nil {
			err = t.walk(ctx, child, visit)
		}
	}
	return err
}
