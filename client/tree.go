package client

import (
	"context"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Tree is a store's groups and arrays as a [Store], a [Job] or a [Snapshot] sees them.
// A path has "/" between names; that of the root is "" or "/".
type Tree struct {
	source source
	// link is nil in a snapshot.
	link *link
	job  uint64
}

// Scope is a [Store], a [Job] or a [Snapshot].
type Scope interface{ scope() *Tree }

func (t *Tree) scope() *Tree { return t }

// source is where a tree's reads go.
type source interface {
	describe(ctx context.Context, path string) (*api.DescribeResponse, error)
	document(ctx context.Context, key string) (document, error)
	// children returns the keys and the folders, with their "/", directly below a prefix.
	children(ctx context.Context, prefix string) ([]string, error)
	missing(ctx context.Context, array *api.ArrayRef) ([]zarr.Region, error)
	changed(ctx context.Context, array *api.ArrayRef, since string) ([]zarr.Region, error)
	readInto(ctx context.Context, array *api.ArrayRef, selection *api.Selection, dst *zarr.Block) error
	scan(ctx context.Context, array *api.ArrayRef, layout *api.DescribeResponse, region zarr.Region, visit visitor) error
}

// visitor is given a box of a read's result, in memory that it must not keep.
type visitor func(at zarr.Region, block *zarr.Block) error

type document struct {
	data       []byte
	found      bool
	generation uint64
}

func liveTree(l *link, job uint64) *Tree {
	view := &api.View{}
	if job != 0 {
		view.Kind = &api.View_Job{Job: job}
	}
	return &Tree{source: live{l, view}, link: l, job: job}
}

func (t *Tree) checkWritable() error {
	if t.link == nil {
		return fault.Denied.Errorf("a version never changes: write through the store instead")
	}
	return nil
}

func cleanPath(path string) (string, error) {
	if path = strings.Trim(path, "/"); path == "" {
		return "", nil
	}
	return path, storage.CheckKey(path)
}

func keyOf(path, name string) string { return strings.TrimPrefix(path+"/"+name, "/") }

// Describe returns an array's layout, whatever its type.
func (t *Tree) Describe(ctx context.Context, path string) (Info, error) {
	path, err := cleanPath(path)
	if err != nil {
		return Info{}, err
	}
	layout, err := t.source.describe(ctx, path)
	if err != nil {
		return Info{}, err
	}
	return infoOf(path, layout), nil
}

// Missing is [Array.Missing] for an array of any type.
func (t *Tree) Missing(ctx context.Context, path string) ([]zarr.Region, error) {
	path, err := cleanPath(path)
	if err != nil {
		return nil, err
	}
	return t.source.missing(ctx, &api.ArrayRef{Path: path})
}

// Arrays returns the paths of all arrays.
func (t *Tree) Arrays(ctx context.Context) (paths []string, _ error) {
	err := t.walk(ctx, "", func(node Node) error {
		if node.Array != nil || node.Problem != nil {
			paths = append(paths, node.Path)
		}
		return nil
	})
	return paths, err
}

// Delete removes a group or an array, and all below it.
func (t *Tree) Delete(ctx context.Context, path string) error {
	_, err := t.Apply(ctx, Delete(path))
	return err
}

// node returns the name and contents of the document that makes a path a group or an array.
func (t *Tree) node(ctx context.Context, path string) (name string, found document, err error) {
	for _, name := range []string{zarr.V3Document, zarr.V2Group, zarr.V2Array} {
		if found, err = t.source.document(ctx, keyOf(path, name)); err != nil || found.found {
			return name, found, err
		}
	}
	return "", document{}, nil
}
