package engine

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// noticeNamed is Notice for the nodes that decide what a frame's ops do, and whether they fit. It comes before their check.
// Most ops name an array by a handle, whose opening has looked for edits. These go by a path or a dimension.
func (e *Engine) noticeNamed(ctx context.Context, request *api.WriteRequest) error {
	n := named{documents: e.journal.Catalog()}
	for _, op := range request.Ops {
		n.add(op)
	}
	if request.Job != 0 { // A job touches nothing before its commit, but its upserts are placed among the store's labels.
		for _, path := range e.journal.LabelPaths(request.Job, request.Ops) {
			if array, _ := n.documents.ArrayAt(path); array != nil {
				n.paths = append(n.paths, path)
			}
		}
	}
	var err error
	if len(n.keys)+len(n.paths) > 0 {
		err = e.Notice(ctx, n.keys, n.paths)
	}
	for _, group := range slices.Compact(slices.Sorted(slices.Values(n.groups))) {
		if err == nil && (group == "" || storage.CheckKey(group) == nil) && n.documents.ArrayAbove(catalog.Prefix(group)+zarr.V3Document) == nil {
			err = e.NoticeChildren(ctx, group, n.members(group))
		}
	}
	// A conflict refuses the write only if that touches it, which is found out later.
	if errors.Is(err, fault.Conflict) {
		return nil
	}
	return err
}

// named collects where to look. It leaves invalid paths for the check to refuse.
type named struct {
	documents   *catalog.Catalog
	keys, paths []string
	// groups have a dimension that changes, so each array that has come into them may have to change too.
	groups []string
}

func (n *named) add(op *api.Op) {
	switch op := op.GetKind().(type) {
	case *api.Op_PutDocument:
		put := op.PutDocument
		if put.GetMode() == api.PutDocument_MODE_CREATE && !bytes.Equal(n.contents(put.Key), put.Document) {
			path, _ := catalog.Split(put.Key)
			n.addObstacles(path)
		}
	case *api.Op_Move:
		from, to := op.Move.GetFrom(), op.Move.GetTo()
		if storage.CheckKey(from) != nil || storage.CheckKey(to) != nil {
			return
		}
		n.addObstacles(to)
		if n.paths = append(n.paths, to); len(n.nodeKeys(from)) == 0 {
			n.paths = append(n.paths, from)
		}
	case *api.Op_Drop:
		n.groups = append(n.groups, op.Drop.GetGroup())
		axes, _ := n.documents.Along(op.Drop.GetGroup(), op.Drop.GetDimension(), nil)
		for _, axis := range axes {
			n.keys = append(n.keys, axis.Key)
			n.addGroupOf(axis.Path)
		}
	case *api.Op_Upsert:
		for _, target := range op.Upsert.GetTargets() {
			n.addGroupOf(target.GetArray().GetPath())
		}
	}
}

func (n *named) contents(key string) []byte {
	if document := n.documents.Get(key); document != nil {
		return document.Data
	}
	return nil
}

func (n *named) addGroupOf(path string) {
	group, _ := catalog.Split(path)
	n.groups = append(n.groups, group)
}

// nodeKeys returns the keys of the documents that make a path a node.
func (n *named) nodeKeys(path string) (keys []string) {
	for _, name := range []string{zarr.V3Document, zarr.V2Array, zarr.V2Group} {
		if key := catalog.Prefix(path) + name; n.documents.Get(key) != nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// addObstacles adds the nodes that leave no room for a new one at a path, unless another tool has removed them.
func (n *named) addObstacles(path string) {
	n.keys = append(n.keys, n.nodeKeys(path)...)
	if above := n.documents.ArrayAbove(path); above != nil {
		n.keys = append(n.keys, above.Key)
	}
}

// members returns the names that a listing of a group should show for its documents and its nodes.
func (n *named) members(group string) []string {
	names := map[string]bool{}
	for document := range n.documents.Documents(catalog.Prefix(group), "") {
		names[strings.SplitAfterN(strings.TrimPrefix(document.Key, catalog.Prefix(group)), "/", 2)[0]] = true
	}
	return slices.Collect(maps.Keys(names))
}
