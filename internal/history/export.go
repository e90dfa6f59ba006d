package history

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Export copies a version to a new or empty place, as a plain store. The metadata goes last, so an
// export that was cut short does not open as a store with holes.
func Export(ctx context.Context, version *manifest.Snapshot, to storage.Store) error {
	source, destination := version.History().Store().Location(), to.Location()+"/"
	if strings.HasPrefix(destination, source+"/") || strings.HasPrefix(destination, source+storage.JournalSuffix+"/") {
		return fault.Invalid.Errorf("%s lies in the store itself: export to another place", to.Location())
	}
	for _, area := range []storage.Area{to.Plain(), to.Journal()} {
		if names, err := area.Children(ctx, ""); err != nil {
			return err
		} else if len(names) > 0 {
			return fault.Exists.Errorf("%s is not empty: export to a new or empty place", area.Name(""))
		}
	}
	if err := to.Init(ctx); err != nil {
		return err
	}
	return errors.Join(export(ctx, version, to), to.RemoveJournal(context.WithoutCancel(ctx), storage.Removal{}))
}

func export(ctx context.Context, version *manifest.Snapshot, to storage.Store) error {
	publisher, err := to.Stage(ctx, "export")
	if err != nil {
		return err
	}
	exportKey := func(ctx context.Context, row manifest.KeyedEntry) error {
		if row.Value.Object == nil {
			return nil
		}
		staged := manifest.ObjectKey(row.Value.Object)
		put := func(contents io.WriterTo) error {
			if _, err := to.Put(ctx, staged, contents); err != nil {
				return err
			}
			return errors.Join(publisher.Publish(ctx, staged, row.Key, nil), to.Delete(ctx, staged))
		}
		if manifest.IsDocument(row.Key) {
			return put(bytes.NewReader(row.Value.Document))
		}
		return version.UseObject(ctx, row.Key, row.Value.Object, put)
	}
	for _, table := range []manifest.Table[*stored.Entry]{version.ObjectTable(), version.DocumentTable()} {
		if err := parallel.Each(ctx, to.Traits().Parallel, table.Scan(ctx, "", ""), exportKey); err != nil {
			return err
		}
		if err := to.Sync(ctx); err != nil {
			return err
		}
	}
	return nil
}
