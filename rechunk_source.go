package zarrjournal

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/internal/transfer"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// sourceReader finds what has every acknowledged write of a source: its plain files, or else a version.
type sourceReader struct {
	version string
	options storage.Options
	opened  []storage.Store
}

func (r *sourceReader) openStore(ctx context.Context, location string) (storage.Store, error) {
	store, err := storage.OpenWith(ctx, location, r.options)
	if err == nil {
		r.opened = append(r.opened, store)
	}
	return store, err
}

func (r *sourceReader) close() {
	for _, store := range r.opened {
		_ = store.Close() // it was only read
	}
}

func (r *sourceReader) open(ctx context.Context, location string, destination storage.Store) (transfer.Source, error) {
	node, err := r.openStore(ctx, location)
	if err != nil {
		return nil, err
	}
	root, err := r.rootOf(ctx, node)
	if err != nil {
		return nil, err
	}
	if r.version == "" {
		if err := r.compactIfBehind(ctx, root, destination); err != nil {
			return nil, err
		}
	}
	if r.version == "" {
		names, err := node.Plain().Children(ctx, "")
		if err == nil && !slices.ContainsFunc(names, zarr.IsDocument) {
			err = noNode(node.Location())
		}
		return transfer.Plain(node), err
	}
	return r.openVersion(ctx, root, node.Location())
}

// rootOf returns the store whose journal, if any, has a node's writes: the node itself, or a larger one around it.
func (r *sourceReader) rootOf(ctx context.Context, node storage.Store) (storage.Store, error) {
	outer, err := node.Enclosing(ctx)
	if outer == "" || err != nil || manifest.CheckFormat(ctx, node) == nil {
		return node, err
	}
	root, err := r.openStore(ctx, outer)
	if errors.Is(err, fault.Invalid) { // the top of a bucket can have no journal beside it
		return node, nil
	}
	return root, err
}

func noNode(location string) error {
	return fault.NotFound.Errorf("there is no Zarr array or group at %s: it has no zarr.json, .zgroup or .zarray", location)
}

func (r *sourceReader) openVersion(ctx context.Context, root storage.Store, location string) (transfer.Source, error) {
	versions, err := manifest.Open(ctx, root)
	if err != nil {
		return nil, err
	}
	number, err := versions.Resolve(ctx, r.version)
	if err != nil {
		return nil, err
	}
	snapshot, err := versions.Load(ctx, number)
	if err != nil {
		return nil, err
	}
	r.version = strconv.FormatUint(number, 10)
	folder := strings.TrimPrefix(strings.TrimPrefix(location, root.Location()), "/")
	for _, name := range []string{zarr.V3Document, zarr.V2Group, zarr.V2Array} {
		if entry, err := snapshot.Entry(ctx, catalog.Prefix(folder)+name); err != nil {
			return nil, err
		} else if entry != nil {
			return transfer.Version(ctx, snapshot, folder)
		}
	}
	return nil, noNode(location + " in version " + r.version)
}

// compactIfBehind compacts a store whose plain files may lack acknowledged writes, and chooses the version that this makes.
func (r *sourceReader) compactIfBehind(ctx context.Context, root, destination storage.Store) error {
	complete, err := isPlainComplete(ctx, root)
	if complete || err != nil {
		return err
	}
	// A mistake in the destination should leave the source as it was.
	if err := transfer.CheckDestination(ctx, root.Location(), destination); err != nil {
		return err
	}
	store, err := Open(ctx, root.Location(), client.MustExist(), client.WithoutCompaction(), client.StorageOptions(r.options))
	if err != nil && fault.KindOf(err) == fault.Denied {
		return fault.Because(fault.WritesMayWait, nil, fault.Denied.Errorf(
			"the journal of %s may hold writes that are not compacted, and only those who may write the store can read them", root.Location()))
	}
	if err != nil {
		return err
	}
	compaction, err := store.Compact(ctx, client.LookForEdits())
	r.version = strconv.FormatUint(compaction.Version, 10)
	return errors.Join(err, store.Close(context.WithoutCancel(ctx)))
}

// isPlainComplete reports whether a store's files show that its plain view has every acknowledged write.
func isPlainComplete(ctx context.Context, store storage.Store) (bool, error) {
	if err := manifest.CheckFormat(ctx, store); err != nil {
		// A grant to read a store, in a bucket above all, often ends at its own name.
		if kind := fault.KindOf(err); kind == fault.NotFound || kind == fault.Denied {
			return true, nil
		}
		return false, err
	}
	if drained, err := owner.LeftDrained(ctx, store); !drained || err != nil {
		return false, err
	}
	if spooled, err := spool.HasFrames(ctx, store); spooled || err != nil {
		return false, err
	}
	versions, err := manifest.Open(ctx, store)
	if err != nil {
		return false, err
	}
	latest, err := versions.Latest(ctx)
	if err != nil {
		return false, err
	}
	published, err := versions.Published(ctx)
	return published == latest, err
}
