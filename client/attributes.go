package client

import (
	"context"
	"fmt"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Attributes returns the attributes of a group or an array. Each number is a [encoding/json.Number], which
// keeps large integers exact, and may be the NaN or Infinity that Python writes.
func (t *Tree) Attributes(ctx context.Context, path string) (map[string]any, error) {
	node, err := t.readAttributes(ctx, path)
	if err != nil {
		return nil, err
	}
	attributes, err := zarr.Attributes(node.name, node.data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", node.key, err)
	}
	return attributes, nil
}

// SetAttributes sets some attributes of a group or an array, and removes those that are named after
// them. Others stay, whoever sets them meanwhile. If another writer changes the same one at the same
// time, one of the two fails with [fault.Conflict].
func (t *Tree) SetAttributes(ctx context.Context, path string, set map[string]any, remove ...string) error {
	node, err := t.readAttributes(ctx, path)
	if err != nil {
		return err
	}
	after, err := zarr.WithAttributes(node.name, node.data, set, remove...)
	if err != nil {
		return fmt.Errorf("%s: %w", node.key, err)
	}
	_, err = t.Apply(ctx, documentOp(&api.PutDocument{
		Key: node.key, Document: after, Mode: api.PutDocument_MODE_MERGE, Base: node.data, Generation: node.generation,
	}))
	return err
}

// attributed is the document that holds a node's attributes.
type attributed struct {
	document
	name, key string
}

func (t *Tree) readAttributes(ctx context.Context, path string) (node attributed, err error) {
	if path, err = cleanPath(path); err != nil {
		return node, err
	}
	if node.name, node.document, err = t.node(ctx, path); err != nil {
		return node, err
	} else if !node.found {
		return node, fault.NotFound.Errorf("there is no group or array at %q", "/"+path)
	}
	if node.name != zarr.V3Document {
		own, err := t.source.document(ctx, keyOf(path, zarr.V2Attributes))
		if err != nil {
			return node, err
		}
		node.name, node.data = zarr.V2Attributes, own.data
	}
	node.key = keyOf(path, node.name)
	return node, nil
}
